"""How much the plants really differ, and so what to expect at one that did not take part."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats, total
from assay_core.models.model import Model
from assay_core.privacy.steps import Examples
from assay_core.workflows.training.quality.estimates import Z_95, Figure
from assay_core.workflows.training.quality.sums import Plants, Sums

REACH = 2.0
"""A scaled number counts in a plant's mean up to this many spreads."""
_OTHER_OPERATING_POINT = 0.5
"""Plants whose mean inputs lie this many spreads apart have other operating points."""
_STUDENT = (12.7, 4.3, 3.2, 2.8, 2.6, 2.45, 2.4, 2.3)
"""The 97.5% quantile of Student's t, for 2 plants and up."""


def input_count(model: Model) -> int:
    return max(len(model.header.encoding.of("number")), 1)


def inputs(model: Model, examples: Examples) -> NDArray[Any]:
    """Each row's scaled numbers, at a length of at most 1."""
    encoding, count = model.header.encoding, input_count(model)
    if not encoding.of("number"):
        return np.zeros((len(examples), 1), np.float32)
    numbers = encoding.table(examples.rows)[:, :count]
    return np.asarray(np.clip(numbers, -REACH, REACH) / (REACH * math.sqrt(count)))


def inputs_differ(sums: Sums, plants: Plants) -> bool:
    """`sums` are those of `inputs` over the training rows."""
    deviations = spread_of_means(sums, plants)
    return bool(deviations.max() * REACH * math.sqrt(len(deviations)) > _OTHER_OPERATING_POINT)


def spread_of_means(sums: Sums, plants: Plants) -> Floats:
    """For each entry, the standard deviation of the plants' true means over their training rows."""
    rows = [plants.rows([name], "training") for name in plants.names]
    counts = np.array([max(count.value, count.error, 1.0) for count in rows])[:, None]
    means = np.clip(np.array([sums.by_plant[name] for name in plants.names]) / counts, -1, 1)
    uncounted = np.array([count.variance for count in rows])[:, None] * means * means
    chance = counts / means.shape[1]
    return _deviation(means, (sums.sigma * sums.sigma + uncounted + chance) / (counts * counts))


def spread_of_figures(figures: Sequence[Figure]) -> float:
    """The standard deviation of the plants' true figures."""
    known = [figure for figure in figures if figure["value"] is not None]
    values = np.array([figure["value"] for figure in known])[:, None]
    errors = np.array([_half_width(figure) / Z_95 for figure in known])[:, None]
    return float(_deviation(values, errors * errors + 1e-300)[0])


def prediction_factor(plants: int) -> float:
    """A further plant lies within this many standard deviations of these plants' mean, at 95%."""
    return _STUDENT[min(plants - 2, len(_STUDENT) - 1)] * math.sqrt(1 + 1 / plants)


def _half_width(figure: Figure) -> float:
    low, high = figure["interval"]
    return float(max(figure["value"] - low, (high or 0.0) - figure["value"]))


def _deviation(means: Floats, variances: Floats) -> Floats:
    """DerSimonian and Laird's estimate for each column. It is 0 unless Cochran's Q stands out."""
    freedom = len(means) - 1
    if freedom < 1:
        return np.zeros(means.shape[1])
    weights = 1 / variances
    weight = total(weights)
    offsets = means - total(weights * means) / weight
    q = total(weights * offsets * offsets)
    between = (q - freedom) / (weight - total(weights * (weights / weight)) + 1e-300)
    stands_out = q > freedom + 4 * math.sqrt(2 * freedom) + 6
    return np.sqrt(np.where(stands_out, np.maximum(between, 0), 0.0))
