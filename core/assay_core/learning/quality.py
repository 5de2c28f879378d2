"""The quality report: how the delivered model does on rows that it was not trained on.

Every figure is a ratio of noisy sums, with a 95% interval that covers both the privacy noise and
the number of rows. The report stands in the model file, so it uses exact arithmetic only.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from assay_core.exact import Floats, total
from assay_core.learning.learner import Pooled
from assay_core.learning.model import Model
from assay_core.privacy.accounting import Cost
from assay_core.privacy.steps import Examples, Outer, Sum

_Z = 1.96
_ERROR_REACH = 2.0
"""An error counts in full up to this many of the model's error scales."""
_ODDS = np.array([-3.0, -2.0, -1.0, 0.0, 0.75, 1.5, 2.25, 3.0, 4.0])
"""The edges of the histograms behind the AUC: log odds, less those of the label's share."""
_BINS = len(_ODDS) + 1

Figure = dict[str, Any]


def headline_step(
    model: Model, cost: Cost, name: str = "quality", reach: float | None = None
) -> Sum:
    """For each labelled row: ½, the model's loss − ½, and the baseline's loss − ½."""

    def measure(examples: Examples) -> list[Outer]:
        outputs = model.outputs(examples)
        if model.labels:
            truth = model.header.target.truth(examples)
            guesses = (outputs.argmax(axis=1), model.baseline.argmax())
            losses = [np.where(truth == -1, np.nan, guess != truth) for guess in guesses]
        else:
            truth, far = examples.rows[model.target.name], reach or _ERROR_REACH * model.error_scale
            losses = [
                np.minimum(abs(guess - truth) / far, 1) for guess in (outputs, model.baseline)
            ]
        return [Outer(np.column_stack([np.ones(len(truth)), *losses]) - 0.5)]

    return Sum(name, measure, size=3, clip=math.sqrt(3) / 2, cost=cost, part="held_out")


def second_step(model: Model, headline: Pooled, cost: Cost) -> Sum:
    """For classes, the figures by label. For numbers, the error again, over a narrower reach."""
    if model.labels:
        return _class_step(model, cost)
    return headline_step(model, cost, "quality, sharpened", _narrowed(model, headline))


def _narrowed(model: Model, headline: Pooled) -> float:
    """Five times the highest MAE that the first look allows: hardly an error is larger."""
    mean, error = loss(headline.total, headline.sigma, 1)
    return min(5 * (mean + _Z * error), 1.0) * _ERROR_REACH * model.error_scale


def _class_step(model: Model, cost: Cost) -> Sum:
    """Hits and misses for each label, and the two histograms of scores that give the AUC."""
    classes = len(model.labels)

    def measure(examples: Examples) -> list[Outer]:
        outputs = np.clip(model.outputs(examples), 1e-12, 1 - 1e-12)
        truth = model.header.target.truth(examples)
        own = truth[:, None] == np.arange(classes)
        hit = (outputs.argmax(axis=1) == truth)[:, None]
        shares = np.clip(model.baseline, 1e-6, 1 - 1e-6)
        odds = np.log(outputs / (1 - outputs)) - np.log(shares / (1 - shares))
        bins = np.searchsorted(_ODDS, odds)
        # Two labels: the rarer one's score. More: every label's, one against the rest.
        counted = np.arange(classes) == shares.argmin() if classes == 2 else np.ones(classes, bool)
        histograms = [
            np.column_stack([(side & counted & (bins == b)).sum(axis=1) for b in range(_BINS)])
            for side in (own, ~own)
        ]
        row = np.hstack([own & hit, own & ~hit, histograms[0], histograms[1] / (classes - 1)])
        return [Outer(row * (truth >= 0)[:, None])]

    clip = math.sqrt(2 if classes == 2 else 3)
    return Sum("quality by label", measure, 2 * (classes + _BINS), clip, cost, "held_out")


def reached(model: Model, headline: Pooled, goal: float) -> bool:
    """Whether the goal is met with room for the noise."""
    low, high = _in_units(model, loss(headline.total, headline.sigma, 1))["interval"]
    return bool(low >= goal if model.labels else high <= goal)


def report(
    model: Model, headline: Pooled, second: Pooled, providers: Sequence[Pooled]
) -> dict[str, Any]:
    """`providers` are each one's own release of the step that gives the model's figure."""
    reach = None if model.labels else _narrowed(model, headline)
    source = headline if model.labels else second
    own = _in_units(model, loss(source.total, source.sigma, 1), reach)
    trivial = _in_units(model, loss(headline.total, headline.sigma, 2))
    gain = (own["value"] - trivial["value"]) * (1 if model.labels else -1)
    doubts = [(figure["interval"][1] - figure["interval"][0]) / 2 for figure in (own, trivial)]
    figures = [_in_units(model, loss(p.total, p.sigma, 1), reach)["value"] for p in providers]
    found = {
        "measure": "accuracy" if model.labels else "mae",
        "unit": model.target.unit,
        **own,
        "baseline": trivial,
        "beats_baseline": gain > math.sqrt(doubts[0] * doubts[0] + doubts[1] * doubts[1]),
        "provider_spread": [min(figures), max(figures)] if figures else None,
        "held_out_rows": max(round(2 * float(source.total[0])), 0),
    }
    if model.labels:
        classes = len(model.labels)
        hits, misses, *_ = np.split(second.total, [classes, 2 * classes])
        found["recall"] = {
            label: _recall(hit, miss, second.sigma)
            for label, hit, miss in zip(model.labels, hits.tolist(), misses.tolist(), strict=True)
        }
        found["auc"] = _auc(*np.split(second.total[2 * classes :], 2), sigma=second.sigma)
    return found | {"summary": _summary(found, worse=gain <= 0)}


def loss(sums: Floats, sigma: float, at: int) -> tuple[float, float]:
    """A mean loss in [0, 1], and its standard error."""
    rows = max(2 * float(sums[0]), 1.0)
    mean = min(max(0.5 + float(sums[at]) / rows, 0.0), 1.0)
    noise = sigma * sigma * (1 + 4 * (mean - 0.5) * (mean - 0.5)) / rows
    return mean, math.sqrt((noise + mean * (1 - mean)) / rows)


def _in_units(model: Model, mean: tuple[float, float], reach: float | None = None) -> Figure:
    if model.labels:
        return _figure(1 - mean[0], mean[1])
    return _figure(*mean, scale=reach or _ERROR_REACH * model.error_scale)


def _figure(value: float, error: float, scale: float = 1.0) -> Figure:
    low, value, high = (
        float(f"{min(max(value + side * _Z * error, 0.0), 1.0) * scale:.4g}") for side in (-1, 0, 1)
    )
    return {"value": value, "interval": [low, high]}


def _recall(hits: float, misses: float, sigma: float) -> Figure | None:
    """None where the label's held-out rows are lost in the noise."""
    rows = hits + misses
    if rows < 4 * sigma:
        return None
    share = min(max(hits / rows, 0.0), 1.0)
    noise = sigma * sigma * (1 - 2 * share * (1 - share)) / rows
    return _figure(share, math.sqrt((noise + share * (1 - share)) / rows))


def _auc(positives: Floats, negatives: Floats, *, sigma: float) -> Figure | None:
    """The chance that a true label outscores a false one, with the delta method's error."""
    ups, downs = float(total(positives)), float(total(negatives))
    if min(ups, downs) < 2 * sigma * math.sqrt(_BINS):
        return None
    beaten = (np.cumsum(negatives) - negatives / 2) / downs
    beating = 1 - (np.cumsum(positives) - positives / 2) / ups
    auc = float(total(positives * beaten)) / ups
    variance = sum(
        float(total((np.maximum(counts, 0) + sigma * sigma) * (part - auc) * (part - auc)))
        / (n * n)
        for counts, part, n in ((positives, beaten, ups), (negatives, beating, downs))
    )
    return _figure(auc, math.sqrt(variance))


def _summary(found: dict[str, Any], worse: bool) -> str:
    if found["measure"] == "mae":
        name, trivial = "MAE", "always answering the typical value"
    else:
        name, trivial = "Accuracy", "always answering the commonest label"
    if found["beats_baseline"]:
        verdict = "The model beats"
    elif worse:
        verdict = "The model does not beat"
    else:
        verdict = "The held-out rows are too few to show that the model beats"
    low, high = found["interval"]
    return (
        f"{name} {found['value']:g} ({low:g} to {high:g}) on held-out rows. "
        f"{verdict} the baseline of {trivial} ({found['baseline']['value']:g})."
    )
