"""Finding inputs that are missing, unknown, or far from those that a model was trained on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.data.conforming import Mask
from assay_core.data.manifest import Column, Rows
from assay_core.data.table import Table
from assay_core.data.warnings import RowWarning, warning, warning_on
from assay_core.features.arrays import channels_first
from assay_core.features.encoding import LIMIT, Encoding
from assay_core.features.scaling import Scale
from assay_core.features.target import positions

_FAULT_CODES = (-999.0, -999.9, -999.25, -9999.0, -99999.0)
"""What loggers write when a sensor gives no value."""
_FAULT_CODE_SPREADS = 2.0
"""Nearer to the centre than this, such a value is taken for a measurement."""
_ORDER = ("no_features", "empty_column", "far_out", "unknown_category", "missing_input")

Doubts = Iterator[tuple[str, Mask, str]]
"""Each is a warning's code, the rows that it concerns, and its sentence."""


def screen(encoding: Encoding, table: Table, rows: Rows) -> tuple[Mask, list[RowWarning]]:
    """Which rows hold at least one feature, and the warnings about those, the gravest first."""
    answered, doubts = np.zeros(len(table), bool), []
    for column in encoding.features:
        absent, found = _inspect(encoding, column, rows[column.name])
        answered |= ~absent
        doubts += [(column.name, *doubt) for doubt in found if doubt[1].any()]
    warnings = []
    for name, code, concerned, detail in doubts:
        if len(lines := table.lines[concerned & answered]):
            warnings.append(warning_on(lines, table.place, code, detail, name))
        elif code == "empty_column":
            warnings.append(warning(code, detail, name))
    if len(lines := np.sort(np.r_[table.lines[~answered], table.blank].astype(np.int64))):
        detail = "no feature has a value, so there is no prediction."
        warnings.append(warning_on(lines, table.place, "no_features", detail))
    return answered, sorted(warnings, key=lambda each: _ORDER.index(each["code"]))


def _inspect(encoding: Encoding, column: Column, values: NDArray[Any]) -> tuple[Mask, Doubts]:
    """Which rows have no value in this column, and the doubts about it."""
    name, nothing = column.name, np.zeros(len(values), bool)
    absent = missing = far = unknown = nothing
    if column.type == "number":
        absent = missing = np.isnan(values)
        far = _far_out(values, encoding.scales[name][0], column.range)
    elif column.type == "time":
        absent = missing = np.isnan(values)
    elif column.type == "array":
        absent, missing, far = _inspect_array(values, column, encoding.scales[name])
    elif column.type == "text":
        absent = missing = ~values.astype(bool)
    # Most files hold only known categories, which the distinct values show quickly.
    elif (positions(np.array([*set(values.tolist())]), encoding.categories[name]) < 0).any():
        found = positions(values, encoding.categories[name])
        absent = missing = found == -1
        unknown = found == -2

    def doubts() -> Doubts:
        if absent.all():
            yield "empty_column", absent, f"{name!r} is empty in every row, so it played no part."
            return
        stand_in = " A typical value was used." * (column.type in ("number", "array"))
        yield "missing_input", missing, f"{name!r} is missing.{stand_in}"
        yield "unknown_category", unknown, f"the model does not know this category of {name!r}."
        yield (
            "far_out",
            far,
            f"{name!r} is far from its usual values, so the prediction may be wrong. "
            "If the value stands for a missing one, empty the cell.",
        )

    return absent, doubts()


def _far_out(values: NDArray[Any], scale: Scale, declared: tuple[float, float] | None) -> Mask:
    """Beyond the declared range, or beyond the limit at which the model stops following a value."""
    low, high = scale.centre - LIMIT * scale.spread, scale.centre + LIMIT * scale.spread
    if declared:
        low, high = max(low, declared[0]), min(high, declared[1])
    far: Mask = (values < low) | (values > high)
    for code in _FAULT_CODES:
        if low <= code < scale.centre - _FAULT_CODE_SPREADS * scale.spread:
            far |= values == code
    return far


def _inspect_array(
    values: NDArray[Any], column: Column, scales: tuple[Scale, ...]
) -> tuple[Mask, Mask, Mask]:
    """The rows with no value, with some missing, and with a channel whose mean is far out."""
    planes = channels_first(values, column.shape)
    with np.errstate(all="ignore"):
        means = planes.mean(axis=tuple(range(2, planes.ndim)), dtype=np.float64)
    missing = np.isnan(means).any(axis=1)
    absent = missing.copy()
    absent[missing] = np.isnan(values[missing]).all(axis=tuple(range(1, values.ndim)))
    far = [_far_out(means[:, at], scale, column.range) for at, scale in enumerate(scales)]
    return absent, missing, np.any(far, axis=0)
