"""Every value computed from a provider's rows leaves through `PrivacyFilter.release`.

What it guarantees, whoever calls it:

1. One unit of privacy moves a sum by at most `step.clip`. A row that is not finite counts as zero.
   That holds too where a row stands in several examples of a series: see `windows.py`.
2. The noise follows from the cost. It and the samples of DP-SGD come from a cipher (ChaCha20 or
   AES-CTR) under a fresh key from the operating system. Nothing can seed it.
3. The cost and the bytes are on disk before the bytes are returned. A repeated step gets the stored
   bytes, never new noise.
4. Only a sealed sum has less than the full noise, and it leaves only under its mask.
5. Neither the size of a release nor an error depends on the rows, other than through noisy values.
6. Only in a join does anything else leave: encrypted letters to partners, which `joined.py` writes.
"""

from __future__ import annotations

import hashlib
import logging
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray
from randomgen import ChaCha

from assay_core.aggregation.masked import SEALED_GRID, Seal
from assay_core.base.errors import AssayError
from assay_core.privacy.accounting import DELTA_UNIT
from assay_core.privacy.cuts import Cut
from assay_core.privacy.grid import MAX_KEY_LENGTH, MAX_KEYS, pack_keys, pack_masked, pack_values
from assay_core.privacy.sampling import noise_multiplier
from assay_core.privacy.steps import (
    GRID,
    Dealt,
    Examples,
    Exchange,
    LocalDpSgd,
    Mechanism,
    Outer,
    SparseHistogram,
    Step,
    Sum,
)
from assay_node.privacy.ledger import Charge, Ledger
from assay_node.privacy.masks import Masks
from assay_node.privacy.normals import normals
from assay_node.privacy.windows import Weighted, Windows

log = logging.getLogger(__name__)

_CHUNK = 4096
"""Rows summed at a time in single precision, so that rounding stays far below one row's weight."""
_ROUNDING = 2.0**-22
"""Twice the most that single precision loses for each term of an inner product."""
_CANCELLING = 2.0**-10
"""A row whose places cancel counts with at least the root of this share of their lengths."""
_NEGLIGIBLE = 1 / 64
"""In DP-SGD, a gradient below this share of the clip counts as zero, which saves its product."""


class PrivacyFilter:
    """Releases from one snapshot of rows, for one job that the ledger holds a budget for."""

    def __init__(
        self,
        ledger: Ledger,
        job: str,
        examples: Examples,
        units: NDArray[np.int64] | None = None,
        mechanism: Mechanism = "gaussian",
        masks: Masks | None = None,
        exchange: Callable[[Exchange], bytes] | None = None,
        windows: Windows | None = None,
    ) -> None:
        """`exchange` answers the steps of a join. It is `joined.JoinedRows.answer`."""
        self._ledger, self._job, self._units, self._windows = ledger, job, units, windows
        self._mechanism, self._masks, self._exchange = mechanism, masks, exchange
        units = np.arange(len(examples)) if units is None else units
        # Coins go by position. So, like the noise, they protect only while they are secret.
        coins = hashlib.shake_256(ledger.secret + job.encode()).digest(
            4 * int(units.max(initial=-1) + 1)
        )
        self._coins = np.frombuffer(coins, "<u4") / 2**32
        self._rows = Weighted.by_unit(examples, units, self._coins)
        self._sample = 1.0, self._rows
        self._partitions: list[Weighted] = []
        self._last_cut: tuple[Cut | None, Weighted] = None, self._rows

    def release(self, step: Step, number: int, context: str, seal: Seal | None = None) -> bytes:
        """Release step `number` of the job, where `context` is the transcript so far."""
        stored = self._ledger.released(self._job, number, context)
        if stored is not None:
            return stored
        step = step.at(self._rows.examples.place)
        charge = Charge(step.name, step.part, step.cost, _division(step))
        match step:
            case SparseHistogram():
                draw = partial(self._sparse_histogram, step)
            case LocalDpSgd():
                draw, charge = partial(self._dp_sgd, step, seal), self._dp_sgd_charge(step)
            case Exchange():
                assert self._exchange, "this job was not agreed as a join"
                draw = partial(self._exchange, step)
            case Sum() if seal:
                draw = partial(self._sealed_sum, step, seal, context)
            case Sum():
                draw = partial(self._sum, step)
        try:
            with np.errstate(all="ignore"):
                payload = draw()
        except Exception:
            log.exception("The step %r failed on this provider's rows", step.name)
            raise AssayError("provider_error", "The provider's own log has the cause.") from None
        return self._ledger.charge(self._job, number, context, charge, payload)

    def _sum(self, step: Sum) -> bytes:
        noisy = self._in_sigmas(step) + noise(step.size, self._mechanism)
        return pack_values(np.rint(noisy * GRID))

    def _sealed_sum(self, step: Sum, seal: Seal, context: str) -> bytes:
        if self._masks is None or self._mechanism != "gaussian":
            raise ValueError("this job was not agreed as a sealed one")
        # Bounding each entry adds no sensitivity, and keeps the masked sum from wrapping.
        bounded = np.clip(self._in_sigmas(step) * SEALED_GRID, -seal.reach, seal.reach)
        noisy = bounded + noise(step.size, "gaussian") * (SEALED_GRID / seal.honest**0.5)
        mask = self._masks.mask(context, seal.roster, step.size)
        return pack_masked(np.rint(noisy).astype(np.int32) + mask)

    def _dp_sgd(self, step: LocalDpSgd, seal: Seal | None) -> bytes:
        """DP-SGD (Abadi et al. 2016). Every step's noisy sum is paid for, as if it left too."""
        if seal or self._mechanism != "gaussian":
            raise ValueError("sampled descent is accounted for open Gaussian noise only")
        steps, weights, seen = step.schedule.steps, self._weights(step), self.seen_by(step)
        if steps > 1 and step.cut and self._units is None:
            raise ValueError("sampling is not accounted for examples that share rows")
        sigma = step.clip * noise_multiplier(step.schedule)
        generator, units = _generator(), seen.units.max(initial=0) + 1
        total, trained = np.zeros(step.size, np.float32), weights > 0
        for _ in range(steps):
            sampled = generator.integers(steps, size=units, dtype=np.uint16) == 0
            rows = np.flatnonzero(sampled[seen.units] & trained)
            noisy = normals(generator, step.size, sigma)
            for start in range(0, len(rows) or 1, step.rows_at_once):  # An empty batch fails alike.
                batch = rows[start : start + step.rows_at_once]
                blocks = step.measure(seen.examples, batch, total)
                _add_clipped(noisy, blocks, weights[batch], step.clip, _NEGLIGIBLE * step.clip)
            noisy += total if step.keep == 1 else total * np.float32(step.keep)
            total = noisy
        return pack_values(np.rint(total * (GRID / step.sigma("gaussian"))))

    def _dp_sgd_charge(self, step: LocalDpSgd) -> Charge:
        """A deposit covers as many rounds as its schedule has, whichever models they start from."""
        schedule = step.schedule
        name = f"{step.name}, {schedule.rounds} × {schedule.steps} steps for {schedule.cost}"
        first = self._ledger.count(self._job, name) % schedule.rounds == 0
        cost = step.cost + step.deposit if first else step.cost
        return Charge(name, step.part, cost, _division(step))

    def _sparse_histogram(self, step: SparseHistogram) -> bytes:
        """The Gaussian sparse histogram (Gopi et al. 2020, "weighted Gaussian")."""
        weights, seen = self._weights(step), self.seen_by(step)
        held = _keys_by_unit(seen.units, weights, step.measure(seen.examples))
        totals: dict[str, float] = defaultdict(float)
        for (weight, keys), units in held.items():
            kept = [key for key in dict.fromkeys(keys) if len(key) <= MAX_KEY_LENGTH][: step.most]
            for key in kept if weight else ():
                totals[key] += units * weight * len(kept) ** -0.5
        # A unit alone with k keys gives each 1/√k. The chance that any of them passes is at most δ.
        delta = step.cost.delta * DELTA_UNIT
        threshold = max(
            k**-0.5 / step.sigma() - NormalDist().inv_cdf(delta / k)
            for k in range(1, step.most + 1)
        )
        if seen.reach > 1:  # A row's examples can hold different keys, or all the same one.
            threshold = 1 / step.sigma() - NormalDist().inv_cdf(delta / (step.most * seen.reach))
        noisy = np.fromiter(totals.values(), float) / step.sigma() + noise(len(totals), "gaussian")
        passed = sorted(
            (-round(value * GRID), key)
            for key, value in zip(totals, noisy.tolist(), strict=True)
            if value > threshold
        )
        return pack_keys({key: -weight for weight, key in passed[:MAX_KEYS]})

    def _in_sigmas(self, step: Sum) -> NDArray[np.float64]:
        """The clipped sum, in units of the full noise. It has no noise yet."""
        if not isinstance(step, Dealt):
            return _summed(step, step, self.seen_by(step)) / step.sigma(self._mechanism)
        pairs = zip(step.parts, self._dealt(step), strict=True)
        sums = [_summed(step, part, seen) * (step.clip / part.clip) for part, seen in pairs]
        return np.concatenate(sums) / step.sigma(self._mechanism)

    def _dealt(self, step: Dealt) -> list[Weighted]:
        """Each unit lies in one partition. As with the coins, that follows from no row's values."""
        if step.cut:
            raise ValueError("examples that share rows cannot be dealt")
        if len(self._partitions) != (count := len(step.parts)):
            key = self._ledger.secret + b"partitions" + self._job.encode()
            lots = np.frombuffer(hashlib.shake_256(key).digest(4 * len(self._coins)), "<u4") % count
            self._partitions = [
                self._rows.among(lots[self._rows.units] == at) for at in range(count)
            ]
        return self._partitions

    def _weights(self, step: Step) -> NDArray[np.float64]:
        """Each example's weight in the step's part. The ledger allows one division a job."""
        return self.seen_by(step).weights_in(step.part, step.held_out)

    def seen_by(self, step: Step) -> Weighted:
        """The rows, or the examples that the step has cut from them. They must never leave."""
        if (cut := step.cut) is None:
            if step.sampled == 1:
                return self._rows
            if step.sampled != self._sample[0]:
                self._sample = step.sampled, self._rows.among(self._rows.coins < step.sampled)
            return self._sample[1]
        if self._windows is None:
            raise ValueError("this job was not agreed as one on a series")
        if cut is not self._last_cut[0]:
            rows = self._rows.examples.rows
            if self._units is None:
                self._last_cut = cut, self._windows.in_slots(cut, rows)
            else:
                self._last_cut = (
                    cut,
                    self._windows.within_units(cut, rows, self._units, self._coins),
                )
        return self._last_cut[1]


def _division(step: Step) -> float | str:
    """All that decides which part an example is in."""
    cut = step.cut
    return repr((step.held_out, cut.lags, cut.grids, cut.by_time)) if cut else step.held_out


def _keys_by_unit(
    units: NDArray[np.int64], weights: NDArray[np.float64], keys: Sequence[Sequence[str]]
) -> Counter[tuple[float, tuple[str, ...]]]:
    """How many units have each weight and each sequence of keys. In a table most are alike."""
    if np.bincount(units).max(initial=0) <= 1:
        return Counter(zip(weights.tolist(), map(tuple, keys), strict=True))
    held: dict[int, dict[str, None]] = defaultdict(dict)
    for unit, weight, own in zip(units.tolist(), weights.tolist(), keys, strict=True):
        if weight:
            held[unit].update(dict.fromkeys(own))
    unit_weights = np.bincount(units, weights).tolist()
    return Counter((unit_weights[unit], tuple(own)) for unit, own in held.items())


def _summed(step: Sum, own: Sum, seen: Weighted) -> NDArray[np.float64]:
    """`own` is the step itself, or its sum for one partition."""
    examples, weights = seen.examples, seen.weights_in(step.part, step.held_out)
    if step.part == "held_out":  # They are few, so only they are measured.
        examples, weights = examples.among(weights > 0), weights[weights > 0]
    return without_noise(own, examples, weights)


def without_noise(
    step: Sum, examples: Examples, weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """A step's clipped sum."""
    total = np.zeros(step.measured_size)
    for rows, blocks in step.measured(examples):
        own = weights[rows]
        if step.most_nonzero:  # The Laplace noise rests on this, so a fuller row counts as zero.
            own = own * (sum(map(_nonzero, blocks)) <= step.most_nonzero)
        _add_clipped(total, blocks, own, step.clip)
    return step.as_released(total)


def clipped_sum(
    blocks: Sequence[Outer], weights: NDArray[np.float64], clip: float
) -> NDArray[np.float64]:
    """Σ weight · vector over the rows, with each row's vector first cut to the length `clip`."""
    sizes = (b.right.shape[-1] * (1 if b.left is None else b.left.shape[-1]) for b in blocks)
    sums = np.zeros(sum(sizes))
    _add_clipped(sums, blocks, weights, clip)
    return sums


def _add_clipped(
    sums: NDArray[Any],
    blocks: Sequence[Outer],
    weights: NDArray[np.float64],
    clip: float,
    least: float = 0.0,
) -> None:
    squares = np.zeros(len(weights))
    for block in blocks:
        squares += _squared_lengths(block)
    kept = np.flatnonzero(np.isfinite(squares) & (squares >= least * least))
    scales = weights[kept] * clip / np.maximum(np.sqrt(squares[kept]), clip)
    end = 0
    for block in blocks:
        left = np.ones((len(weights), 1), np.float32) if block.left is None else block.left
        right, kind = block.right, np.result_type(block.right.dtype, np.float32)
        if len(kept) < len(weights):  # Zero times NaN is NaN, so such rows are taken out.
            left, right = left[kept], right[kept]
        if block.left is block.right and left.ndim == 2:  # NumPy then computes only a triangle.
            left = right = np.multiply(left, np.sqrt(scales).astype(kind)[:, None], dtype=kind)
        else:
            left = np.multiply(left.T, scales.astype(kind), dtype=kind).T
        if left.ndim == 3:
            left, right = left.reshape(-1, left.shape[2]), right.reshape(-1, right.shape[2])
        begin, end = end, end + left.shape[1] * right.shape[1]
        total = sums[begin:end].reshape(left.shape[1], right.shape[1])
        if isinstance(right, np.ndarray):
            for start in range(0, len(left), _CHUNK):
                total += left[start : start + _CHUNK].T @ right[start : start + _CHUNK]
        else:
            total += (right.T @ left.astype(np.float64)).T
    if end != len(sums):
        raise ValueError(f"expected {len(sums)} entries, got {end}")


def _nonzero(block: Outer) -> Any:
    """How many entries of each row's vector are not zero."""
    return (block.right != 0).sum(axis=1) * (1 if block.left is None else block.left.shape[1])


def _squared_lengths(block: Outer) -> NDArray[np.float64]:
    """Over places it is the sum of the two Gram matrices' products (Li et al. 2022).

    Long terms can cancel there, and still leave their rounding errors in the sum over the rows.
    So a share of the terms' own lengths is added, which covers the rounding in both.
    """
    left, right = block.left, block.right
    if left is None or left.ndim == 2:
        return _squares(right) * (1 if left is None else _squares(left))
    terms = np.sqrt(_squares(left) * _squares(right)).sum(axis=1)
    squares = np.einsum("rpq,rpq->r", left @ left.mT, right @ right.mT, dtype=np.float64)
    doubt = max(_CANCELLING, _ROUNDING * (left.shape[2] + right.shape[2]))
    return np.asarray(np.maximum(squares, 0) + doubt * terms * terms)


def _squares(matrix: Any) -> NDArray[np.float64]:
    """Each row's squared length. A huge one is NaN: it could overflow, even beside a zero."""
    if isinstance(matrix, np.ndarray):
        matrix = matrix.astype(np.result_type(matrix.dtype, np.float32), copy=False)
        squares = np.asarray(np.vecdot(matrix, matrix), dtype=np.float64)
    else:
        matrix.sum_duplicates()
        squares = np.asarray(matrix.astype(np.float64).power(2).sum(axis=1)).ravel()
    return np.where(squares < 1e30, squares, np.nan)


def noise(size: int, mechanism: Mechanism) -> NDArray[np.float64]:
    """Independent draws with a standard deviation of 1."""
    generator = _generator()
    if mechanism == "laplace":
        return generator.laplace(scale=0.5**0.5, size=size)
    return generator.standard_normal(size)


def _generator() -> np.random.Generator:
    return np.random.Generator(ChaCha(key=secrets.randbits(256), rounds=20))
