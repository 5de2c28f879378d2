"""Between a time zone's clock and UTC. Both are seconds since 1970."""

from __future__ import annotations

from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

DAY = 86_400
Seconds = NDArray[np.float64]
_LAST_DAY = 47_482
"""1 January 2100."""


@cache
def changes(zone: str | None) -> tuple[Seconds, Seconds]:
    """When the zone's clocks change, and its offset from UTC before, between and after those."""
    if zone is None:
        return np.zeros(0), np.zeros(1)
    import pandas as pd

    def offsets(moments: NDArray[np.int64]) -> Seconds:
        local = pd.to_datetime(moments, unit="s", utc=True).tz_convert(ZoneInfo(zone))
        clock: Seconds = local.tz_localize(None).to_numpy("datetime64[s]").astype(np.float64)
        return clock - moments

    days = np.arange(_LAST_DAY) * DAY
    changing = days[:-1][np.diff(offsets(days)) != 0]
    moments = np.unique(np.append(changing[:, None] + np.arange(0, DAY + 1, 900), 0))
    found = offsets(moments)
    changed = np.flatnonzero(np.diff(found)) + 1
    return moments[changed].astype(np.float64), found[np.append(0, changed)]


def on_clock(times: Seconds, zone: str | None) -> Seconds:
    """What the zone's clocks showed at these times."""
    moments, offsets = changes(zone)
    return times + offsets[np.searchsorted(moments, times, "right")]


def from_clock(shown: Seconds, zone: str | None) -> Seconds:
    """When the zone's clocks showed these times. NaN in the hour that they skip in spring.

    In autumn they show one hour twice. The second pass starts where the clock steps back.
    """
    moments, offsets = changes(zone)
    if not len(moments):
        return shown - float(offsets[0])
    before = np.searchsorted(moments + offsets[:-1], shown, "right")
    after = np.searchsorted(moments + offsets[1:], shown, "right")
    times = np.where(after < before, np.nan, shown - offsets[before])
    twice = np.flatnonzero(after > before)
    for rows in np.split(twice, np.flatnonzero(np.diff(twice) > 1) + 1):
        second = rows[_second_pass(shown, rows)]
        times[second] = shown[second] - offsets[after[second]]
    return times


def _second_pass(shown: Seconds, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Which of these adjacent rows come after the clocks went back. The newest may be first."""
    if len(rows) < 2:
        return np.zeros(len(rows), bool)
    falling = shown[max(rows[0] - 1, 0)] > shown[min(rows[-1] + 1, len(shown) - 1)]
    direction = -1 if falling else 1
    steps = np.diff(shown[rows][::direction])
    back = steps < 0 if steps.any() else np.arange(1, len(rows)) == len(rows) // 2
    return np.append(False, np.cumsum(back) > 0)[::direction]


def standard_offset(zone: str | None) -> float:
    """The zone's offset from UTC without daylight saving. It is the same for every row."""
    if zone is None:
        return 0.0
    seasons = (datetime(2025, month, 1, tzinfo=ZoneInfo(zone)) for month in (1, 7))
    return min(offset.total_seconds() for at in seasons if (offset := at.utcoffset()) is not None)
