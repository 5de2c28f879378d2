"""Which column of a table names the machine or the run, and which one orders its rows."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from assay_core.base.errors import InputError
from assay_core.data.conforming import spellings, values_of
from assay_core.data.manifest import Column
from assay_core.data.names import role_by_name, split_unit, words
from assay_core.data.table import Table

_MACHINE_WORDS = """
    machine engine unit run asset device pump turbine motor equipment series vehicle battery cell
    bearing compressor meter sensor station tool robot inverter trial experiment batch serial
    maschine anlage lauf 设备
"""
_MACHINES = frozenset(_MACHINE_WORDS.split())
_NUMBERING = frozenset({"id", "no", "nr", "number", "num", "name", "code", "编号"})
_COUNTERS = frozenset({"cycle", "cycles", "step", "timestep", "time", "t", "tick", "zyklus"})
_MOST_ROWS = 200_000


def series_and_order(table: Table, columns: Sequence[Column]) -> tuple[str | None, str | None]:
    """A column is the series if it is named like a machine, and tells apart rows of one time."""
    table = table.take(np.arange(min(len(table), _MOST_ROWS)))
    machines = [c.name for c in columns if _names_machine(c)]
    orders = sorted(filter(_may_order, columns), key=_rank)
    for order in orders:
        with suppress(InputError):
            kind = order if order.type == "time" else Column(name=order.name, type="number")
            times = values_of(table, kind, kind)[0]
            for name in [table.runs] if table.runs else [*machines, None]:
                codes = spellings(table.columns[name])[1] if name else np.zeros(len(table), int)
                if _orders(times, codes, order.role == "time") and (
                    name is None or name == table.runs or _are_series(times, codes)
                ):
                    return name, order.name
    return table.runs, None


def _rank(column: Column) -> tuple[bool, bool, int]:
    """`timestamp` comes before `service date`, and that before `serviced`, wherever they stand."""
    return column.type != "time", role_by_name(column.name) != "time", len(words(column.name))


def _names_machine(column: Column) -> bool:
    parts = [word for word in words(column.name) if word not in _NUMBERING]
    if column.role not in ("feature", "id") or column.type not in ("number", "category"):
        return False
    named = parts[-1] in _MACHINES if parts else column.role == "id"
    return named and not split_unit(column.name)[1]


def _may_order(column: Column) -> bool:
    if column.role == "time":
        return column.type in ("time", "number")
    parts = [word for word in words(column.name) if word not in _NUMBERING | {"in", "s"}]
    counts = column.type == "number" or column.role == "id"
    return counts and bool(parts) and _COUNTERS.issuperset(parts)


def _orders(times: NDArray[np.float64], codes: NDArray[np.intp], is_time: bool) -> bool:
    """Whether the times differ within each series, and a mere count also rises in even steps."""
    known = ~np.isnan(times)
    rows = np.lexsort((times[known], codes[known]))
    steps = np.diff(times[known][rows])[np.diff(codes[known][rows]) == 0]
    if len(steps) < max(known.sum() / 2, 1):
        return False
    even = np.isclose(steps, usual := np.median(steps), rtol=0.01)
    return bool(usual > 0 and (is_time or even.mean() > 0.8))


def _are_series(times: NDArray[np.float64], codes: NDArray[np.intp]) -> bool:
    """Whether the machines run side by side or in turn, and are not a label of single events."""
    in_time = codes[np.argsort(times, kind="stable")]
    shared_times = len(np.unique(times)) < 0.9 * len(times)
    if shared_times or np.mean(np.diff(in_time) != 0) < 0.2:
        return True
    # Each machine may have its own clock, a little off the others'.
    steps = np.diff(times[rows := np.lexsort((times, codes))])[np.diff(codes[rows]) == 0]
    return bool(np.isclose(steps, np.median(steps), rtol=0.2).mean() > 0.8)
