"""A joined model's quality on held-out ids, although no owner knows a row's prediction.

With two owners, and a number or two labels, the partner's part of a row's score is one number. The
partner encrypts the bin that it falls into. The leader measures the row once for every bin, and the
product picks out the true one. So the report is the same as that of any other model.

Otherwise only squared errors can be had from products of two owners' values.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from assay_core.aggregation.calls import Calling
from assay_core.base.exact import Floats, product
from assay_core.data.manifest import Column
from assay_core.features.encoding import Encoding
from assay_core.features.scaling import Scale
from assay_core.features.target import Target
from assay_core.models.model import Model
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.joint import LEADER, Factor, Product
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.row_counts import RowCount
from assay_core.privacy.steps import Examples, Sum
from assay_core.workflows.joins import squared_errors
from assay_core.workflows.joins.features import OwnFeatures
from assay_core.workflows.joins.fitting import Fit, Fitting
from assay_core.workflows.joins.overlap import Overlap
from assay_core.workflows.joins.parts import linear_model
from assay_core.workflows.joins.sums import BOTH, encrypted, shared_sums
from assay_core.workflows.state import JobState, answered
from assay_core.workflows.training.quality import classification, report
from assay_core.workflows.training.quality.estimates import figure
from assay_core.workflows.training.quality.summary import summary

_PARTNER = 1
_BINS = 48
_INNER, _OUTER = 3.0, (4.0, 5.5, 8.0, 12.0)
"""Most bins lie evenly within three standard deviations. A few more lie this far out."""
_MOST_HELD_OUT = 0.2
_ROWS_A_NOISE, _LEAST_ROWS, _MOST_ROWS = 450.0, 800, 4_000
_FIRST_SHARE = 0.55
"""Of the held-out ids' budget, for the steps that other models take on their training rows."""
_SCORE_SPREAD = 1_024.0
_ALL = "the shared ids"


def held_out_share(overlap: Overlap, cost: Cost, target: Target) -> float:
    wanted = max(_ROWS_A_NOISE / cost.mu, _LEAST_ROWS)
    wanted *= 2.5 if classification.has_rare_labels(target.shares) else 1
    return min(min(wanted, _MOST_ROWS) / overlap.labelled.rows, _MOST_HELD_OUT)


def assess(
    state: JobState, overlap: Overlap, features: Sequence[OwnFeatures], fitting: Fitting, fit: Fit
) -> Calling[dict[str, Any]]:
    target = fitting.coding.target
    if len(features) == 2 and target.outputs <= 2:
        found = yield from _by_bins(state, overlap, _Scores.of(features, fitting, fit))
    else:
        found = yield from squared_errors.assess(state, overlap, features, fitting, fit)
    return found | {"providers": {}, "provider_spread": None, "new_plant": None}


@dataclass(frozen=True)
class _Scores:
    """The two owners' parts of the score, or for two labels of the log odds."""

    target: Target
    leader: OwnFeatures
    partner: OwnFeatures
    bins: Floats
    """The values that stand for the partner's part."""

    @classmethod
    def of(cls, features: Sequence[OwnFeatures], fitting: Fitting, fit: Fit) -> _Scores:
        target, span = fitting.coding.target, fitting.spans[_PARTNER]
        odds = np.array([[1.0]] if target.scale else [[-1.0], [1.0]])
        weights, bias = product(fit.weights, odds), product(fit.bias[None], odds)[0]
        inner = _BINS - 2 * len(_OUTER)
        even = (np.arange(inner) * 2 / (inner - 1) - 1) * _INNER
        steps = np.concatenate([-np.array(_OUTER[::-1]), even, _OUTER])
        centre = product(fitting.moments.mean[None, span], weights[span])[0, 0]
        bins = centre + steps * math.sqrt(fitting.variance_of(weights[:, 0], _PARTNER))
        leader = features[LEADER].times(weights[fitting.spans[LEADER]]).plus(bias)
        return cls(target, leader, features[_PARTNER].times(weights[span]), bins)

    @property
    def column(self) -> str:
        return "score" if self.target.column.name != "score" else "scores"

    @property
    def model(self) -> Model:
        """It gives the joined model's outputs, from a column that holds the whole score."""
        encoding = Encoding(
            features=(Column(name=self.column, type="number"),),
            scales={self.column: (Scale(centre=0, spread=_SCORE_SPREAD),)},
            categories={},
        )
        weights = np.array([[0.0, _SCORE_SPREAD][-self.target.outputs :]])
        none = np.zeros((1, 0))
        return linear_model(self.target, encoding, none, none[0], weights, 0 * weights[0])

    def in_bins(self, examples: Examples) -> Any:
        nearest = np.searchsorted((self.bins[1:] + self.bins[:-1]) / 2, self.partner(examples))
        return nearest == np.arange(_BINS)

    def for_each_bin(self, step: Sum, examples: Examples) -> Any:
        name = self.target.column.name
        scores = (self.leader(examples) + self.bins).ravel()
        rows = Examples({name: np.repeat(examples.rows[name], _BINS), self.column: scores})
        blocks = step.measure(rows)
        assert all(block.left is None for block in blocks)
        return np.hstack([block.right for block in blocks])


def _by_bins(state: JobState, overlap: Overlap, scores: _Scores) -> Calling[dict[str, Any]]:
    assert state.held_out
    shared, share = overlap.sampled(state.held_out, 2 * _MOST_ROWS)
    left = Factor(_PARTNER, scores.in_bins, 1, 1.0, _BINS)
    inbox = yield from encrypted(state, shared, [(left, LEADER)], "held_out")
    rows, noise = overlap.labelled.rows * share, overlap.labelled.noise * share

    def joined(step: Sum) -> Calling[dict[str, Pooled]]:
        right = Factor(LEADER, partial(scores.for_each_bin, step), step.size, step.clip, _BINS)
        both = Product(left, right, Cost(mu2=max(step.cost.mu2, 1)))
        sums = yield from shared_sums(state, step.name, shared, {}, [both], inbox, "held_out")
        return {_ALL: Pooled(sums.products[0][0], rows, both.sigma * BOTH)}

    # The report's two parts are here the same held-out ids, so each is half of twice as many.
    count = RowCount(rows=2 * rows, noise=2 * math.sqrt(noise * noise + rows / 2))
    first, rest = (state.held_out_room.share(part) for part in (_FIRST_SHARE, 0.99 - _FIRST_SHARE))
    measuring = report.assess(
        scores.model, {_ALL: count}, 0.5, "gaussian", first, lambda: rest, for_thresholds=FREE
    )
    found: dict[str, Any] = yield from answered(measuring, joined)
    found |= {"not_covered": [], "new_plant": None}
    if scores.target.scale and found["value"] is not None:
        width = float(scores.bins[_BINS // 2] - scores.bins[_BINS // 2 - 1])
        found |= _widened(found, width * scores.target.scale.spread)
    return found | {"summary": summary(found)}


def _widened(found: dict[str, Any], width: float) -> dict[str, Any]:
    """Bins of this width add to the error, and more so where the true errors are small."""
    value, (low, high) = found["value"], found["interval"]
    added = min(width * width / (8 * value), width / 2) if value else width / 2
    return figure(value, max(low - added, 0.0), high)
