"""The target's usual course over a day, a week or a year.

It is measured on plain rows, so each row has its whole weight. That shows sharp edges, such as the
start of a shift, which the examples would be too few to learn.
"""

from __future__ import annotations

import math

import numpy as np

from assay_core.base.exact import Floats, total
from assay_core.data.manifest import Column
from assay_core.data.series import DAY, WEEK, YEAR
from assay_core.data.zones import on_clock
from assay_core.features.histograms import indicators
from assay_core.features.target import Target
from assay_core.features.windows import Pattern
from assay_core.privacy.accounting import Cost
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking
from assay_core.privacy.steps import Examples, Outer, Sum

_BINS = {DAY: (6, 24, 48, 96), WEEK: (7,), YEAR: (4, 12, 52)}
"""A first look uses the fewest. Then come as many as the noise and the sampling allow."""
_FIRST_REACH, _REACH = 3.0, 1.75
"""A value counts up to this many spreads from the median, and then from the mean."""
_COUNT = 0.4
"""The length of a row's count, where that of its value is at most 1."""
_ERROR, _MOST_ERROR = 0.02, 0.18
"""The noise wanted in a bin's mean, in spreads, and the most that finer bins may have."""
_ALIKE = 2.0
"""Neighbouring bins are merged while they differ by fewer standard errors than this."""
_MOST_SHARE = 0.15


def find_patterns(
    target: Target, time: Column, step: float, allocator: BudgetAllocator
) -> Asking[tuple[Pattern, ...]]:
    """Those that stand out of the noise. `step` is the usual gap between rows."""
    assert target.scale
    patterns = []
    for period in (DAY, WEEK) if 6 * step <= DAY else (WEEK, YEAR) if step <= DAY else (YEAR,):
        bins = [count for count in _BINS[period] if count * step <= period * 1.01]
        if not bins:
            continue
        cost = allocator.take(allocator.share_for(2, _FIRST_REACH * bins[0], 0.05, most=0.02))
        means, errors = yield from _means(target, time, period, bins[0], 0.0, _FIRST_REACH, cost)
        weights = 1 / (errors * errors)
        centre = float(total(means * weights) / total(weights))
        surprise = float(total((means - centre) * (means - centre) * weights))
        if surprise < bins[0] + 4 * math.sqrt(2 * bins[0]):
            continue
        if bins[1:]:
            noise = _REACH * allocator.noise(2, allocator.left.share(_MOST_SHARE))
            count = max(each for each in bins[1:] if each == bins[1] or each * noise < _MOST_ERROR)
            cost = allocator.take(allocator.share_for(2, _REACH * count, _ERROR, _MOST_SHARE))
            means, errors = yield from _means(target, time, period, count, centre, _REACH, cost)
        # A bin with few rows stays near the overall mean.
        means = centre + (means - centre) / (1 + 4 * errors * errors)
        values = target.scale.centre + target.scale.spread * _merged(means, errors)
        patterns.append(Pattern(period=period, values=tuple(values.tolist())))
    return tuple(patterns)


def _merged(means: Floats, errors: Floats) -> Floats:
    """Level stretches lose most of their noise, and steps stay sharp."""
    levels, weights = means.tolist(), (1 / (errors * errors)).tolist()
    lengths = [1] * len(levels)
    while len(levels) > 2:
        values, precisions = np.array(levels), np.array(weights)
        gaps = np.abs(np.diff(values)) / np.sqrt(1 / precisions[1:] + 1 / precisions[:-1])
        if gaps[at := int(np.argmin(gaps))] >= _ALIKE:
            break
        weight = weights[at] + weights[at + 1]
        level = (levels[at] * weights[at] + levels[at + 1] * weights[at + 1]) / weight
        both = slice(at, at + 2)
        levels[both], weights[both], lengths[both] = [level], [weight], [sum(lengths[both])]
    return np.repeat(levels, lengths)


def _means(
    target: Target, time: Column, period: int, bins: int, centre: float, reach: float, cost: Cost
) -> Asking[tuple[Floats, Floats]]:
    """The scaled target's mean in each part of the period, and the noise in it."""

    def measure(examples: Examples) -> list[Outer]:
        phases = on_clock(examples.rows[time.name], time.timezone) % period / period
        places = np.nan_to_num(np.minimum(phases * bins, bins - 1), nan=-1).astype(np.intp)
        values = np.clip((target.truth(examples) - centre) / reach, -1, 1)
        both = np.column_stack([np.full(len(values), _COUNT), values])
        return [Outer(indicators([places], [bins]).right, both)]

    clip = math.sqrt(1 + _COUNT * _COUNT)
    pooled = yield Sum("means by the clock", measure, 2 * bins, clip, cost, most_nonzero=2)
    counts, sums = pooled.total.reshape(2, bins)
    # Most bins hold an even share of the rows, so a count is used only where it surely differs.
    counts, even, doubt = counts / _COUNT, pooled.rows / bins, 2.5 * pooled.sigma / _COUNT
    rows = np.maximum(np.where(np.abs(counts - even) > doubt, counts, even), pooled.sigma)
    errors = reach * np.sqrt(pooled.sigma * pooled.sigma + rows / 4) / rows
    return centre + reach * np.clip(sums / rows, -1, 1), errors
