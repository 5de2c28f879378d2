"""Membership inference on a delivered model, as an audit in one run (Steinke et al. 2023).

A fair coin puts each candidate row in or out. The attacker calls the half of each label with the
lower loss members. Under μ-GDP no guess is right with a chance above Φ(μ/2).
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from assay.simulation import simulate
from assay_core.data.manifest import Column
from assay_core.models.task import Task
from assay_core.privacy.steps import Examples

CANDIDATES = 2_000
_LABELS = np.array(list("abcdefghij"), object)
_SHAPE = (32, 32)


@dataclass(frozen=True)
class Inference:
    allowed: float
    ordinary: float
    canaries: float
    """The shares of right guesses."""
    error: float = 0.5 / math.sqrt(CANDIDATES)


def attack(model, epsilon):
    """Ordinary images show their label. Canaries are noise under a label drawn by lot."""
    task = Task(
        target=Column(name="label", type="category", categories=tuple(_LABELS)),
        features=(Column(name="image", type="array", shape=_SHAPE),),
        model=model,
        epsilon=epsilon,
    )
    return Inference(stats.norm.cdf(task.cost.mu / 2), _right(task, 1.0), _right(task, 0.0))


def _right(task, signal):
    draw, rows = np.random.default_rng(), np.arange(CANDIDATES)
    labels, inside = draw.integers(len(_LABELS), size=CANDIDATES), draw.random(CANDIDATES) < 0.5
    images = draw.standard_normal((CANDIDATES, *_SHAPE), np.float32)
    images[rows, 3 * labels] += signal
    # A sole provider is the worst case: nobody else's noise hides its rows.
    delivered = simulate(task, [{"image": images[inside], "label": _LABELS[labels[inside]]}]).model
    odds = np.log(delivered.outputs(Examples({"image": images})) + 1e-300)
    fits = odds[rows, labels] - odds.mean(axis=1)
    usual = np.array([np.median(fits[labels == label]) for label in range(len(_LABELS))])
    return float(np.mean((fits > usual[labels]) == inside))
