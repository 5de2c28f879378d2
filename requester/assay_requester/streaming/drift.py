"""Whether a stream's inputs have moved away from those that a model was trained on.

Each window's median is compared with the training centre. A test for independent rows would raise
alarms all the time on a sensor that varies slowly, since its window holds few independent values.
But the total variance is known from the model: it is 1, in spreads. What does not show within
windows must lie between them, however the rows depend on each other. So the median's variance is
taken as 1 minus the variance within windows, or as what the first windows' medians show, if larger.
"""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from assay_core.base.exact import Floats
from assay_core.data.manifest import Rows
from assay_core.features.arrays import channels_first
from assay_core.features.encoding import LIMIT, Encoding

WINDOW = 100
FALSE_ALARMS = 0.001
"""For each window, over all inputs together."""

_CALIBRATION = 50
"""How many windows teach how an input varies. Later ones do not, so a slow drift is not learnt."""
_MOST_VARIANCE = 1.2**2
_CENTRE_VARIANCE = 0.1**2
"""Both allow for the noise in a model's spreads and centres."""
_WIDE = 2.5
"""No dependence between rows makes a window this many times as wide as the whole distribution."""
_RECOVERY = 0.75


@dataclass(frozen=True)
class Change:
    """One input has drifted, or has come back."""

    row: int
    """Which of the rows that were just given completed the window."""
    column: str
    drifted: bool
    detail: str


class DriftDetector:
    """Watches a model's numbers, and the mean of each channel of its arrays, in flat memory."""

    def __init__(self, encoding: Encoding, false_alarms: float = FALSE_ALARMS) -> None:
        self._columns = [c for c in encoding.features if c.type in ("number", "array")]
        scales = [(c, at, s) for c in self._columns for at, s in enumerate(encoding.scales[c.name])]
        self.names = [f"{c.name}[{at}]" if c.shape else c.name for c, at, _ in scales]
        self._centres = np.array([scale.centre for *_, scale in scales])
        self._spreads = np.array([scale.spread for *_, scale in scales])
        self._quantile = -NormalDist().inv_cdf(false_alarms / (2 * max(len(scales), 1)))
        self._pending = np.zeros((0, len(scales)))
        self._windows, self._within, self._sum, self._squares = np.zeros((4, len(scales)))
        self._drifted = np.zeros(len(scales), bool)

    def watch(self, rows: Rows) -> list[Change]:
        """The changes are the same however a stream is cut into calls."""
        if not self._columns:
            return []
        held = len(self._pending)
        values = np.concatenate([self._pending, self._scaled(rows)])
        self._pending = values[len(values) - len(values) % WINDOW :].copy()
        ends = range(WINDOW, len(values) + 1, WINDOW)
        return [c for end in ends for c in self._judge(values[end - WINDOW : end], end - held - 1)]

    def _scaled(self, rows: Rows) -> Floats:
        parts = []
        with np.errstate(all="ignore"):
            for column in self._columns:
                values = rows[column.name]
                if column.shape:
                    planes = channels_first(values, column.shape)
                    values = planes.mean(axis=tuple(range(2, planes.ndim)), dtype=np.float64)
                parts.append(values)
            return np.asarray((np.column_stack(parts) - self._centres) / self._spreads)

    def _judge(self, window: Floats, row: int) -> list[Change]:
        counts = (~np.isnan(window)).sum(axis=0)
        seen = counts >= WINDOW // 10  # An input that is mostly missing keeps its state.
        window = np.where(seen, window, 0)
        middle = np.sort(window, axis=0)[counts // 2, np.arange(len(counts))]  # NaN sorts last.
        median = middle.clip(-1e100, 1e100)
        width = np.nanstd(window.clip(-LIMIT, LIMIT), axis=0)
        slack = np.where(self._drifted, _RECOVERY, 1)
        # The median of a sensor with two states jumps between them, so the mean must agree.
        distance = np.minimum(np.abs(median), np.abs(np.nanmean(window.clip(-1e9, 1e9), axis=0)))
        moved = distance > slack * self._quantile * np.sqrt(self._variance(counts))
        drifted = np.where(seen, moved | (width > slack * _WIDE), self._drifted)
        teaches = seen & ~drifted & (self._windows < _CALIBRATION)
        if teaches.any():
            self._windows += teaches
            self._within += width**2 * teaches
            self._sum += median * teaches
            self._squares += median**2 * teaches
        changed, self._drifted = np.flatnonzero(drifted != self._drifted).tolist(), drifted
        return [self._change(row, at, moved[at], median[at], width[at]) for at in changed]

    def _variance(self, counts: Floats) -> Floats:
        """Of a window's median, if nothing has drifted. At first, the most that it can be."""
        windows = np.maximum(self._windows, 1)
        between = (self._squares - self._sum**2 / windows) / np.maximum(windows - 1, 1)
        slow = np.maximum(1 - self._within / windows, 2 * between)
        doubt = _MOST_VARIANCE / (1 + self._windows**2 / 4)
        sampling = np.pi / 2 / np.maximum(counts, 1)
        return np.asarray(np.minimum(slow + doubt, _MOST_VARIANCE) + sampling + _CENTRE_VARIANCE)

    def _change(self, row: int, at: int, moved: bool, median: float, width: float) -> Change:
        name, centre, spread = self.names[at], self._centres[at], self._spreads[at]
        if not self._drifted[at]:
            return Change(row, name, False, f"{name!r} is back among its usual values.")
        what = (
            f"its median over the last {WINDOW} rows is {centre + median * spread:.6g}"
            if moved
            else f"its spread over the last {WINDOW} rows is at least {width * spread:.3g}"
        )
        usual = f"In training it was about {centre:.6g} ± {spread:.3g}."
        return Change(row, name, True, f"{name!r} has drifted: {what}. {usual}")
