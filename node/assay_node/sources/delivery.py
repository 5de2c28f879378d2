"""From a source's records to the rows that a data set lacks.

A row is known by its key. So a delivery can be repeated after a crash, and stores nothing twice.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from assay_core.base.errors import AssayError, InputError
from assay_core.data.conforming import Mask
from assay_core.data.manifest import Manifest
from assay_core.data.records import Fields, Record, records_in, salvaged
from assay_core.data.table import Cells, Table
from assay_node.datasets.batches import ingest, joined
from assay_node.datasets.batching import Earlier, budgeted_elsewhere
from assay_node.datasets.catalogue import Dataset
from assay_node.datasets.row_hashes import Keys, RowHashes, row_keys
from assay_node.sources.inbox import SetAside

_Numbered = tuple[int, Record]

_CHANGED = "The data set holds a row with this key and other values. The first one stays."
_ELSEWHERE = (
    "The row, or its unit of privacy, has a budget in another data set. "
    "`assay node append` adds it, and lets the two share that budget."
)


def stored_fields(manifest: Manifest) -> Fields:
    """A private column is never written to the provider's disk, unless it is the unit."""
    unit = manifest.privacy_unit
    return Fields(c for c in manifest.columns if c.role != "private" or c.name == unit)


def unpacked(fields: Fields, payloads: Iterable[bytes]) -> tuple[list[Record], list[SetAside]]:
    """The rows in some messages, with only the stored columns, and the messages that hold none."""
    records: list[Record] = []
    faulty: list[SetAside] = []
    for payload in filter(None, payloads):  # An empty message only clears a retained one.
        try:
            records += [_own(fields, record) for record in records_in(payload)]
        except InputError as error:
            start = payload[:200].decode(errors="replace")
            faulty.append(({"message": start}, "malformed", error.message))
    return records, faulty


def _own(fields: Fields, record: Record) -> Record:
    return {key: record[key] for key in fields.of(tuple(record)).values()}


@dataclass
class Delivery:
    """The rows of one reading, in the data set's types and units."""

    manifest: Manifest
    key: Sequence[str]
    set_aside: list[SetAside] = field(default_factory=list)
    _tables: list[Table] = field(default_factory=list)
    _count: int = 0

    def add(self, records: Sequence[Record]) -> None:
        """Records are read in groups of one form, since publishers differ in keys and times."""
        fields = stored_fields(self.manifest)
        times = [column.name for column in fields.columns if column.type == "time"]
        forms: defaultdict[object, list[_Numbered]] = defaultdict(list)
        for number, record in enumerate(records, self._count):
            keys = fields.of(tuple(record))
            kinds = (type(record.get(keys.get(name, ""))) for name in times)
            forms[*keys.values(), *kinds].append((number, record))
        self._count += len(records)
        for alike in forms.values():
            for some, found in salvaged(alike, partial(self._typed, fields)):
                kept: set[int] = set()
                detail = f"It needs {', '.join(map(repr, self._needed)) or 'a key'}, and a value."
                if isinstance(found, AssayError):
                    detail = found.message
                else:
                    self._tables.append(found)
                    kept = set(found.lines.tolist())
                faulty = (record for number, record in some if number not in kept)
                self.set_aside += [(_own(fields, each), "malformed", detail) for each in faulty]

    def _typed(self, fields: Fields, some: Sequence[_Numbered]) -> Table:
        numbers, records = zip(*some, strict=True)
        manifest = self.manifest.model_copy(update={"columns": fields.columns})
        rows, _ = ingest(fields.table("The source", records, numbers), manifest)
        return rows.take(np.flatnonzero(self._usable(rows)))

    def new_rows(self, dataset: Dataset, earlier: Sequence[Earlier]) -> Table | None:
        """Those that no batch holds. Rows that would change or share a budget are set aside."""
        if not sum(map(len, self._tables)):
            return None
        arrived = np.argsort(np.concatenate([table.lines for table in self._tables]))
        rows = joined(self._tables).take(arrived)
        hashes = RowHashes.of(self.manifest, rows)
        own = [each.hashes for each in earlier if each.dataset.id == dataset.id]
        keys, wholes = (
            np.concatenate([keys_of(each, names) for each in (*own, hashes)])
            for names in (self.key, rows.names)
        )
        new, unseen = _first(keys)[-len(rows) :], _first(wholes)[-len(rows) :]
        self._put_aside(rows, unseen & ~new, "changed", _CHANGED)
        if new.any():
            elsewhere = new.copy()
            elsewhere[new] = budgeted_elsewhere(dataset, hashes.where(new), earlier)
            self._put_aside(rows, elsewhere, "other_budget", _ELSEWHERE)
            new &= ~elsewhere
        return rows.take(np.flatnonzero(new)) if new.any() else None

    @property
    def _needed(self) -> list[str]:
        """Where the whole row is the key, any of its cells may be empty."""
        whole = len(self.key) == len(stored_fields(self.manifest).columns)
        return [] if whole else list(self.key)

    def _usable(self, rows: Table) -> Mask:
        """The rows that have their whole key, and some other value."""
        filled = {name: _filled(cells) for name, cells in rows.columns.items()}
        usable: Mask = np.any([f for name, f in filled.items() if name not in self._needed], axis=0)
        for name in self._needed:
            usable &= filled[name]
        return usable

    def _put_aside(self, rows: Table, chosen: Mask, cause: str, detail: str) -> None:
        if chosen.any():
            records = _records(rows.take(np.flatnonzero(chosen)))
            self.set_aside += [(record, cause, detail) for record in records]


def keys_of(hashes: RowHashes, names: Iterable[str]) -> Keys:
    return row_keys(hashes.exact[name] for name in names)


def _first(keys: Keys) -> Mask:
    """Where each key occurs for the first time."""
    first = np.zeros(len(keys), bool)
    first[np.unique(keys, return_index=True)[1]] = True
    return first


def _filled(cells: Cells) -> Mask:
    if isinstance(cells, np.ndarray):
        return np.asarray(~np.isnan(cells).all(axis=tuple(range(1, cells.ndim))))
    return np.array([bool(text and text.strip()) for text in _listed(cells)], bool)


def _listed(cells: Cells) -> list[Any]:
    return list(cells.tolist() if isinstance(cells, np.ndarray) else cells.to_pylist())


def _records(rows: Table) -> Iterator[Record]:
    for values in zip(*map(_listed, rows.columns.values()), strict=True):
        yield {
            name: value for name, value in zip(rows.names, values, strict=True) if value == value
        }
