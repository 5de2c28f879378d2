"""A time as an input: where it lies in the day, the week and the year.

These inputs have known ranges, so nothing is spent on their scales. The date itself is never an
input. Nor is a cycle that the rows pass through only once: it would tell the model which stretch of
the training period a row is from, and the model would fail on any later row.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from assay_core.base.exact import Floats, length
from assay_core.data.manifest import Column
from assay_core.data.zones import DAY, on_clock
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking
from assay_core.privacy.steps import Examples, Outer

Cycle = Literal["day", "week", "year"]

NO_CYCLE = "Its times do not run through the hours, the weekdays or the seasons more than once."
WIDTHS: dict[Cycle, int] = {"day": 4, "week": 3, "year": 2}
_PERIODS: dict[Cycle, float] = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
_SINCE_MONDAY = 3 * DAY + 0.25
"""1970 began on a Thursday. The quarter second keeps midnight clear of rounding."""
_MEASURES = 1 + 4 * len(_PERIODS)
_SPREAD_OUT = 0.35
"""Times that cover a period evenly have a mean direction of length 0, and half of it give 0.64."""
_CONSTANT = 0.95


def calendar_inputs(clock: Any, cycles: Sequence[Cycle]) -> list[Any]:
    """One float32 array of (rows, 1) for each input. ONNX's graph runs this code too."""
    inputs = []
    for cycle in cycles:
        turns = (clock[:, None] + _SINCE_MONDAY) / _PERIODS[cycle]
        part = turns - np.floor(turns)
        angle = (part * (2 * math.pi)).astype(np.float32)
        for harmonic in (1, 2) if cycle == "day" else (1,):
            inputs += [np.cos(angle * harmonic - at) * math.sqrt(2) for at in (0, math.pi / 2)]
        if cycle == "week":
            inputs.append(((part >= 5 / 7).astype(np.float32) - 2 / 7) * (7 / math.sqrt(10)))
    return inputs


def find_cycles(
    features: Sequence[Column], allocator: BudgetAllocator
) -> Asking[dict[str, tuple[Cycle, ...]]]:
    """The cycles that each time column runs through repeatedly, from one small release."""
    if not (columns := [column for column in features if column.type == "time"]):
        return {}

    def measure(examples: Examples) -> list[Outer]:
        clocks = (on_clock(examples.rows[column.name], column.timezone) for column in columns)
        return [Outer(right=np.hstack([*map(_directions, clocks)]))]

    size, clip = _MEASURES * len(columns), math.sqrt((1 + 2 * len(_PERIODS)) * len(columns))
    pooled = yield allocator.sum("calendar", measure, size, clip, error=0.06, most=0.05)
    totals = pooled.total.reshape(len(columns), _MEASURES)
    found = {c.name: repeated(t, pooled.sigma) for c, t in zip(columns, totals, strict=True)}
    return {name: cycles for name, cycles in found.items() if cycles}


def _directions(clock: Floats) -> Floats:
    """A 1 for each time, and its direction on a circle of each period and of twice that."""
    periods = np.outer(list(_PERIODS.values()), [1, 2]).ravel()
    angles = 2 * math.pi * (clock[:, None] / periods % 1)
    points = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(clock), _MEASURES - 1)
    return np.hstack([np.isfinite(clock)[:, None], np.nan_to_num(points)])


def cycles_in(times: Floats, zone: str | None) -> tuple[Cycle, ...]:
    """The same choice, for rows that need no noise."""
    return repeated(_directions(on_clock(times, zone)).sum(axis=0), 0.0)


def repeated(total: Floats, sigma: float) -> tuple[Cycle, ...]:
    """Times that are spread over a circle of two periods have been through the cycle repeatedly."""
    if (count := float(total[0])) <= 3 * sigma:
        return ()
    cycles: list[Cycle] = []
    for cycle, sums in zip(_PERIODS, total[1:].reshape(-1, 2, 2), strict=True):
        once, twice = (length(each) / count for each in sums)
        if cycle == "year":  # A season that training never saw would get an arbitrary answer.
            usable = max(once, twice) < _SPREAD_OUT - sigma / count
        else:
            usable = once < _CONSTANT and twice < _SPREAD_OUT + min(sigma / count, 0.15)
        if usable:
            cycles.append(cycle)
    return tuple(cycles)
