"""Ways to make one update of many. Each says truthfully how much noise its result holds."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from assay_core.aggregation.distance import distances
from assay_core.aggregation.updates import Updates
from assay_core.base.exact import Floats, length, middle, total
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import GRID

Aggregate = Callable[[Updates, int], Pooled]
"""The updates, and how many of them may be hostile."""


def mean(updates: Updates, hostile: int) -> Pooled:
    """Weighted by rows."""
    return updates.combined(updates.weights)


def clipped(updates: Updates, hostile: int) -> Pooled:
    """Centred clipping (Karimireddy et al. 2021) around the core, at this round's threshold.

    The distance is net of the known noise, so among honest providers this is the weighted mean.
    """
    found = distances(updates, hostile)
    levels = found.levels / [
        updates.leeway.get(participant, 1.0) for participant in updates.participants
    ]
    kept = updates.weights / np.sqrt(np.maximum(levels, 1))
    return updates.combined(kept + total(updates.weights - kept) * found.core / total(found.core))


def median(updates: Updates, hostile: int) -> Pooled:
    """Entry by entry (Yin et al. 2018)."""
    return trimmed_mean(updates, len(updates.participants))


def trimmed_mean(updates: Updates, hostile: int) -> Pooled:
    """Entry by entry, without the `hostile` highest and lowest (Yin et al. 2018)."""
    count = len(updates.participants)
    cut = min(hostile, (count - 1) // 2)
    inner = np.sort(updates.means, axis=0)[cut : count - cut]
    return _by_entry(updates, total(inner) / len(inner), 2 * cut / count)


def multi_krum(updates: Updates, hostile: int) -> Pooled:
    """The weighted mean, without those farthest from their neighbours (Blanchard et al. 2017)."""
    count = len(updates.participants)
    weights = updates.weights.copy()
    weights[_krum_order(updates, list(range(count)), hostile)[count - hostile :]] = 0
    return updates.combined(weights)


def bulyan(updates: Updates, hostile: int) -> Pooled:
    """Krum again and again, then the entries nearest the median (El Mhamdi et al. 2018).

    It needs 4f + 3 members, so it withstands fewer hostile ones than the others do.
    """
    left, chosen = list(range(len(updates.participants))), []
    hostile = max(min(hostile, (len(left) - 3) // 4), 0)
    while len(left) > 2 * hostile:
        chosen.append(_krum_order(updates, left, hostile)[0])
        left.remove(chosen[-1])
    picked = updates.among([updates.participants[at] for at in sorted(chosen)])
    ranked, kept = np.sort(picked.means, axis=0), len(chosen) - 2 * hostile
    nearest = np.argsort(np.abs(ranked - middle(ranked)), axis=0, kind="stable")[:kept]
    values = total(np.take_along_axis(ranked, nearest, axis=0)) / kept
    return _by_entry(picked, values, min(4 * hostile / len(chosen), 1))


def _krum_order(updates: Updates, places: list[int], hostile: int) -> list[int]:
    claimed = updates.claimed[places]
    products = updates.products[np.ix_(places, places)] / (claimed[:, None] * claimed)
    squares = np.sort(products.diagonal()[:, None] + products.diagonal() - 2 * products, axis=0)
    scores = total(squares[1 : 1 + max(len(places) - hostile - 2, 1)])
    return [places[at] for at in np.argsort(scores, kind="stable")]


def _by_entry(updates: Updates, values: Floats, trimmed: float) -> Pooled:
    """Trimming raises a mean's variance, up to the median's π/2. In between it is estimated."""
    rows = float(total(updates.weights))
    plain = GRID * length(1 / updates.claimed) / len(updates.participants)
    noise = plain * math.sqrt(1 + (math.pi / 2 - 1) * trimmed * (0.5 + trimmed / 2))
    return Pooled(values * (rows * updates.unit), rows, noise * rows * updates.unit)


AGGREGATORS: dict[str, Aggregate] = {
    rule.__name__: rule for rule in (clipped, mean, median, trimmed_mean, multi_krum, bulyan)
}
