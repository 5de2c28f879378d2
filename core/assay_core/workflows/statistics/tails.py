"""Where a number is clipped for its mean, and how much of the mean the clipping may hide.

Without a bound on the values, no private release can show what the farthest few rows hold. So the
visible tail is continued as a generalised Pareto tail: each time that the share of the rows beyond
a point falls by a factor, the distance to the next such point grows by a constant factor.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from assay_core.workflows.statistics.distribution import Distribution

_LEAST_GROWTH = 1.125
"""Of the gap, as the share halves. Even a light tail is taken as heavier than an exponential."""
_HEAVY = 0.8
"""The mean is infinite if the gaps grow as fast as the share falls. This is too near to that."""
_SKEWED, _HEAVY_AND_SKEWED = 1.45, 0.56
"""Where the gaps already grow this fast near the median, noise must not make a tail look light."""
_ROUGH = 0.05
"""Where only a tail with this share of the rows is seen, the skew of the others counts too."""
_SAFETY = 1.1
_UNEXPECTED = 2.8
"""Rows beyond the clip contradict the tail if they exceed its forecast by this many σ."""


def upper_clip(known: Distribution) -> float:
    """A value that only few rows exceed, by little: about the noise in a count of them."""
    share = min(max(4 * known.counts[-1].error / known.rows, 2e-4), 0.12)
    middle, near, far = known.at(0.5), known.at(1 - 3 * share), known.at(1 - share)
    if middle not in known.common_values():  # Noise in a wide outer cell can put `far` anywhere.
        far = min(far, near + 1.2 * (near - middle))
    return far + max(1.4 * (far - near), 0.4 * (far - middle), _spacing(known, far))


def hidden_above(seen: Distribution, clip: float) -> float | None:
    """The most by which clipping lowers the sum of the values. None if the tail is too heavy."""
    middle, beyond = seen.at(0.5), seen.counts[-1]
    off_centre = 0.5
    if middle in seen.common_values():
        above = seen.above(middle)
        if above.value < 3 * above.error:
            return 0.0  # Nearly all rows on this side hold one value.
        off_centre = min(above.value / seen.rows, 0.5)
    if not (tail := _visible_tail(seen, off_centre)):
        return None
    excess, share_beyond = tail.beyond(clip)
    if beyond.value > min(share_beyond * seen.rows, beyond.error) + _UNEXPECTED * beyond.error:
        return None
    return excess * seen.rows


@dataclass(frozen=True)
class _Tail:
    """`share` of the rows lie beyond `point`, which lies `gap` beyond the point before it."""

    point: float
    share: float
    gap: float
    fall: float
    growth: float
    """From one point to the next, the share falls by `fall`, and the gap grows by `growth`."""

    def beyond(self, clip: float) -> tuple[float, float]:
        """By how much the mean row exceeds `clip`, and the share of the rows that do."""
        excess, share_beyond, point, share, gap = 0.0, 0.0, self.point, self.share, self.gap
        for _ in range(100):
            gap, next_share = gap * self.growth, share / self.fall
            if gap > 0 and point + gap > clip:
                # Between two points, the share is taken to fall along a parabola.
                outside = min((point + gap - clip) / gap, 1.0)
                at_start = next_share + (share - next_share) * outside * outside
                excess += _SAFETY * gap * outside * (at_start + 2 * next_share) / 3
                share_beyond = share_beyond or at_start
            point, share = point + gap, next_share
        return excess, share_beyond


def _visible_tail(seen: Distribution, off_centre: float) -> _Tail | None:
    """From three quantiles, as in Pickands' estimator. The outermost is taken on its far side."""
    middle, doubt = seen.at(0.5), seen.counts[-1].error / seen.rows
    share = min(max(10 * doubt, 3e-4), 0.1)
    fall = min(math.sqrt(0.9 * off_centre / share), 3.0)
    outermost = share - min(1.5 * doubt, share / 2)
    if fall < 1.5 or outermost <= 1 - seen.shares[-1]:
        return None
    first, second, third = (seen.at(1 - s) for s in (share * fall * fall, share * fall, outermost))
    gap = max(third - second, _spacing(seen, third))
    before = max(second - first, _spacing(seen, third), 0.1 * (second - middle))
    quartile = seen.at(0.75)
    skew = (seen.at(0.875) - quartile) / (quartile - middle) if quartile > middle else 0.0
    doubling = max(skew, _LEAST_GROWTH) if share > _ROUGH else _LEAST_GROWTH
    growth = max(gap / before if before else 0.0, 1 + (doubling - 1) * (fall - 1))
    most = (_HEAVY_AND_SKEWED if skew > _SKEWED else _HEAVY) * fall
    return _Tail(third, share, gap, fall, growth) if growth < most else None


def _spacing(known: Distribution, value: float) -> float:
    """In a column of few values, the distance from this one down to the next. Otherwise 0."""
    common = known.common_values()
    lower = [other for other in common if other < value]
    return value - max(lower) if value in common and lower else 0.0
