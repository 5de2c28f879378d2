"""What is kept of a batch in order to recognise its rows later. It never leaves the provider.

A cell has two hashes. The coarse one takes a number by its first seven digits, which every file
format keeps. The exact one takes all its digits. Two tables are compared by the coarse ones, except
for values such as meter readings, which those cannot tell apart.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from assay_core.data.arrow import distinct
from assay_core.data.conforming import spellings
from assay_core.data.manifest import Manifest
from assay_core.data.names import fold
from assay_core.data.numbers import parse
from assay_core.data.table import Cells, Table
from assay_core.data.times import as_text
from assay_node.datasets.batches import read_columns, unit_key, write_columns

Keys = NDArray[np.uint64]

_HALF = np.uint64(32)
_EXACT_DIGITS = 15
"""A float64 holds this many digits. A longer serial number is hashed by its text."""


@dataclass(frozen=True, eq=False)
class RowHashes:
    """A batch's columns: numbers as they are, and any other cell as its hashes."""

    manifest: Manifest
    columns: dict[str, NDArray[Any]]
    """float64, or uint64 with the exact hash above the coarse one. Format 1 kept only the coarse
    ones, as uint32, and none of ids and times."""

    @classmethod
    def of(cls, manifest: Manifest, rows: Table) -> RowHashes:
        unit = manifest.privacy_unit
        timed = any(column.name == unit and column.type == "time" for column in manifest.columns)
        return cls(
            manifest,
            {n: _units(c, timed) if n == unit else _kept(c) for n, c in rows.columns.items()},
        )

    @classmethod
    def load(cls, manifest: Manifest, path: Path) -> RowHashes:
        return cls(manifest, read_columns(path).columns)

    def save(self, path: Path) -> None:
        write_columns(path, self.columns)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def where(self, rows: NDArray[np.bool_]) -> RowHashes:
        if rows.all():
            return self
        return RowHashes(self.manifest, {name: each[rows] for name, each in self.columns.items()})

    @cached_property
    def keys(self) -> list[str]:
        """The ids and times."""
        manifest = self.manifest
        named = (
            c.name for c in manifest.columns if c.role in ("id", "time") or c.name == manifest.order
        )
        return [name for name in named if name in self.columns]

    @cached_property
    def measured(self) -> list[str]:
        """The other columns. Unrelated files count from 1 and run through the same days."""
        return [name for name in self.columns if name not in self.keys] or self.keys

    @cached_property
    def exact(self) -> dict[str, Keys]:
        """Both hashes of every cell."""
        return {
            name: _of_numbers(cells) if cells.dtype.kind == "f" else cells.astype(np.uint64)
            for name, cells in self.columns.items()
        }

    @cached_property
    def confused(self) -> Keys:
        """The coarse hashes of every column in which many of them stand for several values."""
        found = [np.zeros(0, np.uint64)]
        for hashes in self.exact.values():
            different = np.unique(hashes)
            if len(coarse := np.unique(_coarse(different))) < 0.9 * len(different):
                found.append(coarse)
        return np.concatenate(found)

    @property
    def is_coarse(self) -> bool:
        return next(iter(self.columns.values())).dtype == np.uint32


def comparable(one: RowHashes, other: RowHashes) -> tuple[dict[str, Keys], dict[str, Keys]]:
    """Both tables' cells, hashed so that the same value has the same hash in either."""
    confused = np.concatenate([one.confused, other.confused])
    if one.is_coarse or other.is_coarse:
        confused = confused[:0]

    def hashed(table: RowHashes) -> dict[str, Keys]:
        return {
            name: np.where(np.isin(_coarse(exact), confused), exact, _coarse(exact))
            for name, exact in table.exact.items()
        }

    return hashed(one), hashed(other)


def extend(keys: Keys, cells: Keys) -> Keys:
    """Each row's hash, with one more cell in it."""
    keys = (keys + cells + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return keys ^ (keys >> np.uint64(29))


def row_keys(columns: Iterable[Keys]) -> Keys:
    """A hash of each whole row."""
    first, *others = columns
    keys = extend(np.zeros(len(first), np.uint64), first)
    for cells in others:
        keys = extend(keys, cells)
    return keys


def _coarse(hashes: Keys) -> Keys:
    return hashes & np.uint64(0xFFFFFFFF)


def _kept(cells: Cells) -> NDArray[Any]:
    if isinstance(cells, np.ndarray):
        return _canonical(cells, np.float64) if cells.ndim == 1 else _of_arrays(cells)
    if pa.types.is_dictionary(cells.type):
        labels, codes = distinct(cells)
        return np.fromiter(map(_of_text, [*labels, None]), np.uint64)[codes]
    texts = chain.from_iterable(chunk.to_pylist() for chunk in cells.chunks)
    return np.fromiter(map(_of_text, texts), np.uint64, len(cells))


def _units(cells: Cells, timed: bool) -> Keys:
    """A day is one unit, whether a data set has it as a time or as a category."""
    texts, codes = spellings(cells)
    if timed:
        texts = [text or "" for text in as_text(np.unique(cells))]
    return np.fromiter(map(_of_text, [*map(unit_key, texts), None]), np.uint64)[codes]


def _canonical(values: NDArray[Any], kind: type[np.floating[Any]]) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        copy = values.astype(kind, order="C")
    copy += 0  # -0 is 0.
    copy[np.isnan(copy)] = np.nan
    return copy


def _of_numbers(values: NDArray[np.float64]) -> Keys:
    bits = values.view(np.uint64)
    coarse = _canonical(values, np.float32).view(np.uint32)
    return (bits ^ (bits >> _HALF)) << _HALF | coarse


def _of_arrays(arrays: NDArray[Any]) -> Keys:
    """Sensor windows far from zero differ only beyond seven digits."""
    coarse = np.fromiter(map(zlib.crc32, _canonical(arrays, np.float32)), np.uint64, len(arrays))
    exact = (zlib.crc32(_canonical(row, np.float64).data) for row in arrays)
    return np.fromiter(exact, np.uint64, len(arrays)) << _HALF | coarse


def _of_text(text: str | None) -> int:
    """Letter case and spaces do not count, and the label `7` is the number 7."""
    text = text or ""
    if len(text) < 24 and (number := parse(text)) is not None and not abs(number) > 1e30:
        coarse, low, high = struct.unpack("<3I", struct.pack("<fd", number + 0.0, number + 0.0))
        serial = len(text) > _EXACT_DIGITS and text.isdigit()
        return int((zlib.crc32(text.encode()) if serial else low ^ high) << 32 | coarse)
    letters = text.encode().lower() if text.isascii() else fold(text).encode()
    letters = letters.translate(None, b" \t\r\n")
    return zlib.crc32(letters[::-1]) << 32 | zlib.crc32(letters)
