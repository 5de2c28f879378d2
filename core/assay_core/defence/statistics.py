"""Combine what is released only once: histograms, means, keys and the quality report.

There is no second round to put a poisoned statistic right, and a few rows in the wrong bin can
ruin a scale. So a release that stands far apart is left out whole. It costs its provider nothing.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from assay_core.defence.distance import distances
from assay_core.defence.updates import Updates, tolerated
from assay_core.learning.learner import Pooled
from assay_core.privacy.steps import GRID, Keys
from assay_core.protocol.calls import Released

_OWN_KEYS = 16
"""A provider may always bring this many keys that too few others vouch for."""


def pool_sums(updates: Updates, hostile: int) -> tuple[Pooled, list[int]]:
    """The weighted sum, and the seats that were left out of it."""
    apart = distances(updates, hostile).levels > 1 if len(updates.seats) > 3 else np.zeros(0, bool)
    weights = updates.weights.copy()
    weights[np.flatnonzero(apart)] = 0
    return updates.combined(weights), [updates.seats[at] for at in np.flatnonzero(apart)]


def pool_keys(released: Released, rows: Mapping[int, float]) -> Pooled:
    """A key that only a minority holds may be real, so it stays. But nobody can flood the list.

    A provider brings at most twice as many such keys as the longest list that must be honest,
    and its keys weigh no more together than its rows can make them.
    """
    step, lists = released.step, released.keys
    assert isinstance(step, Keys)
    hostile, backers = tolerated(len(lists)), dict[str, int]()
    for keys in lists.values():
        for key in keys:
            backers[key] = backers.get(key, 0) + 1
    room = max(2 * sorted(map(len, lists.values()), reverse=True)[hostile], _OWN_KEYS)
    bounded = {}
    for seat, keys in lists.items():
        own = sorted((key for key in keys if backers[key] <= hostile), key=lambda k: (-keys[k], k))
        beyond = set(own[room:])
        kept = {key: weight for key, weight in keys.items() if key not in beyond}
        most = GRID * (rows[seat] * math.sqrt(step.most) / step.sigma + 6 * len(kept))
        factor = min(most / max(sum(kept.values()), 1), 1.0) if hostile else 1.0
        bounded[seat] = {key: math.ceil(weight * factor) for key, weight in kept.items()}
    return replace(released, keys=bounded).pool(rows)
