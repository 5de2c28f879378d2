"""Which of a file's rows are stored, and whose budget each of them spends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from assay_core.base.errors import InputError
from assay_core.data.conforming import Mask
from assay_core.data.manifest import Manifest
from assay_core.data.names import words
from assay_core.data.table import Table
from assay_core.data.warnings import MOST_LINES, located
from assay_node.datasets.catalogue import Batch, Dataset
from assay_node.datasets.overlap import share_rows
from assay_node.datasets.repeats import equal_beyond_chance, find_repeats
from assay_node.datasets.row_hashes import RowHashes

_ID_WORDS = frozenset({"id", "no", "nr", "number", "nummer", "code", "name", "serial"})
_CORRECTING = (
    "To correct stored rows, withdraw the data set and add the corrected file. What the rows have "
    "spent stays spent."
)


@dataclass(frozen=True)
class Earlier:
    """A batch that this provider holds, or has withdrawn."""

    dataset: Dataset
    number: int
    hashes: RowHashes

    @property
    def batch(self) -> Batch:
        return self.dataset.batches[self.number]


@dataclass(frozen=True)
class Part:
    """Rows that become one batch, and the earlier batches whose budgets they spend too."""

    rows: Table
    shares: Sequence[Earlier] = ()


def plan_batches(
    dataset: Dataset, rows: Table, earlier: Sequence[Earlier], place: str
) -> tuple[list[Part], list[str]]:
    """The batches that `rows` add to a data set, and what to tell the owner.

    Rows that have a budget elsewhere come first. New rows get a batch of their own.
    """
    if not earlier:
        return [Part(rows)], []
    hashes = RowHashes.of(dataset.manifest, rows)
    own = [each.hashes for each in earlier if each.dataset.id == dataset.id]
    others = [each for each in earlier if each.dataset.id != dataset.id]
    keep, notes = _not_yet_stored(hashes, own, rows, place)
    if not keep.any():
        return [], notes
    rows, hashes = _rows(rows, keep), hashes.where(keep)
    paying = _paying(hashes, own)
    known, shares = np.zeros(len(rows), bool), []
    for each in others:
        repeated, in_units = _repeated(hashes, each.hashes), _in_units(hashes, each.hashes) & paying
        if repeated is not None or in_units.any():
            known |= in_units if repeated is None else in_units | repeated
            shares.append(each)
            what = "repeat" if repeated is not None else "have units of privacy in common with"
            notes.append(
                f"Rows that {what} batch {each.number + 1} of {each.dataset.manifest.name!r} "
                "share its budget."
            )
    if unit := dataset.manifest.privacy_unit:
        known = np.isin(hashes.exact[unit], hashes.exact[unit][known])
        if not paying.all():
            notes.append("A unit that has rows in an earlier batch keeps that batch's budget.")
    if not known.any() or known.all() or _shares_with_any(hashes.where(~known), shares):
        return [Part(rows, shares)], notes
    notes.append(f"The other rows are new, and have a budget of their own: {(~known).sum():,}.")
    return [Part(_rows(rows, known), shares), Part(_rows(rows, ~known))], notes


def budgeted_elsewhere(dataset: Dataset, hashes: RowHashes, earlier: Sequence[Earlier]) -> Mask:
    """The new rows that `plan_batches` would give a share in another data set's budget."""
    paying = _paying(hashes, [each.hashes for each in earlier if each.dataset.id == dataset.id])
    known = np.zeros(len(hashes), bool)
    for each in (each for each in earlier if each.dataset.id != dataset.id):
        known |= _in_units(hashes, each.hashes) & paying
        if (repeated := _repeated(hashes, each.hashes)) is not None:
            known |= repeated if repeated.any() else True  # They cannot be told from the others.
    return known


def _paying(hashes: RowHashes, own: Sequence[RowHashes]) -> Mask:
    """A unit spends the budget of the batch where it first has a row."""
    held = [np.zeros(len(hashes), bool), *(_in_units(hashes, old) for old in own)]
    return np.asarray(~np.any(held, axis=0))


def _not_yet_stored(
    hashes: RowHashes, stored: Sequence[RowHashes], rows: Table, place: str
) -> tuple[Mask, list[str]]:
    """A row that is in a data set twice would count twice in one release."""
    equal, changed = np.zeros(len(hashes), bool), np.zeros(len(hashes), bool)
    overlapping = [old for old in stored if share_rows(hashes, old)]
    for old in stored:
        if (left := ~equal & ~changed).any():
            found = find_repeats(hashes.where(left), old, overlapping=old in overlapping)
            equal[left], changed[left] = found.equal, found.changed
    keep, name = ~equal & ~changed, hashes.manifest.name
    lines = located(place, rows.lines[changed][:MOST_LINES].tolist(), int(changed.sum()))
    # Changed rows that cannot be told from the new ones cannot be left out.
    hidden = keep.any() and any(share_rows(hashes.where(keep), old) for old in overlapping)
    if hidden or (changed.any() and not keep.any()) or 2 * changed.sum() > len(hashes):
        where = f" ({lines.lower()})" if changed.any() else ""
        raise InputError(
            "edited_rows",
            f"{rows.source} repeats rows of {name!r} with some values changed{where}, and each "
            f"would count twice. Append only new rows. {_CORRECTING}",
        )
    notes = []
    if equal.any():
        notes.append(f"Rows that the data set holds already were left out: {equal.sum():,}.")
    if changed.any():
        notes.append(
            f"{lines}: The data set holds these rows with other values. They were left out, and "
            f"the stored values stay. {_CORRECTING}"
        )
    return keep, notes


def _repeated(new: RowHashes, old: RowHashes) -> Mask | None:
    """The rows that are known to be another data set's. None if the two have none in common."""
    overlapping = share_rows(new, old)
    found = find_repeats(new, old, overlapping=overlapping)
    shared = overlapping or found.changed.any() or equal_beyond_chance(new, old, found.equal)
    return found.equal | found.changed if shared else None


def _shares_with_any(rest: RowHashes, earlier: Sequence[Earlier]) -> bool:
    return any(_repeated(rest, each.hashes) is not None for each in earlier)


def _in_units(new: RowHashes, old: RowHashes) -> Mask:
    """The rows whose unit of privacy has rows in the earlier batch."""
    ours, theirs = new.manifest.privacy_unit, old.manifest.privacy_unit
    if ours is None or theirs is None or theirs not in old.columns:
        return np.zeros(len(new), bool)
    units = new.exact[ours]
    found = np.isin(units.astype(np.uint32) if old.is_coarse else units, old.columns[theirs])
    if not _unit_names(new.manifest) & _unit_names(old.manifest):
        # `M-017` is one machine under any column name, but machine 17 is not lot 17.
        as_numbers = units.astype(np.uint32).view(np.float32)
        with np.errstate(invalid="ignore"):
            found &= ~((as_numbers == as_numbers.round()) & (np.abs(as_numbers) < 1e5))
    return found


def _unit_names(manifest: Manifest) -> set[tuple[str, ...]]:
    """`Machine` and `machine_id` name the same kind of unit."""
    (column,) = (each for each in manifest.columns if each.name == manifest.privacy_unit)
    names = map(words, (column.name, *column.aliases))
    return {tuple(word for word in name if word not in _ID_WORDS) for name in names}


def _rows(table: Table, chosen: Mask) -> Table:
    return table if chosen.all() else table.take(np.flatnonzero(chosen))
