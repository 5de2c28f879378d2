"""Quick looks at a model during training. They steer the job, and are never shown as figures."""

from __future__ import annotations

import math

import numpy as np

from assay_core.base.exact import Floats
from assay_core.models.model import Model
from assay_core.privacy.accounting import Cost
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import Examples, Outer, Sum
from assay_core.workflows.training.quality.estimates import Z_95

_ERROR_REACH = 2.0
"""An error counts in full up to this many of the model's error scales."""


def check_step(model: Model, cost: Cost, name: str) -> Sum:
    """For each held-out row: ½, the model's loss − ½, and the baseline's loss − ½."""

    def measure(examples: Examples) -> list[Outer]:
        outputs = model.outputs(examples)
        if model.labels:
            truth = model.header.target.truth(examples)
            guesses = (outputs.argmax(axis=1), model.baseline.argmax())
            losses = [np.where(truth == -1, np.nan, guess != truth) for guess in guesses]
        else:
            truth, far = examples.rows[model.target.name], _ERROR_REACH * model.error_scale
            losses = [
                np.minimum(abs(guess - truth) / far, 1) for guess in (outputs, model.baseline)
            ]
        return [Outer(np.column_stack([np.ones(len(truth)), *losses]) - 0.5)]

    return Sum(name, measure, size=3, clip=math.sqrt(3) / 2, cost=cost, part="held_out")


def loss(sums: Floats, sigma: float, at: int) -> tuple[float, float]:
    """The mean loss of the model (`at` 1) or of the baseline (2), and its standard error."""
    rows = max(2 * float(sums[0]), 1.0)
    mean = min(max(0.5 + float(sums[at]) / rows, 0.0), 1.0)
    noise = sigma * sigma * (1 + 4 * (mean - 0.5) * (mean - 0.5)) / rows
    return mean, math.sqrt((noise + mean * (1 - mean)) / rows)


def reached(model: Model, checked: Pooled, goal: float) -> bool:
    """Whether the goal, an MAE or an accuracy, is met with room for the noise."""
    mean, error = loss(checked.total, checked.sigma, 1)
    worst = min(mean + Z_95 * error, 1.0)
    return 1 - worst >= goal if model.labels else worst * _ERROR_REACH * model.error_scale <= goal
