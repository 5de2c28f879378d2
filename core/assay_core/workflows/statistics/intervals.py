"""95% intervals for counts and their ratios.

A figure is about the rows that the plants hold, so the only error is the noise, whose size is
known.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from decimal import Decimal

from assay_core.privacy.pooled import Noisy
from assay_core.workflows.statistics.report import Figure

Z = 2.0
"""Just above the normal quantile, 1.96, since a release is also rounded to its grid."""
FALSE_ALARM_RATE = 0.001
_THRESHOLDS = ((1, 3.1), (3, 3.41), (10, 3.72), (100, 4.27), (10_000, 5.2))
"""For up to so many counts, the σ that noise alone passes in any of them at that rate."""
_WIDEST_SHARE = 0.7
"""An interval that covers more of the range from 0 to 1 says nothing."""

NOTHING = Noisy(0.0, 0.0)
UNMEASURED = Figure()


def added(parts: Iterable[Noisy]) -> Noisy:
    return sum(parts, NOTHING)


def combined(one: Noisy, other: Noisy) -> Noisy:
    """The inverse-variance mean of two independent measurements of one number."""
    weight = other.variance / (one.variance + other.variance)
    return one * weight + other * (1 - weight)


def standing_out(count: Noisy, among: int) -> float | None:
    """The σ that an interval needs if this count stands out among so many, and otherwise None.

    A count that only just passes was probably helped by its noise, so its interval is wider. The
    formula bounds the quantile of the truncated normal distribution (Lee et al. 2016).
    """
    margin = count.value / count.error - next(z for most, z in _THRESHOLDS if among <= most)
    return Z + 1.9 / (margin * max(margin, 1.0) ** 2) if margin > 0 else None


def figure(value: float, low: float, high: float) -> Figure:
    """Rounded to a step of at most a twentieth of the interval. The interval only grows."""
    if not all(map(math.isfinite, (value, high - low))):
        return UNMEASURED
    value = min(max(value, low), high)
    if low < high:
        step = Decimal(1).scaleb((Decimal(high - low) / 20).adjusted())
        value = float(round(Decimal(repr(value)) / step) * step)
        low = float(math.floor(Decimal(repr(low)) / step) * step)
        high = float(math.ceil(Decimal(repr(high)) / step) * step)
    return Figure(value=value + 0.0, interval=(low + 0.0, high + 0.0))


def count_figure(count: Noisy, z: float = Z) -> Figure:
    low, high = count.value - z * count.error, max(count.value, 0.0) + Z * count.error
    if low <= 0:
        return Figure(interval=(0, math.ceil(high)))
    return Figure(value=round(count.value), interval=(math.floor(low), math.ceil(high)))


def ratio(
    top: Noisy, bottom: Noisy, covariance: float = 0.0, z: float = Z
) -> tuple[float, float, float] | None:
    """A ratio and its interval by Fieller's method. None if the denominator may be zero."""
    a = bottom.value * bottom.value - z * z * bottom.variance
    if a <= 0 or bottom.value <= 0:
        return None
    b = top.value * bottom.value - z * z * covariance
    c = top.value * top.value - z * z * top.variance
    root = math.sqrt(max(b * b - a * c, 0.0))
    return top.value / bottom.value, (b - root) / a, (b + root) / a


def share_figure(part: Noisy, rest: Noisy, z: float = Z) -> Figure:
    """The share of `part` among both. `z` applies to the interval's lower end."""
    if not (found := ratio(part, part + rest, part.variance)):
        return UNMEASURED
    value, _, high = found
    _, low, _ = ratio(part, part + rest, part.variance, z) or (0.0, 0.0, 0.0)
    # An estimate beyond 0 or 1 is moved there with its interval, which is then never a mere point.
    low, high = max(low - max(value - 1, 0.0), 0.0), min(high + max(-value, 0.0), 1.0)
    return figure(value, low, high) if high - low < _WIDEST_SHARE else UNMEASURED
