"""How far each plant's target lies above or below the shared model, on the same inputs.

The model keeps the common level, which suits a plant that took no part. A plant that did can add
its own offset. A first release finds each offset roughly, and a second corrects it from there, with
a narrower clip and so with less noise.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from statistics import median

import numpy as np

from assay_core.aggregation.calls import Calling
from assay_core.features.target import Target
from assay_core.models.model import Model
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.steps import Examples, Outer, Sum
from assay_core.workflows.state import JobState

_REACHES = (2.0, 0.75)
"""In the target's spreads: how far a residual counts, in the first release and in the second."""
_WANTED_NOISE, _MOST_NOISE = 0.02, 0.12
"""In a plant's mean, as a share of the reach. With more than the second, no offset would show."""
_MOST_SHARE = 0.02
_SURE = 3.5
"""An offset counts if it passes this many standard errors."""


def reserve(allocator: BudgetAllocator, labels: Target | None) -> Cost:
    """Nothing for classes, for a single plant, or for plants of few rows."""
    rows = allocator.row_counts.rows
    # One plant's own release has the whole noise, also in a sealed job.
    noise = Sum("", lambda _: [], 1, 1.0, allocator.left).sigma(allocator.mechanism) / median(rows)
    noise *= math.sqrt(len(_REACHES))
    if labels or len(rows) < 2 or noise > _MOST_NOISE * math.sqrt(_MOST_SHARE):
        return FREE
    ratio = noise / _WANTED_NOISE
    return allocator.take(min(max(ratio * ratio, 0.002), _MOST_SHARE))


def measured(
    model: Model, state: JobState, rows: Mapping[int, float], cost: Cost
) -> Calling[dict[str, float]]:
    """Each plant's offset in the target's unit, and 0 where none stands out of the noise."""
    if cost == FREE or not (scale := model.header.target.scale):
        return {}
    found: dict[int, float] = {}
    errors: dict[int, float] = {}
    for reach in _REACHES:
        each = Cost(mu2=cost.mu2 // len(_REACHES))
        released = yield from state.call(_residuals(model, found, reach * scale.spread, each))
        before, found = found, {}
        for at in released.participants:
            own = released.pool(rows, [at])
            mean = min(max(float(own.total[0]) / own.rows, -1.0), 1.0)
            found[at] = before.get(at, 0.0) + mean * reach * scale.spread
            variance = own.sigma * own.sigma + own.rows / 2  # Of the noise, and of chance.
            errors[at] = math.sqrt(variance) / own.rows * reach * scale.spread
    # Skewed residuals move all plants' means alike, which is no offset of any one plant.
    usual = median(found.values())
    if all(abs(offset - usual) < _SURE * errors[at] for at, offset in found.items()):
        found = dict.fromkeys(found, 0.0)
    return {
        state.names[at]: offset if abs(offset) > _SURE * errors[at] else 0.0
        for at, offset in found.items()
    }


def _residuals(model: Model, offsets: Mapping[int, float], reach: float, cost: Cost) -> Sum:
    def measure(examples: Examples) -> list[Outer]:
        residuals = examples.rows[model.target.name] - model.outputs(examples)
        residuals -= offsets.get(examples.place, 0.0)
        return [Outer(np.clip(residuals / reach, -1, 1)[:, None])]

    return Sum("plants' offsets", measure, 1, 1.0, cost)
