"""Writing the rows that were not flagged, with all their columns."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from assay_core.base.disk import replacing
from assay_core.base.errors import InputError
from assay_core.base.spreadsheet import csv_text
from assay_core.data.conforming import locate
from assay_core.data.manifest import Manifest
from assay_core.data.numbers import read_numbers
from assay_core.data.table import Cells, Table, spell


def check_destination(out: Path, table: Table) -> None:
    if out.exists():
        raise InputError("file_exists", f"{out} exists already. Remove it, or choose another name.")
    if not out.absolute().parent.is_dir():
        raise InputError("file_error", f"The folder {out.parent} does not exist.")
    has_arrays = any(getattr(cells, "ndim", 1) > 1 for cells in table.columns.values())
    endings = (".npz",) if has_arrays else (".csv", ".parquet")
    if out.suffix.lower() not in endings:
        raise InputError(
            "unknown_file_type", f"Give --out a name that ends in {' or '.join(endings)}."
        )


def save_without(flagged: Sequence[int], table: Table, manifest: Manifest, out: Path) -> int:
    """Returns how many rows were written."""
    kept = np.delete(np.arange(len(table)), list(flagged))
    columns = table.take(kept).columns
    for source in locate(table, [c for c in manifest.columns if c.type == "number"]):
        # A decimal comma depends on the separator of the file that it came from.
        if table.separator not in (None, ",") and not isinstance(columns[source.name], np.ndarray):
            numbers, cells = read_numbers(table, source.name)[0][kept], columns[source.name]
            texts = [spell(n) or cell for n, cell in zip(numbers, cells.to_pylist(), strict=True)]
            columns[source.name] = pa.chunked_array([texts], pa.large_string())
    with replacing(out) as stream:
        if out.suffix.lower() == ".npz":
            arrays: dict[str, Any] = {name: _array(cells) for name, cells in columns.items()}
            np.savez_compressed(stream, **arrays)
        elif out.suffix.lower() == ".parquet":
            pyarrow.parquet.write_table(pa.table(columns), stream)
        else:
            rows = zip(*map(_spelt, columns.values()), strict=True)
            stream.write(csv_text(columns, rows).encode())
    return len(kept)


def _spelt(cells: Cells) -> list[str | None]:
    return list(map(spell, cells) if isinstance(cells, np.ndarray) else cells.to_pylist())


def _array(cells: Cells) -> Any:
    return cells if isinstance(cells, np.ndarray) else np.array([t or "" for t in _spelt(cells)])
