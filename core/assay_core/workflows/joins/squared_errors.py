"""The quality of a join of more than two owners or labels: its squared error on held-out ids."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from assay_core.aggregation.calls import Calling
from assay_core.base.exact import Floats, length, product, total
from assay_core.privacy.joint import LEADER
from assay_core.privacy.pooled import Noisy
from assay_core.privacy.steps import Examples
from assay_core.workflows.joins.features import OwnFeatures
from assay_core.workflows.joins.fitting import Coding, Fit, Fitting
from assay_core.workflows.joins.moments import Moments, Vectors, clipped, moments
from assay_core.workflows.joins.overlap import Overlap
from assay_core.workflows.state import JobState
from assay_core.workflows.training.quality.estimates import Z_95, Z_CLAIM, figure, verdict

_REACH, _LABELS_REACH = 3.0, 2.2
"""An owner's term counts up to this many of its standard deviations."""
_FLAG = 0.7
"""The entry that counts the rows beyond that."""
_FEW_BEYOND = 0.02
"""With more such rows than this for each owner, only a lower bound is given."""


def assess(
    state: JobState, overlap: Overlap, features: Sequence[OwnFeatures], fitting: Fitting, fit: Fit
) -> Calling[dict[str, Any]]:
    """A row's error is a sum of one term for each owner, so its square is a sum of products."""
    coding, width = fitting.coding, fitting.coding.width
    vectors, reaches = [], []
    for owner, (own, span) in enumerate(zip(features, fitting.spans, strict=True)):
        part = own.plus(-fitting.moments.mean[span]).times(fit.slopes[span])
        variance = math.fsum(fitting.variance_of(w, owner) for w in fit.slopes.T if own.width)
        reach = (_REACH if coding.target.scale else _LABELS_REACH) * math.sqrt(variance)
        if owner == LEADER:
            part, far = part.plus(fitting.target_mean), coding.length
            reach = math.sqrt(reach * reach + far * far) if coding.target.scale else far + reach / 2
        reaches.append(reach)
        term = partial(_term, part, coding if owner == LEADER else None, reaches[-1])
        vectors.append(Vectors(term, width + 1, math.sqrt(1 + _FLAG * _FLAG)))
    found = yield from moments(state, overlap, vectors, state.held_out_room, "held_out")
    error = _mean_square(found, reaches, width)
    flags = [span.stop - 1 for span in found.spans]
    beyond, doubt = total(found.mean[flags]) / _FLAG, length(found.mean_noise[flags]) / _FLAG
    bounded = bool(beyond < _FEW_BEYOND * len(flags) + 2 * doubt)

    noise = float(fitting.moments.noise[0, 0])
    baseline = Noisy(fitting.target_variance, noise * noise * width)
    gain = baseline + error * -1
    least = gain.value - Z_CLAIM * gain.error if bounded else 0.0
    beats = verdict(least, gain.value + Z_CLAIM * gain.error)
    report: dict[str, Any] = {
        "unit": coding.target.column.unit,
        "held_out_rows": round(found.rows),
        "beats_baseline": beats,
        "not_covered": [],
    }
    verb = {True: "beats", False: "does not beat"}
    against = (
        "Whether the model beats a constant answer could not be measured."
        if beats is None
        else f"By its squared error, the model {verb[beats]} a constant answer."
    )
    advice = "To know more, run `assay evaluate` on rows that have all of the columns."
    if not (scale := coding.target.scale):
        headline = "Accuracy cannot be measured in a join of more than two owners or labels."
        report |= figure(None) | {"measure": "accuracy", "baseline": figure(None)}
        return report | {"summary": f"{headline} {against} {advice}"}
    rmse = _root(error, scale.spread * coding.spreads, bounded, baseline.value)
    report |= rmse | {"measure": "rmse", "baseline": figure(None)}
    return report | {"summary": f"{_headline(rmse)} {against} {advice}"}


def _term(part: OwnFeatures, coding: Coding | None, reach: float, examples: Examples) -> Any:
    terms = (part(examples) - (coding.unclipped(examples) if coding else 0)) / reach
    return np.column_stack([clipped(terms), (np.vecdot(terms, terms) > 1) * _FLAG])


def _mean_square(found: Moments, reaches: Sequence[float], width: int) -> Noisy:
    summing: Floats = np.vstack([np.eye(width + 1, width) * reach for reach in reaches])
    bias = product(found.mean[None], summing)[0]
    spread = np.diag(product(summing.T, product(found.covariance, summing)))
    value = float(total(spread) + total(bias * bias))
    # An entry between two owners stands in the sum twice.
    squares = total((summing * summing).T)
    errors = found.noise * found.noise * squares[:, None] * squares / width
    variance = 2 * float(total(errors.ravel()) - total(np.diag(errors)) / 2)
    return Noisy(value, variance + 4 * value * value / found.rows)


def _root(error: Noisy, unit: float, bounded: bool, baseline: float) -> dict[str, Any]:
    if Z_95 * error.error > 2 * max(baseline, error.value):
        return figure(None)
    ends = (error.value + side * Z_95 * error.error for side in (0, -1, 1))
    value, low, high = (math.sqrt(max(end, 0.0)) * unit for end in ends)
    return figure(value, low, high if bounded else None) if value else figure(None)


def _headline(own: dict[str, Any]) -> str:
    if own["value"] is None:
        return "The error could not be measured: the held-out rows are too few for this ε."
    low, high = own["interval"]
    if high is None:
        return f"RMSE at least {low:.3g} on held-out rows. Large errors could not be measured."
    return (
        f"RMSE {own['value']:.3g} ({low:.3g} to {high:.3g}) on held-out rows, where a rare, "
        "far-out value counts only in part."
    )
