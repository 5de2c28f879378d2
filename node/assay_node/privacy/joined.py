"""The privacy filter's part in a join. Only `PrivacyFilter.release` calls it, and charges for it.

What it guarantees:

1. The rows of one id share one row's weight, and each row's vector is clipped. So adding or
   removing a row, or all rows of an id, moves a sum or a product by at most its clip.
2. A row without an id, or without any value, counts in no sum. Blanking a row is thus removing it.
3. A product leaves only with this owner's full noise, whether encrypted or decrypted.
4. A letter's length follows from released values alone.
"""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from assay_core.base.frozen import canonical
from assay_core.data.manifest import Rows
from assay_core.privacy import joint
from assay_core.privacy.grid import pack_values
from assay_core.privacy.joint import Factor, Shared
from assay_core.privacy.parcels import Parcel
from assay_core.privacy.steps import GRID, Examples, Exchange
from assay_node.datasets.batches import unit_key
from assay_node.joins.letters import Letters
from assay_node.joins.matching import Matching
from assay_node.privacy.filter import PrivacyFilter, clipped_sum, noise
from assay_node.privacy.ledger import Ledger

if TYPE_CHECKING:
    from assay_node.joins.products import Key, Whole


def join_filter(
    ledger: Ledger,
    job: str,
    examples: Examples,
    units: NDArray[np.int64] | None,
    id_column: str,
    letters: Letters,
) -> PrivacyFilter:
    """The privacy filter of one owner in a join."""
    joined = JoinedRows(examples.rows, id_column, units, letters, ledger.secret)
    return PrivacyFilter(ledger, job, joined.examples, joined.units, exchange=joined.answer)


class JoinedRows:
    """One owner's rows in one join, by id."""

    def __init__(
        self,
        rows: Rows,
        id_column: str,
        units: NDArray[np.int64] | None,
        letters: Letters,
        secret: bytes,
    ) -> None:
        """`secret` is the ledger's. The job's keys follow from it, so they survive a restart."""
        numbers: dict[str, int] = {}
        keys = (value and unit_key(value) for value in rows[id_column].tolist())
        ids = np.fromiter((numbers.setdefault(k, len(numbers)) if k else -1 for k in keys), np.intp)
        values = {name: column for name, column in rows.items() if name != id_column}
        kept = (ids >= 0) & np.any([_known(column) for column in values.values()], axis=0)
        self.examples, self._ids, self._count = (
            Examples(values).among(kept),
            ids[kept],
            len(numbers),
        )
        """The rows that any step reads. The id is not among their columns."""
        self.units = None if units is None else units[kept]
        self._letters, self._place = letters, letters.place
        self._secret = hmac.digest(secret, canonical(["join", letters.job, self._place]), "sha256")
        self._matching = Matching(list(numbers), letters, self._secret)

    def answer(self, step: Exchange) -> bytes:
        match step:
            case joint.CountIds():
                parcel = self._counted(step)
            case joint.Blind():
                parcel = self._matching.blind(step)
            case joint.BlindAgain():
                parcel = self._matching.blind_again(step)
            case joint.Compare():
                parcel = self._matching.compare(step)
            case joint.Encrypt():
                parcel = self._encrypt(step)
            case joint.SharedSums():
                parcel = self._sums(step)
            case joint.Decrypt():
                parcel = self._decrypt(step)
            case _:
                raise TypeError(f"no step of a join: {step.name}")
        return parcel.to_bytes()

    def _counted(self, step: joint.CountIds) -> Parcel:
        if step.shared and self._place != joint.LEADER:
            return Parcel()
        count = len(self._matching.shared(step.shared)[0]) if step.shared else self._count
        return Parcel(values=_released([np.array([count / step.noise])]))

    def _encrypt(self, step: joint.Encrypt) -> Parcel:
        if self._place not in step.factors:
            return Parcel()
        factor, recipients = step.factors[self._place]
        encrypted = self._key.encrypt(self._whole(factor, step, step.shared, is_left=True))
        return Parcel(letters=(self._letters.write(recipients, encrypted),))

    def _sums(self, step: joint.SharedSums) -> Parcel:
        values, letters = b"", []
        if own := step.own.get(self._place):
            examples, _, weights = self._rows(step, step.shared)
            total = clipped_sum(own.measure(examples), weights, own.clip)
            values = _released([total.reshape(own.size) / own.sigma("gaussian")])
        for product in step.products:
            if product.right.owner == self._place:
                from assay_node.joins.products import SCALE, multiply

                left, right = product.left, product.right
                drawn = noise(left.width * right.width, "gaussian").reshape(left.width, -1)
                encrypted = multiply(
                    self._letters.read(left.owner, step.encrypted[left.owner]),
                    self._whole(right, step, step.shared, is_left=False),
                    np.rint(drawn * (SCALE * SCALE / product.cost.mu)).astype(np.int64),
                )
                letters.append(self._letters.write([left.owner], encrypted))
        return Parcel(values=values, letters=tuple(letters))

    def _decrypt(self, step: joint.Decrypt) -> Parcel:
        from assay_node.joins.products import SCALE

        totals = []
        for product in step.sums.products:
            left, right = product.left, product.right
            if left.owner == self._place:
                encrypted = self._letters.read(right.owner, step.inbox[right.owner])
                total = self._key.decrypt(encrypted, left.width).reshape(left.width * right.width)
                totals.append(total * (product.cost.mu / (SCALE * SCALE)))
        return Parcel(values=_released(totals) if totals else b"")

    @cached_property
    def _key(self) -> Key:
        from assay_node.joins.products import Key

        return Key(self._secret)

    def _rows(
        self, step: Exchange, shared: Shared
    ) -> tuple[Examples, NDArray[np.intp], NDArray[np.float64]]:
        """The rows that a step reads, each with its id's place in the common order and a weight."""
        ids, seed = self._matching.shared(shared)
        words = np.frombuffer(hashlib.shake_256(seed).digest(8 * len(ids)), "<u4") / 2**32
        used = words[1::2] < shared.sample
        if step.part != "all":
            used &= (words[::2] < step.held_out) == (step.part == "held_out")
        ids = ids[used][: shared.most]
        places = np.full(self._count, -1)
        places[ids] = np.arange(len(ids))
        places = places[self._ids]
        examples, places = self.examples.among(places >= 0), places[places >= 0]
        return examples, places, 1 / np.bincount(places)[places]

    def _whole(self, factor: Factor, step: Exchange, shared: Shared, is_left: bool) -> Whole:
        """(ids · depth, width): each id's mean vectors, where the clip is the length `SCALE`."""
        from assay_node.joins.products import SCALE

        def lengths(vectors: NDArray[Any]) -> NDArray[np.float64]:
            each = np.sqrt(np.vecdot(vectors, vectors))
            whole: NDArray[np.float64] = each.sum(axis=1) if is_left else each.max(axis=1)
            return whole[:, None, None]

        assert shared.most
        examples, places, weights = self._rows(step, shared)
        shape = factor.depth, factor.width
        vectors = np.array(factor.measure(examples), np.float64).reshape(len(places), *shape)
        vectors[~np.isfinite(np.vecdot(vectors, vectors))] = 0
        vectors *= SCALE * weights[:, None, None] / np.maximum(lengths(vectors), factor.clip)
        means = np.zeros((shared.most, *shape))
        np.add.at(means, places, vectors)
        rounded = np.rint(means)
        rounded = np.where(lengths(rounded) > SCALE, np.trunc(means), rounded)
        return rounded.astype(np.int64).reshape(-1, factor.width)


def _released(in_sigmas: Sequence[NDArray[Any]]) -> bytes:
    values = np.concatenate(in_sigmas)
    return pack_values(np.rint((values + noise(len(values), "gaussian")) * GRID))


def _known(column: NDArray[Any]) -> Any:
    return np.isfinite(column) if column.dtype.kind == "f" else column != None  # noqa: E711
