"""Whether a batch repeats the rows of an earlier one, however its columns have changed.

Every cell is hashed. Columns are paired by their names, places and values, and rows are joined on
one pair after another. Two tables from one process share some rows by chance, about as many as
repeat within one of them, so only matches beyond that count.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from assay_core.data.names import stem_key
from assay_node.datasets.row_hashes import Keys, RowHashes, comparable, extend, row_keys

_SKETCH = 512
_MOST_COLUMNS = 192
_CANDIDATES = 3
_DEVIATIONS = 5


def entropy(cells: Keys) -> float:
    return _entropy(np.unique(cells, return_counts=True)[1])


def _entropy(counts: NDArray[np.intp]) -> float:
    shares = counts / counts.sum()
    return float(-(shares * np.log(shares)).sum())


@dataclass(frozen=True, eq=False)
class _Hashed:
    """The hashes of a table's measured cells, by column."""

    columns: dict[str, Keys]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @cached_property
    def sketches(self) -> list[tuple[float, Keys, NDArray[np.float64]]]:
        """For each column: its entropy, and a sample of its values that all tables draw alike."""
        sketches = []
        for cells in self.columns.values():
            values, counts = np.unique(cells, return_counts=True)
            mixed = row_keys([values])
            first = np.argpartition(mixed, min(_SKETCH, len(mixed) - 1))[:_SKETCH]
            weights = np.sqrt(counts[first] / counts[first].sum())
            sketches.append((_entropy(counts), mixed[first], weights))
        return sketches


@dataclass(frozen=True)
class _Join:
    """The rows that still agree on every pair of columns so far, and their hashes."""

    sizes: tuple[int, int]
    small_rows: NDArray[np.intp]
    small_keys: Keys
    large_rows: NDArray[np.intp]
    large_keys: Keys
    repeats: int
    """How many rows of the large table agree with another of its own."""

    def on(self, small: Keys, large: Keys) -> _Join:
        left = extend(self.small_keys, small[self.small_rows])
        right = extend(self.large_keys, large[self.large_rows])
        _, groups = np.unique(np.concatenate([left, right]), return_inverse=True)
        ours, theirs = groups[: len(left)], groups[len(left) :]
        in_small, in_large = (np.bincount(g, minlength=len(groups)) for g in (ours, theirs))
        matched, repeated = in_large[ours] > 0, in_large[theirs] > 1
        live = repeated | (in_small[theirs] > 0)
        return _Join(
            self.sizes,
            self.small_rows[matched],
            left[matched],
            self.large_rows[live],
            right[live],
            int(repeated.sum()),
        )

    @property
    def excess(self) -> float:
        return len(self.small_rows) - self.sizes[0] * self.repeats / self.sizes[1]

    @cached_property
    def beyond_chance(self) -> bool:
        small, large = self.sizes
        if len(self.small_rows) == large and np.array_equal(
            np.sort(self.small_keys), np.sort(self.large_keys)
        ):
            return True
        if not self.repeats and 2 * len(self.small_rows) >= small:
            return True
        chance = (self.repeats + 1) / (large + 2)
        spread = math.sqrt(small * chance * (1 - chance) * (1 + 2 * small / large))
        return len(self.small_rows) - small * chance > _DEVIATIONS * spread


def share_rows(one: RowHashes, other: RowHashes) -> bool:
    """True if rows agree beyond chance, on half the information of the narrower table."""
    tables = zip((one.measured, other.measured), comparable(one, other), strict=True)
    small, large = sorted(
        (_Hashed({n: cells[n] for n in names}) for names, cells in tables), key=len
    )
    entropies = [[sketch[0] for sketch in hashes.sketches] for hashes in (small, large)]
    ours, theirs = list(small.columns.values()), list(large.columns.values())
    needed = min(sum(sorted(each)[-_MOST_COLUMNS // 4 :]) for each in entropies) / 2
    join = _Join(
        (len(small), len(large)),
        np.arange(len(small)),
        np.zeros(len(small), np.uint64),
        np.arange(len(large)),
        np.zeros(len(large), np.uint64),
        len(large),
    )
    held = 0.0
    taken: set[int] = set()
    for at, candidates in _pairings(small, large)[:_MOST_COLUMNS]:
        trials = {j: join.on(ours[at], theirs[j]) for j in candidates if j not in taken}
        trials = {j: trial for j, trial in trials.items() if len(trial.small_rows)}
        if not trials:
            continue
        best = max(trials, key=lambda j: (trials[j].beyond_chance, trials[j].excess))
        # A column that was edited, or wrongly paired, must not hide what the others show.
        if taken and join.beyond_chance and not trials[best].beyond_chance:
            continue
        join = trials[best]
        taken.add(best)
        held += entropies[0][at] or (len(small) == 1) * entropies[1][best]
    whole = len(taken) == min(len(ours), len(theirs))
    enough = whole or (held >= needed and (needed > 0 or 2 * len(taken) > len(ours)))
    return bool(taken) and enough and join.beyond_chance


def _pairings(small: _Hashed, large: _Hashed) -> list[tuple[int, list[int]]]:
    """Each column of `small` with those of `large` that it may be. The surest comes first."""
    from scipy.sparse import csr_array

    sketches = small.sketches + large.sketches
    _, values = np.unique(np.concatenate([keys for _, keys, _ in sketches]), return_inverse=True)
    starts = np.cumsum([0] + [len(keys) for _, keys, _ in sketches])
    matrix = csr_array((np.concatenate([weights for *_, weights in sketches]), values, starts))
    width = len(small.columns)
    likeness = (matrix[:width] @ matrix[width:].T).toarray()
    stems = {stem_key(name): j for j, name in enumerate(large.columns)}
    pairings = []
    for at, name in enumerate(small.columns):
        namesake, best = stems.get(stem_key(name)), likeness[at].max()
        if namesake is not None and likeness[at, namesake] >= 0.9 * best:
            candidates = [namesake, int(likeness[at].argmax())]
        else:
            alike = np.argsort(-likeness[at], kind="stable")[:_CANDIDATES].tolist()
            in_place = min(at, len(large.columns) - 1)
            candidates = [*alike, in_place, *([] if namesake is None else [namesake])]
        sureness, differs = best * small.sketches[at][0], best < 1 - 1e-9
        pairings.append((differs, -sureness, at, list(dict.fromkeys(candidates))))
    return [(at, candidates) for *_, at, candidates in sorted(pairings)]
