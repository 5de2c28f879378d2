"""Where a number is clipped for its mean, and how much of the mean the clipping may hide.

Without a bound on the values, no private release can show what the farthest few rows hold. So the
visible tail is continued as a generalised Pareto tail: each time that the share of the rows beyond
a point falls by a factor, the distance to the next such point grows by a constant factor.
"""

from __future__ import annotations

import math

from assay_core.workflows.statistics.distribution import Distribution

_LEAST_GROWTH = 1.25
"""Even a tail that looks light is taken to be a little heavier than an exponential one."""
_UNEXPECTED = 2.8
"""Rows beyond the clip contradict the tail if they exceed its forecast by this many σ."""


def upper_clip(known: Distribution) -> float:
    """A value that only few rows exceed, by little: about the noise in a count of them."""
    share = min(max(4 * known.counts[-1].error / known.rows, 2e-4), 0.12)
    middle, near, far = known.at(0.5), known.at(1 - 3 * share), known.at(1 - share)
    if middle not in known.common_values():  # Noise in a wide outer cell can put `far` anywhere.
        far = min(far, near + 1.2 * (near - middle))
    return far + max(1.7 * (far - near), 0.4 * (far - middle), _spacing(known, far))


def hidden_above(seen: Distribution, clip: float) -> float | None:
    """The most by which clipping lowers the sum of the values. None if the tail is too heavy."""
    middle, beyond = seen.at(0.5), seen.counts[-1]
    doubt = beyond.error / seen.rows
    off_centre = min(seen.above(middle).value / seen.rows, 0.5)
    if middle in seen.common_values() and off_centre < 3 * seen.above(middle).error / seen.rows:
        return 0.0  # Nearly all rows on this side hold one value.
    share = min(max(10 * doubt, 3e-4), 0.1)
    if middle not in seen.common_values():
        off_centre = 0.5
    fall = min(math.sqrt(max(0.9 * off_centre / share, 0.0)), 3.0)
    outermost = share - min(1.5 * doubt, share / 2)
    if fall < 1.5 or outermost <= 1 - seen.shares[-1]:
        return None
    first, second, third = (seen.at(1 - s) for s in (share * fall * fall, share * fall, outermost))
    gap = max(third - second, _spacing(seen, third))
    before = max(second - first, _spacing(seen, third), 0.1 * (second - middle))
    if gap > before * fall * 0.8:
        return None
    growth = max(gap / before if before else 0.0, 1 + (_LEAST_GROWTH - 1) * (fall - 1) / 2)
    hidden, expected, point = 0.0, 0.0, third
    for _ in range(100):
        gap *= growth
        if point + gap > clip and gap > 0:
            outside = min((point + gap - clip) / gap, 1.0)
            at_start = share / fall + (share - share / fall) * outside * outside
            hidden += gap * outside * (at_start + 2 * share / fall) / 3 * 1.1
            expected = expected or at_start
        point, share = point + gap, share / fall
    if beyond.value > min(expected * seen.rows, beyond.error) + _UNEXPECTED * beyond.error:
        return None
    return hidden * seen.rows


def _spacing(known: Distribution, value: float) -> float:
    """In a column of few values, the distance from this one down to the next. Otherwise 0."""
    common = known.common_values()
    lower = [other for other in common if other < value]
    return value - max(lower) if value in common and lower else 0.0
