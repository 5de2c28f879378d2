"""A validation file as a request carries it: only the task's own columns leave the machine."""

from __future__ import annotations

from typing import Any

import numpy as np

from assay_core.base.errors import LimitError
from assay_core.data.conforming import conform
from assay_core.data.reading import read_table
from assay_core.protocol.requests import Preview
from assay_core.workflows.training.ask import Records
from assay_core.workflows.validation import MAX_VALIDATION_ROWS


def validation_records(preview: Preview, source: Any) -> Records:
    table = read_table(source)
    if len(table) > MAX_VALIDATION_ROWS:
        raise LimitError(
            "too_many_rows",
            f"{table.source} has {len(table):,} rows; validation takes {MAX_VALIDATION_ROWS:,}.",
        )
    columns = {
        name: (np.where(np.isnan(values), None, values) if values.dtype.kind == "f" else values)  # type: ignore[call-overload]
        for name, values in conform(table, preview.columns).items()
    }
    cells = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in cells]
