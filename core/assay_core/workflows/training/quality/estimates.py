"""Means of noisy sums, with confidence intervals by Fieller's method.

An interval holds every mean that the sums do not contradict. Unlike a value ± its standard error,
that stays right when the number of rows is itself noisy or small.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from assay_core.base.exact import Floats
from assay_core.privacy.pooled import Noisy

Z_95 = 2.1
"""A little above the normal quantile, 1.96, since the variances are themselves estimates."""
Z_CLAIM = 2.6
"""A claim such as "beats the baseline" needs this many standard errors: it errs once in 200."""
_WIDEST = 0.7
"""An interval that covers more of the range from 0 to 1 says nothing."""
_CANDIDATES = np.arange(2_001) / 2_000

Figure = dict[str, Any]
"""`value` and `interval`. Both are None where nothing could be measured."""


@dataclass(frozen=True)
class Mean:
    """The mean of a quantity between 0 and 1."""

    value: float
    _squared_errors: Floats
    """How many standard errors, squared, each candidate mean lies from what was released."""
    _rows: Noisy

    @classmethod
    def of_counts(cls, yes: Noisy, no: Noisy) -> Mean:
        """The share of `yes` among both."""
        ones, zeros, m = max(yes.value, 0.0), max(no.value, 0.0), _CANDIDATES
        gaps = (1 - m) * ones - m * zeros
        variances = (1 - m) * (1 - m) * yes.variance + m * m * no.variance
        variances += (ones + zeros) * m * (1 - m)
        return cls(
            ones / (ones + zeros) if ones else 0.0, gaps * gaps / (variances + 1e-12), yes + no
        )

    @classmethod
    def of_part(cls, part: Noisy, whole: Noisy) -> Mean:
        """From two counts that were released apart."""
        ones, m = max(part.value, 0.0), _CANDIDATES
        count = max(whole.value, ones, 1e-9)
        gaps, variances = ones - m * count, part.variance + m * m * whole.variance
        return cls(ones / count, gaps * gaps / (variances + count * m * (1 - m) + 1e-12), whole)

    @classmethod
    def of_centred(cls, centred: Noisy, rows: Noisy) -> Mean:
        """From the sum of each row's quantity less ½, which has half the sensitivity."""
        count, m = max(rows.value, 2 * abs(centred.value), 1e-9), _CANDIDATES
        gaps = centred.value - (m - 0.5) * count
        variances = centred.variance + (m - 0.5) * (m - 0.5) * rows.variance + count * m * (1 - m)
        return cls(0.5 + centred.value / count, gaps * gaps / (variances + 1e-12), rows)

    def interval(self, z: float = Z_95) -> tuple[float, float]:
        inside = np.flatnonzero(self._squared_errors <= z * z)
        step = float(_CANDIDATES[1])
        ends = [self.value, *_CANDIDATES[inside[:1]].tolist(), *_CANDIDATES[inside[-1:]].tolist()]
        return max(min(ends) - step, 0.0), min(max(ends) + step, 1.0)

    @property
    def measured(self) -> bool:
        low, high = self.interval()
        return high - low < _WIDEST and self._rows.value > 2 * self._rows.error

    def figure(self, slack: float = 0.0) -> Figure:
        """`slack` widens the interval, for an error that the sums do not show."""
        if not self.measured:
            return figure(None)
        low, high = self.interval()
        return figure(self.value, max(low - slack, 0.0), min(high + slack, 1.0))


def figure(value: float | None, low: float | None = None, high: float | None = None) -> Figure:
    """Rounded to four digits. Without `high`, only a lower bound is known."""
    value, low, high = (None if x is None else float(f"{x:.4g}") for x in (value, low, high))
    return {"value": value, "interval": None if low is None else [low, high]}


def verdict(least_gain: float, most_gain: float) -> bool | None:
    """Whether the model beats its baseline. None where the noise leaves that open."""
    return True if least_gain > 0 else False if most_gain <= 0 else None
