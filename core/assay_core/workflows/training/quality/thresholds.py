"""The recall and precision at several thresholds, from a histogram of the scores by label.

The held-out rows are too few for a histogram, so it is taken on the training rows. A model can do
better on those. The intervals therefore reach further down, by how far the AUC on the training rows
exceeds that on the held-out rows.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats, total
from assay_core.features.target import Target
from assay_core.models.model import Model
from assay_core.models.thresholds import default_flagged
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Noisy
from assay_core.privacy.steps import Examples
from assay_core.workflows.training.quality.estimates import Figure, Mean, figure
from assay_core.workflows.training.quality.sums import Block, Measuring, Plants

_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
_BINS = len(_THRESHOLDS) + 1
_MOST_SHARE = 0.02
"""Of the job's budget. It adds 1% to the noise of training."""
_FINE, _USELESS = 0.015, 0.06
"""The noise in a bin, as a share of the rows of the rarer side."""


def reserve(allocator: BudgetAllocator, labels: Target | None) -> Cost:
    """Nothing is spent where the noise would hide the figures."""
    if labels is None or not (flagged := default_flagged(labels)):
        return FREE
    share = float(total(np.array(labels.shares)[list(flagged)]))
    rarer = min(share, 1 - share)
    if allocator.noise(1, allocator.left.share(_MOST_SHARE)) > _USELESS * rarer:
        return FREE
    return allocator.take(allocator.share_for(1, 1.0, _FINE * rarer, most=_MOST_SHARE))


def assess(
    model: Model, plants: Plants, cost: Cost, auc: Figure | None
) -> Measuring[dict[str, Any] | None]:
    """`auc` is that on the held-out rows."""
    if cost == FREE or auc is None:
        return None
    flagged = list(default_flagged(model.header.target))

    def vectors(examples: Examples) -> list[NDArray[Any]]:
        truth = model.header.target.truth(examples)
        chances = model.outputs(examples)[:, flagged].sum(axis=1)
        bins = np.searchsorted(_THRESHOLDS, chances, "right") + _BINS * np.isin(truth, flagged)
        return [np.where(truth == -1, -1, bins)[:, None] == np.arange(2 * _BINS)]

    (sums,) = yield from plants.measure(
        "scores by label", vectors, [Block(2 * _BINS, 1.0, counts=True)], cost, "training", 1
    )
    counts, sigma = sums.totals(plants.names)
    negatives, positives = counts.reshape(2, _BINS)
    optimism = 2 * max(_auc(negatives, positives) - auc["value"], 0.0) + 0.01

    def added(bins: Floats) -> Noisy:
        return Noisy(float(total(bins)), len(bins) * sigma * sigma)

    def share(yes: Floats, no: Floats) -> Figure:
        mean = Mean.of_counts(added(yes), added(no))
        low, high = mean.interval()
        return figure(mean.value, max(low - optimism, 0.0), high) if mean.measured else figure(None)

    points = [
        {
            "threshold": threshold,
            "recall": share(positives[at:], positives[:at]),
            "precision": share(positives[at:], negatives[at:]),
        }
        for at, threshold in enumerate(_THRESHOLDS, 1)
    ]
    return {"labels": [model.labels[at] for at in flagged], "points": points}


def _auc(negatives: Floats, positives: Floats) -> float:
    beaten = (np.cumsum(negatives) - negatives / 2) / max(float(total(negatives)), 1.0)
    return min(float(total(beaten * positives)) / max(float(total(positives)), 1.0), 1.0)
