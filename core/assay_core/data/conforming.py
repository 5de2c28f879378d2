"""From a table's cells to the rows that columns describe."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from assay_core.base.errors import InputError
from assay_core.data.arrow import distinct
from assay_core.data.manifest import Column, Rows
from assay_core.data.matching import UNCHANGED, Index, near, rescaling, unit_of
from assay_core.data.names import label_key, label_text, split_unit
from assay_core.data.numbers import NO_LABEL, parse, read_numbers
from assay_core.data.table import Cells, Table, spell
from assay_core.data.times import read_times

Mask = NDArray[np.bool_]
_SHEET_ERRORS = {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
_WANTED = {"category": "a label", "time": "a time that exists, such as 2024-12-31 08:15"}


def conform(table: Table, columns: Sequence[Column]) -> Rows:
    """Queries or validation rows under the columns' names. Any fault is an error."""
    sources = locate(table, columns)
    if table.shifted:
        raise InputError(
            "shifted_rows",
            f"{table.shifted_in or table.source}, {table.place} {table.shifted[0]}: the cells do "
            "not line up with the header. Give the row one cell for each column, and put "
            "quotation marks around values that hold the separator.",
        )
    rows = {}
    for column, source in zip(columns, sources, strict=True):
        rows[column.name], bad = values_of(table, source, column)
        if bad.any():
            raise bad_value(table, source.name, column, int(bad.argmax()))
    return rows


def bad_value(table: Table, name: str, column: Column, row: int) -> InputError:
    wanted = _WANTED.get(column.type, "a finite number")
    return InputError(
        "bad_value",
        f"{table.where(row)}: {table.cell(name, row)} in the column {name!r} is not {wanted}. "
        "Correct it, or leave the cell empty.",
    )


def locate(table: Table, columns: Sequence[Column]) -> list[Column]:
    """The table's own name and unit for each column. A bare name has the column's unit."""
    index = Index(Column(name=name, type="number") for name in table.names)
    sources = []
    for column in columns:
        found = index.find(column.name, column.aliases)
        if found is None:
            raise InputError(
                "missing_column",
                f"{table.source} has no column {column.name!r}. Add it, or rename the column "
                f"that holds it. {near(column.name, table.names)}",
            )
        # A manifest may correct the unit that its own header states.
        stated = None if found.name == column.name else split_unit(found.name)[1]
        unit = stated or unit_of(column)
        sources.append(column.model_copy(update={"name": found.name, "unit": unit}))
    return sources


def values_of(table: Table, source: Column, wanted: Column) -> tuple[NDArray[Any], Mask]:
    """The column `source` in the form of `wanted`, and the cells that were bad and are missing."""
    cells = table.columns[source.name]
    shape = cells.shape[1:] if isinstance(cells, np.ndarray) else ()
    if not len(table) and wanted.shape:
        return np.zeros((0, *wanted.shape)), np.zeros(0, bool)
    if shape != wanted.shape:
        ours, theirs = ([size for size in each if size != 1] for each in (shape, wanted.shape))
        if shape != (math.prod(wanted.shape),) and ours != theirs:
            raise InputError(
                "other_shape",
                f"{table.source}: each row of {source.name!r} must have the shape "
                f"{wanted.shape}, and has {shape}.",
            )
        cells = cells.reshape(len(cells), *wanted.shape) if shape else cells
    if wanted.type == "text":
        return _texts(cells, source), np.zeros(len(table), bool)
    if wanted.type == "category":
        if source.type == "number" and rescaling(source, wanted) != UNCHANGED:
            cells = _rescale(read_numbers(table, source.name)[0], source, wanted).round(9)
        labels, codes, bad = coded_labels(cells, source, wanted)
        return labels[codes], bad[codes]
    if wanted.type == "array":
        return _arrays(cells, source, wanted)
    if source.type == "time":
        return read_times(_unmarked(table, source), source)
    values, bad = read_numbers(table, source.name)
    if source.missing:
        marked = _marked(cells, values, source.missing)
        values[marked], bad[marked] = np.nan, False
    return _rescale(values, source, wanted), bad


def spellings(cells: Cells) -> tuple[list[str], NDArray[np.intp]]:
    """Any flat column's different values as text, and each row's index, or -1 if it is empty."""
    if not isinstance(cells, np.ndarray):
        return distinct(cells)
    values, codes = np.unique(cells, return_inverse=True)
    return [spell(value + 0) or "" for value in values], codes


def _marked(cells: Cells, values: NDArray[np.float64], markers: Sequence[str]) -> Mask:
    marked = np.isin(values, [value for value in map(parse, markers) if value is not None])
    if not isinstance(cells, np.ndarray) and np.isnan(values).any():
        texts, codes = distinct(cells)
        keys = set(map(label_key, markers))
        marked |= np.array([label_key(text) in keys for text in texts] + [False])[codes]
    return marked


def _unmarked(table: Table, source: Column) -> Table:
    """The table with empty cells in place of the column's marks for a missing value."""
    if not source.missing:
        return table
    cells = table.columns[source.name]
    if isinstance(cells, np.ndarray):
        cells = np.where(_marked(cells, cells, source.missing), np.nan, cells)
    else:
        cells = pc.if_else(pc.is_in(cells, pa.array(source.missing, cells.type)), None, cells)
    return replace(table, columns=table.columns | {source.name: cells})


def _rescale(values: NDArray[Any], source: Column, wanted: Column) -> NDArray[Any]:
    scale, offset = rescaling(source, wanted)
    if (scale, offset) == UNCHANGED:
        return values
    with np.errstate(all="ignore"):
        values = values * scale + offset
    return np.where(np.isinf(values), np.nan, values)


def _arrays(cells: NDArray[Any], source: Column, wanted: Column) -> tuple[NDArray[Any], Mask]:
    infinite = np.isinf(cells)
    markers = [value for value in map(parse, source.missing) if value is not None]
    missing = infinite | np.isin(cells, markers) if markers else infinite
    if missing.any():
        cells = np.where(missing, np.nan, cells)
    return _rescale(cells, source, wanted), infinite.any(axis=tuple(range(1, cells.ndim)))


def coded_labels(
    cells: Cells, source: Column, wanted: Column
) -> tuple[NDArray[Any], NDArray[np.intp], Mask]:
    """The label of each different cell, each row's index among them, and which of them are bad.

    A row's label depends on its own cell alone, so that no row can change another's.
    """
    texts, codes = spellings(cells)
    declared = {label_key(label): label for label in (*source.categories, *wanted.categories)}
    missing = (NO_LABEL - declared.keys()) | set(map(label_key, source.missing))
    labels, bad = np.full(len(texts) + 1, None), np.zeros(len(texts) + 1, bool)
    for at, text in enumerate(texts):
        if (key := label_key(text)) not in missing:
            label = declared.get(key) or label_text(text)
            bad[at] = key in _SHEET_ERRORS or len(label) > 200
            labels[at] = None if bad[at] else label
    return labels, codes, bad


def _texts(cells: Cells, source: Column) -> NDArray[Any]:
    texts = map(spell, cells) if isinstance(cells, np.ndarray) else cells.to_pylist()
    kept = [(text or "").strip().replace("\r\n", "\n") or None for text in texts]
    if markers := set(map(label_key, source.missing)):
        kept = [None if text and label_key(text[:200]) in markers else text for text in kept]
    return np.array(kept, object)
