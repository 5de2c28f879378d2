"""Which columns a screening reads, and their values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from assay_core.base.errors import InputError
from assay_core.data.conforming import locate, values_of
from assay_core.data.manifest import Column, Manifest, Rows
from assay_core.data.matching import Index, near
from assay_core.data.names import fold
from assay_core.data.table import Table


def target_and_inputs(manifest: Manifest, name: str | None) -> tuple[Column, list[Column]]:
    target = _evident(manifest) if name is None else Index(manifest.columns).find(name)
    if target is None:
        hint = near(name or "", [column.name for column in manifest.columns])
        if name is None:
            raise InputError("unknown_target", f"Name the column to check with --target. {hint}")
        raise InputError("unknown_target", f"There is no column {name!r}. {hint}")
    if target.type not in ("number", "category"):
        raise InputError(
            "bad_target",
            f"{target.name!r} has the type {target.type}. Choose a number or a category, or "
            "correct the type in a manifest and pass it with --manifest.",
        )
    # A column that restates the target would agree with it, right or wrong.
    same = {fold(name) for name in (target.name, target.restates) if name}
    inputs = [
        c
        for c in manifest.columns
        if c.role == "feature"
        and c.type != "time"
        and not same & {fold(c.name), fold(c.restates or "")}
    ]
    if not inputs:
        raise InputError(
            "no_features",
            f"No other column has the role `feature`, so nothing can contradict {target.name!r}. "
            "Correct the roles in a manifest and pass it with --manifest.",
        )
    return target, inputs


def _evident(manifest: Manifest) -> Column | None:
    """The only outcome, or else the only number or category beside texts and arrays."""
    used = [c for c in manifest.columns if c.role in ("feature", "outcome") and not c.restates]
    flat = [c for c in used if c.type in ("number", "category")]
    found = [c for c in flat if c.role == "outcome"] or flat
    return found[0] if len(found) == 1 else None


def labelled_rows(
    table: Table, target: Column, inputs: Sequence[Column]
) -> tuple[Rows, NDArray[np.intp]]:
    """The rows that have a target, and their indices. A bad value is read as a missing one."""
    columns = [target, *inputs]
    pairs = zip(locate(table, columns), columns, strict=True)
    rows = {column.name: values_of(table, source, column)[0] for source, column in pairs}
    values = rows[target.name]
    present = np.flatnonzero(values.astype(bool) if values.dtype == object else ~np.isnan(values))
    return {name: cells[present] for name, cells in rows.items()}, present


def also_in(rows: Rows, others: Rows) -> NDArray[np.bool_]:
    """Which of the rows equal one of the others in every column."""
    known = set(_hashes(others))
    return np.array([each in known for each in _hashes(rows)], bool)


def _hashes(rows: Rows) -> list[int]:
    columns = [
        cells if cells.dtype == object else (cell.astype(float).tobytes() for cell in cells)
        for cells in rows.values()
    ]
    return [hash(row) for row in zip(*columns, strict=True)]
