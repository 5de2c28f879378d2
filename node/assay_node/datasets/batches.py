"""One batch of a data set: from the owner's file to the provider's own copy, and back."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from assay_core.base.disk import replacing
from assay_core.base.errors import InputError, StorageError
from assay_core.base.frozen import Frozen
from assay_core.data.arrow import as_mask
from assay_core.data.conforming import Mask, bad_value, coded_labels, locate, spellings, values_of
from assay_core.data.drafting import draft
from assay_core.data.manifest import Column, Manifest, checked_manifest
from assay_core.data.names import label_key
from assay_core.data.numbers import sample
from assay_core.data.remaining_life import with_remaining_life
from assay_core.data.runs import with_series
from assay_core.data.table import Cells, Table
from assay_core.data.times import as_text, is_stamp
from assay_core.data.warnings import listed, located

_LINES_SHOWN = 20
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[t ](.*))?")
_DAY_FIRST = re.compile(r"(\d\d?)\.(\d\d?)\.(\d{4})( .*)?")


class Finding(Frozen):
    """One kind of problem in an owner's file."""

    problem: str
    count: int
    lines: tuple[int, ...]
    """The first few."""
    empty_in: str | None = None
    """The column, if the finding is only that cells are empty."""


class Report(Frozen):
    """What was found in a file. It has no noise, so it must never leave the provider."""

    rows: int
    """How many were stored."""
    place: str = "line"
    """What the findings count: lines, rows or files."""
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    unchanged: bool = False
    """The rows were there already, and nothing was stored."""

    def sentences(self) -> list[str]:
        """For people: each fault, the notes, and then all empty cells in one sentence."""
        faults = [finding for finding in self.findings if not finding.empty_in]
        empty = [finding for finding in self.findings if finding.empty_in]
        if len(empty) == 1:
            faults, empty = faults + empty, []
        said = [located(self.place, f.lines, f.count) + f": {f.problem}" for f in faults]
        said += self.notes
        if empty:
            names = listed([str(f.empty_in) for f in sorted(empty, key=lambda f: -f.count)])
            said.append(
                f"{sum(f.count for f in empty):,} cells are empty, in {names}. They count as "
                "missing. `assay node inspect --json` gives their lines."
            )
        return said


def default_name(table: Table) -> str:
    return (table.source if table.runs else Path(table.source).stem)[:200]


def manifest_for(table: Table, declared: Manifest | None, name: str | None) -> Manifest:
    """The owner's manifest or else the draft, under `name` or else the file's."""
    if declared is None:
        return draft(table, name or default_name(table))
    return checked_manifest(table.source, dict(declared) | {"name": name or declared.name})


def ingest(table: Table, manifest: Manifest) -> tuple[Table, Report]:
    """The table in the manifest's names, types and units. A bad value becomes a missing one."""
    findings, columns = [], {}
    table = with_series(table, manifest.series) if manifest.series else table
    table = with_remaining_life(table, manifest)

    def report(problem: str, lines: Any, empty_in: str | None = None) -> None:
        if len(lines):
            shown = tuple(map(int, lines[:_LINES_SHOWN]))
            findings.append(
                Finding(problem=problem, count=len(lines), lines=shown, empty_in=empty_in)
            )

    report("The cells do not line up with the header. The row was left out.", table.shifted)
    keep = np.ones(len(table), bool)
    sources = locate(table, manifest.columns)
    stored = [
        (source, column, is_unit)
        for source, column in zip(sources, manifest.columns, strict=True)
        if (is_unit := column.name == manifest.privacy_unit) or column.role != "private"
    ]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        typed = list(pool.map(lambda each: _typed(table, *each), stored))
    for (source, column, is_unit), (cells, absent, bad) in zip(stored, typed, strict=True):
        name = column.name
        columns[name] = cells
        if bad.any():
            if bad.sum() > max(1, (~absent).sum()):
                raise bad_value(table, source.name, column, int(bad.argmax()))
            example = table.cell(source.name, int(bad.argmax()))
            example += (
                f" in the run {table.cell(table.runs, int(bad.argmax()))}" if table.runs else ""
            )
            report(
                f"{name!r} has a bad value, such as {example}. It counts as missing.",
                table.lines[bad],
            )
        if is_unit:
            keep = ~absent
            report(f"The unit {name!r} is missing. The row was left out.", table.lines[absent])
        else:
            problem = f"{name!r} is empty, so the row is unlabelled if that is the target."
            report(problem, table.lines[absent & ~bad], name)
        if column.categories and column.type == "category":
            labels, codes = spellings(columns[name])
            undeclared = np.array([label not in column.categories for label in labels] + [False])
            lines = table.lines[undeclared[codes] & ~absent]
            report(f"{name!r} is none of its declared categories.", lines)
    if not keep.any() or not columns:
        raise InputError("empty_file", f"{table.source} has no rows that can be used.")
    notes = list(table.notes)
    if others := set(table.names) - {source.name for source in sources}:
        notes.append(f"Not in the manifest, and left out: {', '.join(sorted(others))}.")
    batch = Table(table.source, columns, table.lines)
    batch = batch if keep.all() else batch.take(np.flatnonzero(keep))
    return batch, Report(
        rows=len(batch), place=table.place, findings=tuple(findings), notes=tuple(notes)
    )


def _typed(table: Table, source: Column, column: Column, is_unit: bool) -> tuple[Cells, Mask, Mask]:
    """The cells to store, which have no value, and which of those had a bad one.

    Labels and texts stay in Arrow: a Python object for each would double the time and the memory.
    """
    cells = table.columns[source.name]
    if is_unit and column.type == "category" and _holds_dates(cells):
        # A day that two files spell in two ways would count as two units.
        timed = source.model_copy(update={"type": "time"})
        cells = pa.chunked_array(
            [pa.array(as_text(values_of(table, timed, timed)[0]), pa.string())]
        )
    flat = not isinstance(cells, np.ndarray) or cells.ndim == 1
    # Texts, ids and times are mostly distinct, so they are tidied only when a job asks for them.
    distinct = column.type == "category" and column.role in ("id", "time") and not is_unit
    if (column.type == "text" or distinct) and flat and not column.missing:
        if isinstance(cells, np.ndarray):
            cells = pa.chunked_array([pa.array(cells, from_pandas=True).cast(pa.large_string())])
        filled = as_mask(pc.binary_length(cells).cast(pa.bool_()))
        return cells, ~filled | as_mask(pc.utf8_is_space(cells)), np.zeros(len(cells), bool)
    if column.type == "category" and flat:
        labels, codes, bad = coded_labels(cells, source, column)
        absent = ~labels.astype(bool)[codes]
        indices = pa.array(np.maximum(codes, 0).astype(np.int32), mask=absent)
        spelt = pa.array([label or "" for label in labels], pa.string())
        coded = pa.chunked_array([pa.DictionaryArray.from_arrays(indices, spelt)])
        return coded, absent, bad[codes]
    values, bad = values_of(table, source, column)
    if column.type == "text":
        return pa.chunked_array([pa.array(values, pa.large_string())]), ~values.astype(bool), bad
    absent = np.isnan(values)
    return values, absent if flat else absent.all(axis=tuple(range(1, values.ndim))), bad


def _holds_dates(cells: Cells) -> bool:
    some = [] if isinstance(cells, np.ndarray) else sample(cells, 100)
    return sum(map(is_stamp, some)) > 0.9 * len(some)


def unit_key(value: object) -> str:
    """What the values of one unit of privacy have in common."""
    key = label_key(str(value))
    if found := _DAY_FIRST.fullmatch(key):
        key = f"{found[3]}-{found[2]}-{found[1]}{found[4] or ''}"
    if found := _YEAR_FIRST.fullmatch(key):
        clock = found[4] if (found[4] or "").strip("0:.z") else ""
        clock = re.sub(r"^(\d\d?)(:\d\d)(:00)?$", lambda at: f"{at[1]:0>2}{at[2]}", clock)
        return f"{found[1]}-{found[2]:0>2}-{found[3]:0>2} {clock}".strip()
    return key


def joined(tables: Sequence[Table]) -> Table:
    """The rows of several tables that `ingest` made with one manifest."""
    tables = [table for table in tables if len(table)]
    columns = {}
    for name, first in tables[0].columns.items():
        parts = [table.columns[name] for table in tables]
        if isinstance(first, np.ndarray):
            columns[name] = np.concatenate(parts)
        else:
            chunks = [chunk for part in parts for chunk in part.cast(pa.large_string()).chunks]
            texts = pa.chunked_array(chunks).combine_chunks()
            coded = pa.types.is_dictionary(first.type)
            columns[name] = pa.chunked_array([texts.dictionary_encode() if coded else texts])
    return Table(tables[0].source, columns, np.arange(sum(map(len, tables))))


def write_columns(path: Path, columns: Mapping[str, Cells]) -> None:
    """An Arrow file, safely on disk. It counts only once the catalogue names it."""
    arrays, shapes = {}, {}
    for name, cells in columns.items():
        if isinstance(cells, np.ndarray) and cells.ndim > 1:
            shapes[name] = cells.shape[1:]
            flat = pa.array(cells.astype(cells.dtype.newbyteorder("="), copy=False).ravel())
            cells = pa.FixedSizeListArray.from_arrays(flat, math.prod(shapes[name]))
        arrays[name] = cells
    table = pa.table(arrays, metadata={"shapes": json.dumps(shapes)})
    with replacing(path) as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def read_columns(path: Path, names: Collection[str] | None = None) -> Table:
    """The file is mapped, so columns that are not named cost nothing."""
    try:
        stored = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    except (OSError, pa.ArrowException):
        raise damaged(path) from None
    shapes = json.loads(stored.schema.metadata[b"shapes"])
    columns = {}
    for name in stored.column_names if names is None else names:
        cells = stored[name]
        if name in shapes:
            flat = pa.chunked_array([chunk.flatten() for chunk in cells.chunks])
            cells = _as_numpy(flat).reshape(-1, *shapes[name])
        elif pa.types.is_primitive(cells.type):
            cells = _as_numpy(cells)
        columns[name] = cells
    return Table(path.name, columns, np.arange(stored.num_rows))


def _as_numpy(cells: Any) -> NDArray[Any]:
    if not len(cells):
        return np.zeros(0)
    parts = [np.from_dlpack(chunk) for chunk in cells.chunks]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def damaged(path: Path) -> StorageError:
    return StorageError(
        "store_damaged", f"{path} is missing or damaged. Restore the folder from a backup."
    )
