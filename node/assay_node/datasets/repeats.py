"""Which rows of a new table are rows of an earlier batch: as they were, rounded, or corrected.

Rows that are not equal are paired by their ids and times, or else by their places in the files.
Unrelated files pair up in that way too, so a pair counts only if its other values agree.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.data.conforming import Mask
from assay_core.data.names import stem_key
from assay_node.datasets.overlap import entropy
from assay_node.datasets.row_hashes import Keys, RowHashes, comparable, extend, row_keys

Places = NDArray[np.intp]
"""For each new row, the earlier row that it is paired with, or -1."""

_MIN_ROWS_FOR_CHANCE = 100
"""Fewer rows do not show how often equal ones occur by chance."""
_RANDOM_PAIRS = 30_000
_FALSE_ALARM = 1e-4


@dataclass(frozen=True)
class Repeats:
    """For each new row, whether the earlier batch has it."""

    equal: Mask
    changed: Mask
    """The earlier batch has the row with other values."""


@dataclass(frozen=True, eq=False)
class _Column:
    """A column that both tables have."""

    is_key: bool
    new: Keys
    old: Keys
    numbers: tuple[NDArray[Any], NDArray[Any]] | None
    weight: float
    """How much agreeing on it says."""

    def agrees(self, new: Places, old: Places) -> Mask:
        """Whether the cells are equal, or one is the other rounded."""
        equal: Mask = self.new[new] == self.old[old]
        if self.numbers is None:
            return equal
        ours, theirs = self.numbers[0][new], self.numbers[1][old]
        with np.errstate(all="ignore"):
            steps = _last_digit(self.numbers[0], ours), _last_digit(self.numbers[1], theirs)
            close: Mask = np.abs(ours - theirs) <= 0.501 * np.maximum(*steps)
        return equal | close


def find_repeats(new: RowHashes, old: RowHashes, *, overlapping: bool) -> Repeats:
    """`overlapping` says that the tables are known to share rows, so equal rows are no chance."""
    changed = np.zeros(len(new), bool)
    names = _namesakes(new, old)
    if 2 * sum(name in new.measured for name in names) < len(new.measured):
        return Repeats(changed, changed)
    theirs = row_keys(old.exact[name] for name in names.values())
    places = _paired(row_keys(new.exact[name] for name in names), theirs)
    rarely_equal = len(old) >= _MIN_ROWS_FOR_CHANCE and len(np.unique(theirs)) >= 0.99 * len(old)
    equal = (places >= 0) & (overlapping or rarely_equal)
    if equal.all():
        return Repeats(equal, changed)
    columns = _columns(new, old, names)
    places = np.where(equal, places, -1)
    for candidates, evidence, identifying in _pairings(columns, places):
        found = _confirmed(candidates, evidence, identifying)
        found &= (places < 0) & ~np.isin(candidates, places)
        places[found], changed[found] = candidates[found], True
    return Repeats(equal, changed)


def equal_beyond_chance(new: RowHashes, old: RowHashes, equal: Mask) -> bool:
    """Whether more rows are equal than in two unrelated files with the same ids and times."""
    if not (new.keys and old.keys and equal.any()):
        return False
    counts = np.unique(row_keys(old.exact[n] for n in old.measured), return_counts=True)[1]
    chance = (counts * (counts - 1)).sum() / len(old) ** 2 + 1 / len(old) ** 2
    return _is_significant(int(equal.sum()), min(len(new), len(old)), chance)


def _is_significant(count: int, pairs: int, chance: float) -> bool:
    """A one-sided binomial test."""
    from scipy.special import bdtrc

    return count > 0 and bool(bdtrc(count - 1, pairs, min(chance, 1)) <= _FALSE_ALARM)


def _namesakes(new: RowHashes, old: RowHashes) -> dict[str, str]:
    """The earlier name of each column. If all were renamed, they go by their places."""
    stems = {stem_key(name): name for name in old.columns}
    found = {n: n if n in old.columns else stems.get(stem_key(n)) for n in new.columns}
    names = {ours: theirs for ours, theirs in found.items() if theirs}
    if 2 * len(names) <= len(new.columns) == len(old.columns):
        return dict(zip(new.columns, old.columns, strict=True))
    return names


def _columns(new: RowHashes, old: RowHashes, names: dict[str, str]) -> list[_Column]:
    ours, theirs = comparable(new, old)
    columns = []
    for name, earlier in names.items():
        if name not in new.measured and not old.is_coarse:
            columns.append(_Column(True, new.exact[name], old.exact[earlier], None, 0))
            continue
        numbers = new.columns[name], old.columns[earlier]
        numeric = all(each.dtype.kind == "f" for each in numbers)
        weight = max(entropy(ours[name]), entropy(theirs[earlier])) + 1e-9
        columns.append(
            _Column(False, ours[name], theirs[earlier], numbers if numeric else None, weight)
        )
    return columns


def _pairings(
    columns: Sequence[_Column], places: Places
) -> Iterator[tuple[Places, list[_Column], Mask]]:
    """Ways to pair the rows. Each comes with the columns that can confirm it, and with the rows
    whose key no other row has. `places` holds the pairs so far, and grows in between."""
    keys, values = [c for c in columns if c.is_key], [c for c in columns if not c.is_key]
    for key in [keys] * (len(keys) > 1) + [[column] for column in keys]:
        ours, theirs = row_keys(c.new for c in key), row_keys(c.old for c in key)
        paired = _paired(ours, theirs)
        yield paired, values, _alone(ours) & _alone(theirs)[paired]
    rows, size = np.arange(len(places)), len(columns[0].old)
    nowhere, anchors = np.zeros(len(places), bool), np.flatnonzero(places >= 0)
    # A row lies as far from the last paired row as it did in the earlier file.
    before = np.maximum(np.searchsorted(anchors, rows, "right") - 1, 0)
    shifted = rows + ((places[anchors] - anchors)[before] if len(anchors) else 0)
    yield np.where((shifted >= 0) & (shifted < size), shifted, -1), values, nowhere
    if 2 * len(anchors) >= size:
        # A sorted export holds most of the batch. Its missing rows may be among the others.
        for column in sorted(values, key=lambda each: -each.weight)[:3]:
            ours_left, theirs_left = rows[places < 0], np.setdiff1d(np.arange(size), places)
            paired = np.full(len(places), -1)
            found = _paired(column.new[ours_left], column.old[theirs_left])
            paired[ours_left] = np.append(theirs_left, -1)[found]
            yield paired, [other for other in values if other is not column], nowhere


def _confirmed(candidates: Places, evidence: Sequence[_Column], identifying: Mask) -> Mask:
    """The pairs whose values agree in a way that pairs drawn by lot do not."""
    found, rows = np.zeros(len(candidates), bool), np.flatnonzero(candidates >= 0)
    if not len(rows) or not evidence:
        return found
    lot = np.random.default_rng(0)
    ours = lot.choice(rows, _RANDOM_PAIRS)
    theirs = lot.integers(len(evidence[0].old), size=_RANDOM_PAIRS)
    apart = theirs != candidates[ours]
    shares = _agreement(evidence, rows, candidates[rows])
    by_chance = _agreement(evidence, ours[apart], theirs[apart])
    for needed in (0.5, 0.75, 0.99):
        agree, lucky = shares >= needed, int((by_chance >= needed).sum())
        count, chance = int(agree.sum()), (lucky + 1) / (len(by_chance) + 1)
        if not _is_significant(count, len(rows), chance):
            continue
        if 2 * count >= len(rows) and (needed > 0.9 or chance < 0.001):
            # Most pairs are the same row, so a key names the same row in both tables.
            found[rows] = agree | identifying[rows]
            break
        if count > 1_000 * chance * len(rows):
            found[rows] = agree
            break
    return found


def _agreement(columns: Sequence[_Column], new: Places, old: Places) -> NDArray[np.float64]:
    """For each pair of rows, the share of the information on which they agree."""
    total = np.zeros(len(new))
    for column in columns:
        total += column.weight * column.agrees(new, old)
    return total / sum(column.weight for column in columns)


def _last_digit(column: NDArray[Any], values: NDArray[Any]) -> NDArray[np.float64]:
    """What the last digit of each value stands for, by the column's decimals and its digits."""
    some = column[:: len(column) // 200 + 1]
    spelt = [Decimal(repr(v)).normalize().as_tuple() for v in some[np.isfinite(some)].tolist() if v]
    if not spelt:
        return np.zeros(len(values))
    place = np.quantile([int(each.exponent) for each in spelt], 0.1, method="lower")
    digits = np.quantile([len(each.digits) for each in spelt], 0.9, method="higher")
    steps: NDArray[np.float64] = 10.0 ** np.maximum(
        place, np.floor(np.log10(np.abs(values))) + 1 - digits
    )
    return steps


def _paired(ours: Keys, theirs: Keys) -> Places:
    """The first row with a key is paired with the first that has it there, and so on."""
    if not len(theirs):
        return np.full(len(ours), -1)
    ours, theirs = _numbered(ours), _numbered(theirs)
    order = np.argsort(theirs)
    at = order[np.minimum(np.searchsorted(theirs, ours, sorter=order), len(theirs) - 1)]
    return np.where(theirs[at] == ours, at, -1)


def _numbered(keys: Keys) -> Keys:
    """Each key, hashed together with how often it has occurred before."""
    order = np.argsort(keys, kind="stable")
    earlier = np.empty(len(keys), np.uint64)
    earlier[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return extend(row_keys([keys]), earlier)


def _alone(keys: Keys) -> Mask:
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    alone: Mask = counts[groups] == 1
    return alone
