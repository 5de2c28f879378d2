"""The time that is left until a machine fails, from series that each ran until it did."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from assay_core.base.errors import InputError
from assay_core.data.conforming import locate, spellings, values_of
from assay_core.data.manifest import Column, Manifest
from assay_core.data.matching import find, unit_of
from assay_core.data.series import Series, Timeline
from assay_core.data.table import Table


def with_remaining_life(table: Table, manifest: Manifest) -> Table:
    """The table with the manifest's column `remaining_life`, unless it has that already.

    It is in the column's own unit, or else in that of the time. A declared range caps it.
    """
    columns = {column.name: column for column in manifest.columns}
    life, time = columns.get(manifest.remaining_life or ""), manifest.time_column
    present = (Column(name=name, type="number") for name in table.names)
    if life is None or manifest.series is None or find(present, life.name):
        return table
    (named,) = locate(table, [columns[manifest.series]])
    times = values_of(table, locate(table, [time])[0], time)[0] if time else None
    timeline = Timeline.of(len(table), times, *spellings(table.columns[named.name]))
    order, left = timeline.order(), np.full(len(table), np.nan)
    clock = timeline.times[order] if time else np.arange(len(order), dtype=np.float64)
    ends = np.flatnonzero(np.diff(timeline.series[order], append=-1))
    left[order] = (np.repeat(clock[ends], np.diff(ends, prepend=-1)) - clock) / _unit(life, time)
    note = (
        f"{life.name!r} counts down to each series' last row, which must be its failure. Every row "
        "then tells when its machine failed."
    )
    if manifest.privacy_unit != manifest.series:
        note += f' To protect that, set privacy_unit = "{manifest.series}".'
    left = left.clip(*life.range) if life.range else left
    return replace(table, columns=table.columns | {life.name: left}, notes=(*table.notes, note))


def _unit(life: Column, time: Column | None) -> float:
    """The unit of the remaining life, in units of the time."""
    second, own = Series(time=time).second, Series(time=life).second
    if second is None or not unit_of(life):
        return 1.0
    if own is None:
        raise InputError(
            "bad_manifest", f"The unit of {life.name!r} must be ms, s, min, h, d or weeks."
        )
    return second / own
