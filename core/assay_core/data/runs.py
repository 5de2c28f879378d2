"""Files that each hold one run of a machine, as one table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from assay_core.base.errors import InputError
from assay_core.data.manifest import Column
from assay_core.data.matching import find
from assay_core.data.names import name_key
from assay_core.data.numbers import read_numbers
from assay_core.data.table import Cells, Table, check_width
from assay_core.data.warnings import listed

RUN = "run"
"""The column that names each row's file, unless the files have one of that name."""


def joined_runs(source: str, runs: Mapping[str, Table]) -> Table:
    """Columns match by name. A row keeps the line that it has in its own file."""
    tables = list(runs.values())
    keyed = [{name_key(name): name for name in table.names} for table in tables]
    held = Counter(key for names in keyed for key in names)
    usual = {key for key, count in held.items() if 2 * count >= len(tables)}
    for table, names in zip(tables, keyed, strict=True):
        if 2 * len(usual & names.keys()) <= len(usual) or len(names) < len(table.names):
            raise InputError(
                "unlike_runs",
                f"{table.source} has other columns than the rest of the folder {source}: "
                f"{listed(table.names)}. Give all runs the same header, or move this file away.",
            )
    check_width(source, len(held) + 1)
    spelt = {key: name for names in keyed[::-1] for key, name in names.items()}
    run = RUN if RUN not in held else "run file"
    columns = {run: _repeated(list(runs), [len(table) for table in tables])}
    for key in held:
        columns[spelt[key]] = _stacked(tables, [names.get(key) for names in keyed])
    notes = [f"{table.source}: {note}" for table in tables for note in table.notes]
    if partial := [spelt[key] for key in held if held[key] < len(tables)]:
        notes.append(f"Some runs lack {listed(partial)}. Those cells count as missing.")
    return replace(
        tables[0],
        source=source,
        columns=columns,
        lines=np.concatenate([table.lines for table in tables]),
        shifted=tuple(line for table in tables for line in table.shifted),
        shifted_in=next((table.source for table in tables if table.shifted), None),
        blank=(),
        notes=tuple(notes),
        runs=run,
        memo={},
    )


def with_series(table: Table, name: str) -> Table:
    """The table with a column `name` that tells its series apart, if its files can give one.

    A folder's runs are its series. A single file is one run, where the series are runs.
    """
    if find((Column(name=each, type="number") for each in table.names), name):
        return table
    if table.runs:
        columns = {name if each == table.runs else each: c for each, c in table.columns.items()}
    elif name == RUN:
        columns = {name: _repeated([Path(table.source).stem], [len(table)]), **table.columns}
    else:
        return table
    return replace(table, columns=columns, runs=table.runs and name)


def _repeated(names: Sequence[str], counts: Sequence[int]) -> Cells:
    return pa.chunked_array(map(pa.repeat, pa.array(names, pa.large_string()), counts))


def _stacked(tables: Sequence[Table], names: Sequence[str | None]) -> Cells:
    """One column of all the runs. `names` holds None for a run that lacks it."""
    parts = [table.columns[n] if n else None for table, n in zip(tables, names, strict=True)]
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if arrays or len({table.separator for table in tables}) > 1:
        # Files of several kinds can differ in their decimal marks, so each is read by itself.
        shape = arrays[0].shape[1:] if arrays else ()
        numbers: list[Cells] = [
            _as_numbers(table, name, shape) for table, name in zip(tables, names, strict=True)
        ]
        if all(part is not None for part in numbers):
            return np.concatenate(numbers)
    chunks = []
    for table, part in zip(tables, parts, strict=True):
        if part is None or isinstance(part, np.ndarray):
            flat = pa.nulls(len(table)) if part is None else pa.array(part, from_pandas=True)
            part = pa.chunked_array([flat])
        chunks += part.cast(pa.large_string()).chunks
    return pa.chunked_array(chunks, pa.large_string())


def _as_numbers(table: Table, name: str | None, shape: tuple[int, ...]) -> Cells | None:
    if name is None:
        return np.full((len(table), *shape), np.nan)
    cells = table.columns[name]
    if getattr(cells, "shape", (0,))[1:] != shape:
        raise InputError(
            "other_shape", f"{table.source}: {name!r} has another shape than in the other runs."
        )
    if isinstance(cells, np.ndarray):
        return cells
    values, bad = read_numbers(table, name)
    return None if 2 * bad.sum() > len(bad) else np.where(bad, np.inf, values)
