"""Scales from declared ranges and a mean, where the rows are too few for histograms.

That is the usual case where the unit of privacy is a machine. A histogram spreads a few dozen units
over many bins, and none stands out. A mean keeps them together.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from assay_core.base.exact import Floats, total
from assay_core.features.scaling import Scale, ScaleSearch
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking
from assay_core.privacy.steps import Examples, Outer, Sum

_HIDDEN = 0.12
"""With this noise in a bin, as a share of the rows, histograms cannot find a scale."""
_HISTOGRAMS_SHARE = 0.2
_TARGET_SHARE, _FEATURES_SHARE = 0.04, 0.14
_NORMAL = 1.25
"""A normal distribution's standard deviation, in mean distances from its centre."""
_PARTS = (0.4, 0.6)
"""The second mean is taken around the first, within the spread that was found."""
_USUAL_LENGTH = 0.6
"""Of a row's places in its ranges, where the middles are 0 and the farthest corner is at 1."""


def scale_by_ranges(searches: Sequence[ScaleSearch], allocator: BudgetAllocator) -> Asking[None]:
    """End the searches that have a range, if histograms would fail."""
    count = len(searches)
    noise = allocator.noise(count, allocator.left.share(_HISTOGRAMS_SHARE)) * math.sqrt(count)
    if noise <= _HIDDEN:
        return
    ranged = [search for search in searches if search.span]
    if targets := [search for search in ranged if search.is_target]:
        yield from _scale(targets, allocator, _TARGET_SHARE, reach=1.0)
    if features := [search for search in ranged if not search.is_target]:
        yield from _scale(features, allocator, _FEATURES_SHARE, _USUAL_LENGTH)


def _scale(
    searches: Sequence[ScaleSearch], allocator: BudgetAllocator, share: float, reach: float
) -> Asking[None]:
    """Each column gets its own mean. All get one spread, as a share of their ranges."""
    lows, highs = np.array([search.span for search in searches]).T
    middles, halves, count = lows / 2 + highs / 2, highs / 2 - lows / 2, len(searches)

    def offsets(centres: Floats, examples: Examples) -> list[Outer]:
        values = np.column_stack([search.values(examples) for search in searches])
        return [Outer(np.nan_to_num(np.clip((values - middles) / halves, -1, 1) - centres))]

    def distances(centres: Floats, examples: Examples) -> list[Outer]:
        found = offsets(centres, examples)[0].right
        return [Outer(np.sqrt((found * found).mean(axis=1, keepdims=True)))]

    centres, spread = np.zeros(count), reach
    for part in _PARTS:
        cost, clip = allocator.take(share * part), min(1.15 * spread, reach) * math.sqrt(count)
        pooled = yield Sum("means in the ranges", partial(offsets, centres), count, clip, cost)
        moves, noise = pooled.total / pooled.rows, pooled.sigma / pooled.rows
        # James and Stein's estimate: as much of the move as the noise does not explain.
        kept = max(1 - (count - 1) * noise * noise / (float(total(moves * moves)) or 1), 0)
        centres = np.clip(centres + kept * moves, -1, 1)
        cost, clip = allocator.take(share * part / 4), min(1.5 * spread, reach)
        pooled = yield Sum("spread in the ranges", partial(distances, centres), 1, clip, cost)
        spread = min(max(float(pooled.total[0]), 2 * pooled.sigma) / pooled.rows, clip)
    spread *= _NORMAL if count == 1 else 1.0
    for search, centre, half in zip(searches, middles + centres * halves, halves, strict=True):
        search.scale = Scale(centre=float(centre), spread=spread * float(half))
        search.span = None
