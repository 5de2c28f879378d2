"""Cross-validated figures, with 95% intervals that allow for rows that err alike.

Each figure is a mean to first order, so each row has an influence on it. The variance is that of
the influences' sums over units, or over folds where that is larger, since folds share their fits.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from assay_core.base.exact import Floats
from assay_requester.adapt.folds import FEWEST_EVENTS, FOLDS, Places, events
from assay_requester.adapt.report import Figure, Measure

_LEVEL = 0.975
_REFITTED = 1 + 1 / (FOLDS - 1)
"""The variance is widened by this, because the final model is not that of any fold."""
_QUANTILES = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A figure, and each row's influence on it. The influences sum to zero."""

    value: float
    influences: Floats


@dataclass(frozen=True, eq=False)
class Scoring:
    """The rows that are scored: their truth, and the unit and the fold of each."""

    measure: Measure
    truth: NDArray[Any]
    units: Places
    folds: Places

    def estimate(self, outputs: Floats) -> Estimate:
        if self.measure == "auc":
            held = np.unique(self.truth)
            each = [_auc(self.truth == label, outputs[:, label]) for label in held]
            influences = np.mean([auc.influences for auc in each], axis=0)
            return Estimate(float(np.mean([auc.value for auc in each])), influences)
        if self.measure == "mae":
            losses = np.abs(outputs - self.truth)
        else:
            losses = (outputs.argmax(axis=1) == self.truth).astype(np.float64)
        return Estimate(float(losses.mean()), (losses - losses.mean()) / len(losses))

    def figure(self, estimate: Estimate) -> Figure:
        value, reach = estimate.value, self._reach(estimate.influences)
        if reach is None:
            return Figure(value=value, interval=None)
        if self.measure == "mae":  # Errors are skewed, so the interval is even on a log scale.
            factor = float(np.exp(min(reach / value, 20))) if value else 1.0
            return Figure(value=value, interval=(value / factor, value * factor))
        # Wilson's interval, for as many independent rows as would give this variance.
        z, spread = stats.norm.ppf(_LEVEL), value * (1 - value)
        counts = np.unique(self.truth, return_counts=True)[1]
        most = len(self.truth)
        if self.measure == "auc":
            most = len(counts) ** 2 / (1 / counts).sum()
        pull = max(z * z / most, reach * reach / spread if spread else 0.0)
        centre, half = value + pull / 2, np.sqrt(pull * spread + pull * pull / 4)
        low, high = np.clip((centre + np.array([-half, half])) / (1 + pull), 0, 1).tolist()
        return Figure(value=value, interval=(min(low, value), max(high, value)))

    def gain(self, alone: Estimate, adapted: Estimate) -> Figure:
        """How much better `adapted` is. Both answered the same rows, which narrows the interval."""
        value = (adapted.value - alone.value) * (-1 if self.measure == "mae" else 1)
        reach = self._reach(adapted.influences - alone.influences)
        if self.measure == "auc" and events(self.truth) < FEWEST_EVENTS:
            reach = None
        if reach is not None and self.measure == "accuracy":
            reach = max(reach, 3 / len(self.truth))  # Even where no row differed, some may.
        return Figure(
            value=value, interval=None if reach is None else (value - reach, value + reach)
        )

    def _reach(self, influences: Floats) -> float | None:
        """Half the interval's width. None with a single unit."""
        if (units := len(np.unique(self.units))) < 2:
            return None
        if self.measure == "auc":  # Its variance is mostly that of the few rare rows.
            units = min(units, max(events(self.truth), 3))
        variances = []
        for groups in (self.units, self.folds):
            sums = np.bincount(np.unique(groups, return_inverse=True)[1], influences)
            variances.append(sums @ sums * len(sums) / max(len(sums) - 1, 1))
        return float(stats.t.ppf(_LEVEL, units - 1) * np.sqrt(_REFITTED * max(variances)))


def _auc(positive: NDArray[np.bool_], scores: Floats) -> Estimate:
    """With DeLong's placement values as the influences."""
    ranks, influences = stats.rankdata(scores), np.zeros(len(scores))
    for side, sign in ((~positive, -1), (positive, 1)):
        placed = (ranks[side] - stats.rankdata(scores[side])) / (~side).sum()
        influences[side] = sign * (placed - placed.mean()) / side.sum()
    return Estimate(float(placed.mean()), influences)


def residual_quantiles(residuals: Floats) -> dict[str, float]:
    """At the ranks that a further residual would fall below with each chance."""
    found = np.quantile(residuals, _QUANTILES, method="weibull")
    return dict(zip(map(str, _QUANTILES), found.tolist(), strict=True))
