"""Rows that arrive one by one, where a bad row must not cost the others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from assay_core.base import nesting
from assay_core.base.errors import AssayError, InputError
from assay_core.data.manifest import Column
from assay_core.data.matching import Index
from assay_core.data.table import Table, from_columns

MAX_MESSAGE = 2**22
"""The most bytes in one message, or in one line of a stream."""

Record = dict[str, Any]
Item = TypeVar("Item")
Result = TypeVar("Result")


def records_in(payload: bytes) -> list[Record]:
    """A message holds one JSON object, or a list of them."""
    if len(payload) > MAX_MESSAGE:
        raise InputError("bad_row", f"It holds more than {MAX_MESSAGE // 2**20} MiB.")
    try:
        value = nesting.loads(payload)
    except ValueError:
        raise InputError("bad_row", "It is not JSON.") from None
    records = value if isinstance(value, list) else [value]
    if not all(isinstance(record, dict) for record in records):
        raise InputError("bad_row", 'It is not a row of the form {"name": value}.')
    return records


class Fields:
    """Finds some columns among records' keys, as they would be found in a file's header."""

    def __init__(self, columns: Iterable[Column]) -> None:
        self.columns = tuple(columns)
        self.of = lru_cache(256)(self._of)

    def _of(self, keys: tuple[str, ...]) -> dict[str, str]:
        """The key for each column that has one."""
        names = (key for key in keys if 0 < len(key) <= 200 and key.isprintable())
        index = Index(Column(name=name, type="number") for name in names)
        found = ((column.name, index.find(column.name, column.aliases)) for column in self.columns)
        return {name: key.name for name, key in found if key}

    def table(self, source: str, records: Sequence[Mapping[str, Any]], lines: Any) -> Table:
        """A column that no record has is empty. Other keys are left out."""
        spelt: dict[str, str] = {}
        for keys in dict.fromkeys(map(tuple, records)):
            for name, key in self.of(keys).items():
                if spelt.setdefault(name, key) != key:  # The two may be in different units.
                    raise InputError("bad_row", f"The rows spell {name!r} in two ways.")
        names = [spelt.get(column.name, column.name) for column in self.columns]
        cells: list[Any] = [[record.get(name) for record in records] for name in names]
        for at, column in enumerate(self.columns):
            if column.shape and all(cell is None for cell in cells[at]):
                cells[at] = np.full((len(records), *column.shape), np.nan)
        table = from_columns(source, names, cells)
        return replace(table, lines=np.asarray(lines, np.int64), types={})


def salvaged(
    items: Sequence[Item], read: Callable[[Sequence[Item]], Result]
) -> Iterator[tuple[Sequence[Item], Result | AssayError]]:
    """`read` on all the items, or on halves of them until each fault is a single item's."""
    try:
        result: Result | AssayError = read(items)
    except AssayError as error:
        result = error
    if isinstance(result, AssayError) and len(items) > 1:
        yield from salvaged(items[: len(items) // 2], read)
        yield from salvaged(items[len(items) // 2 :], read)
    else:
        yield items, result
