"""Small parts of an update, each held against the others' by itself.

The noise of many entries can hide a push on a few. A trigger leans on features that hardly vary in
anyone else's rows, and a learner's calibration statistics move the whole model.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from assay_core.aggregation.distance import DOUBT
from assay_core.aggregation.updates import VARIANCE, Updates
from assay_core.aggregation.weights import tolerated
from assay_core.base.exact import Floats, middle, total
from assay_core.models.learner import ParameterGroups

_SPREADS = 20.0
_BY_CHANCE = 200
"""One group in this many may stand out without counting."""


def group_levels(
    updates: Updates, parts: Sequence[ParameterGroups], values: Floats, rounds: Floats
) -> Floats:
    """Above 1, a participant stands apart. Each row of `values` is the sum of `rounds` updates."""
    claimed, levels = updates.claimed, np.zeros(len(updates.participants))
    rounds = np.maximum(rounds, 1)  # A participant whose only update was left out has the core's.
    noise = rounds * VARIANCE / (claimed * claimed)
    noise += math.pi / 2 * middle(noise) / len(claimed)
    chance = rounds * rounds * updates.sampling / claimed
    smallness = np.maximum(middle(claimed) / claimed, 1)
    for part in parts:
        means = values.T[part] / claimed
        offsets = means - middle(np.moveaxis(means, 2, 0))[:, :, None]
        entries, groups, doubt = *part.shape, DOUBT * updates.tails
        excess = np.maximum(total(offsets * offsets) - entries * noise, 0)
        # The largest that must be honest sets the scale, as far as it stands out of its noise.
        clear = np.maximum(excess - math.sqrt(2 * entries) * noise, 0)
        usual = np.sort(clear)[:, -1 - tolerated(len(claimed)), None]
        slack = noise * 2 * (math.sqrt(entries * doubt) + doubt) + chance
        ratios = excess / (slack + _SPREADS * usual * smallness)
        levels = np.maximum(levels, np.sort(ratios, axis=0)[-1 - groups // _BY_CHANCE])
    return levels
