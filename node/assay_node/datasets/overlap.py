"""Whether a batch repeats the rows of an earlier one, however its columns have changed.

Every cell is hashed. Columns are paired by their names, places and values, and rows are joined on
one pair after another. Two tables from one process share some rows by chance, about as many as
repeat within one of them, so only matches beyond that count.
"""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from assay_core.data.arrow import distinct
from assay_core.data.names import fold, stem_key
from assay_core.data.numbers import parse
from assay_core.data.table import Cells, Table

Keys = NDArray[np.uint64]

_SKETCH = 512
_MOST_COLUMNS = 192
_CANDIDATES = 3
_DEVIATIONS = 5


def hash_cells(values: Cells) -> NDArray[np.uint32]:
    """Numbers go by their first seven digits, which every file format keeps."""
    if not isinstance(values, np.ndarray):
        if pa.types.is_dictionary(values.type):
            labels, codes = distinct(values)
            return np.fromiter(map(_hash_text, [*labels, None]), np.uint32)[codes]
        texts = chain.from_iterable(chunk.to_pylist() for chunk in values.chunks)
        return np.fromiter(map(_hash_text, texts), np.uint32, len(values))
    with np.errstate(over="ignore"):
        single = values.astype(np.float32, order="C")
    single += 0  # -0 is 0.
    single[np.isnan(single)] = np.nan
    if values.ndim > 1:
        return np.fromiter(map(zlib.crc32, single), np.uint32, len(single))
    return single.view(np.uint32)


def _hash_text(text: str | None) -> int:
    """Letter case and spaces do not count, and the label `7` is the number 7."""
    text = text or ""
    if len(text) < 24 and (number := parse(text)) is not None and not abs(number) > 1e30:
        return int(np.float32(number + 0.0).view(np.uint32))
    letters = text.encode().lower() if text.isascii() else fold(text).encode()
    return zlib.crc32(letters.translate(None, b" \t\r\n"))


def row_keys(table: Table) -> Keys:
    """A hash of each whole row, with every digit of its numbers."""
    keys = np.zeros(len(table), np.uint64)
    for cells in table.columns.values():
        if isinstance(cells, np.ndarray) and cells.ndim == 1:
            for half in np.array(cells, np.float64).view(np.uint32).reshape(-1, 2).T:
                keys = extend(keys, half)
        else:
            keys = extend(keys, hash_cells(cells))
    return keys


def extend(keys: Keys, cells: NDArray[np.uint32]) -> Keys:
    """Each row's hash, with one more cell in it."""
    keys = (keys + cells + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return keys ^ (keys >> np.uint64(29))


@dataclass(frozen=True, eq=False)
class RowHashes:
    """The hashes of a batch's cells, by column."""

    columns: dict[str, NDArray[np.uint32]]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @cached_property
    def sketches(self) -> list[tuple[float, Keys, NDArray[np.float64]]]:
        """For each column: its entropy, and a sample of its values that all tables draw alike."""
        sketches = []
        for cells in self.columns.values():
            values, counts = np.unique(cells, return_counts=True)
            shares, mixed = counts / len(cells), extend(np.zeros(len(values), np.uint64), values)
            first = np.argpartition(mixed, min(_SKETCH, len(mixed) - 1))[:_SKETCH]
            weights = np.sqrt(counts[first] / counts[first].sum())
            sketches.append((float(-(shares * np.log(shares)).sum()), mixed[first], weights))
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

    def on(self, small: NDArray[np.uint32], large: NDArray[np.uint32]) -> _Join:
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
    small, large = sorted((one, other), key=len)
    entropies = [[entropy for entropy, _, _ in hashes.sketches] for hashes in (small, large)]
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


def _pairings(small: RowHashes, large: RowHashes) -> list[tuple[int, list[int]]]:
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
