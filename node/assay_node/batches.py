"""One batch of a data set: from the owner's file to the provider's own copy, and back."""

from __future__ import annotations

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import ValidationError

from assay_core.data.conforming import bad_value, locate, values_of
from assay_core.data.drafting import draft
from assay_core.data.grids import DATE
from assay_core.data.manifest import Column, Manifest, Rows
from assay_core.data.names import label_key
from assay_core.data.table import Table
from assay_core.errors import InputError, StorageError, describe
from assay_core.frozen import Frozen

_LINES_SHOWN = 20
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[t ](.*))?")
_DAY_FIRST = re.compile(r"(\d\d?)\.(\d\d?)\.(\d{4})( .*)?")


class Finding(Frozen):
    problem: str
    count: int
    lines: tuple[int, ...]
    """The first few."""


class Report(Frozen):
    """For the owner alone. It is computed from the rows, so it must never leave the provider."""

    rows: int
    """How many were stored."""
    place: str = "line"
    """What the findings count: lines, rows or files."""
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    unchanged: bool = False
    """The rows were there already, and nothing was stored."""


def manifest_for(table: Table, declared: Manifest | None, name: str | None) -> Manifest:
    """The owner's manifest or else the draft, under `name` or else the file's."""
    if declared is None:
        return draft(table, name or Path(table.source).stem[:200])
    try:
        return Manifest.model_validate(dict(declared) | {"name": name or declared.name})
    except ValidationError as error:
        raise InputError("bad_manifest", f"{describe(error)}.") from None


def take_in(table: Table, manifest: Manifest) -> tuple[Rows, Report]:
    """The table's rows in the manifest's form. A bad value becomes a missing one."""
    findings, rows = [], {}

    def report(problem: str, lines: Any) -> None:
        if len(lines):
            shown = tuple(map(int, lines[:_LINES_SHOWN]))
            findings.append(Finding(problem=problem, count=len(lines), lines=shown))

    report("The cells do not line up with the header. The row was left out.", table.shifted)
    keep = np.ones(len(table), bool)
    sources = locate(table, manifest.columns)
    for column, source in zip(manifest.columns, sources, strict=True):
        if column.role == "private" and column.name != manifest.privacy_unit:
            continue
        values, bad = values_of(table, source, column)
        rows[column.name], empty = values, _absent(values) & ~bad
        if bad.any():
            if bad.sum() > max(1, (~empty).sum() / 2):
                raise bad_value(table, source.name, column, int(bad.argmax()))
            example = table.cell(source.name, int(bad.argmax()))
            problem = f"{column.name!r} has a bad value, such as {example}. It counts as missing."
            report(problem, table.lines[bad])
        if column.name == manifest.privacy_unit:
            keep = ~(empty | bad)
            report(
                f"The unit {column.name!r} is missing. The row was left out.", table.lines[~keep]
            )
            _check_dates(table, column, values)
        else:
            report(
                f"{column.name!r} is empty, so the row is unlabelled if that is the target.",
                table.lines[empty],
            )
        if column.categories and column.type == "category":
            known = {None, *column.categories}
            strange = np.array([label not in known for label in values], bool)
            report(f"{column.name!r} is none of its declared categories.", table.lines[strange])
    if not keep.any() or not rows:
        raise InputError("empty_file", f"{table.source} has no rows that can be used.")
    notes = list(table.notes)
    if others := set(table.names) - {source.name for source in sources}:
        notes.append(f"Not in the manifest, and left out: {', '.join(sorted(others))}.")
    kept = rows if keep.all() else {name: values[keep] for name, values in rows.items()}
    return kept, Report(
        rows=int(keep.sum()), place=table.place, findings=tuple(findings), notes=tuple(notes)
    )


def _absent(values: NDArray[Any]) -> NDArray[np.bool_]:
    if values.dtype == object:
        return ~values.astype(bool)
    absent: NDArray[np.bool_] = np.isnan(values).all(axis=tuple(range(1, values.ndim)))
    return absent


def _check_dates(table: Table, column: Column, values: NDArray[Any]) -> None:
    """A day that two files spell in two ways would count as two units."""
    for key in map(unit_key, set(values.tolist()) - {None}):
        if DATE.fullmatch(key) and not _YEAR_FIRST.fullmatch(key):
            raise InputError(
                "ambiguous_date",
                f"{table.source}: {column.name!r} is the unit of privacy, and {key!r} could be "
                "spelt in several ways. Write its dates as 2024-12-31.",
            )


def unit_key(value: object) -> str:
    """What the values of one unit of privacy have in common."""
    key = label_key(str(value))
    if found := _DAY_FIRST.fullmatch(key):
        key = f"{found[3]}-{found[2]}-{found[1]}{found[4] or ''}"
    if found := _YEAR_FIRST.fullmatch(key):
        clock = found[4] if (found[4] or "").strip("0:.z") else ""
        return f"{found[1]}-{found[2]:0>2}-{found[3]:0>2} {clock}".strip()
    return key


def pack(rows: Rows) -> bytes:
    """An Arrow file, from which single columns can be mapped."""
    arrays, shapes = {}, {}
    for name, values in rows.items():
        if values.ndim > 1:
            shapes[name] = values.shape[1:]
            flat = pa.array(values.astype(values.dtype.newbyteorder("="), copy=False).ravel())
            arrays[name] = pa.FixedSizeListArray.from_arrays(flat, math.prod(shapes[name]))
        else:
            arrays[name] = pa.array(values, pa.large_string() if values.dtype == object else None)
    table = pa.table(arrays, metadata={"shapes": json.dumps(shapes)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def unpack(path: Path) -> Table:
    try:
        stored = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    except (OSError, pa.ArrowException):
        raise StorageError(
            "damaged_store",
            f"The rows in {path.name} cannot be read. Restore the provider's folder, or withdraw "
            "the data set and add its files again.",
        ) from None
    shapes = json.loads(stored.schema.metadata[b"shapes"])
    columns = {}
    for name, cells in zip(stored.column_names, stored.columns, strict=True):
        if name in shapes:
            cells = cells.chunk(0).flatten().to_numpy().reshape(-1, *shapes[name])
        elif pa.types.is_floating(cells.type):
            cells = cells.to_numpy()
        columns[name] = cells
    return Table(path.name, columns, np.arange(stored.num_rows))
