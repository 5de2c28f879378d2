"""Choosing the members' weights from their cross-validated scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from assay_core.base.exact import Floats
from assay_core.data.conforming import Mask
from assay_requester.adapt.folds import FEWEST_EVENTS, Folds, Places, events
from assay_requester.adapt.members import Member

_MOST_ROWS = 5_000
_WEIGHT_PENALTY = 4.0
_LABEL_WEIGHT_PENALTY = 1.0
_BIAS_PENALTY = 10.0
_LEAST_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class Mix:
    """A weight for each member, and a bias for each output."""

    weights: Floats
    bias: Floats

    def __call__(self, scores: Floats) -> Floats:
        return np.tensordot(self.weights, scores, 1) + self.bias


class Stack:
    """Members, and the rows that may be used to weigh them. Any shared model comes first."""

    def __init__(
        self, members: Sequence[Member], truth: NDArray[Any], folds: Folds, usable: Mask
    ) -> None:
        self._scores = np.array([member.scores for member in members])
        self._alone = np.array([not member.uses_shared for member in members])
        self._trust = np.array([member.trust for member in members])
        self._truth, self._folds = truth, folds.folds
        self._usable = np.zeros(len(truth), bool)
        for fold in self._folds:
            self._usable[fold.test] = usable[fold.test]

    def cross_validated(self) -> Floats:
        """Each fold's scores, under weights that were chosen on its training rows only."""
        found = np.zeros(self._scores.shape[1:])
        for fold in self._folds:
            if fold.scored:
                found[fold.test] = self._mix(fold.training)(self._scores[:, fold.test])
        return found

    def final(self) -> Mix:
        return self._mix(np.arange(len(self._truth)))

    def _mix(self, rows: Places) -> Mix:
        rows = rows[self._usable[rows]]
        members, _, outputs = self._scores.shape
        if not len(rows):
            return Mix(np.full(members, 1 / members), np.zeros(outputs))
        if len(rows) > _MOST_ROWS:
            rows = np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False)
        scores, truth = self._scores[:, rows], self._truth[rows]
        if outputs == 1:
            return _for_numbers(scores[:, :, 0], truth)
        held, mix = np.unique(self._truth), Mix(np.zeros(members), np.zeros(outputs))
        scores, truth = scores[:, :, held], held.searchsorted(truth)
        used = self._alone | (self._alone[0] or _may_inform(scores[0], truth))
        found = _for_labels(scores[used], truth, self._trust[used])
        mix.weights[used], mix.bias[held] = found.weights, found.bias
        return mix


def _may_inform(scores: Floats, truth: Places) -> bool:
    """False where the true labels' scores are no higher than chance would make them."""
    if events(truth) < FEWEST_EVENTS:
        return True
    scores, hits = scores - scores.mean(axis=0), np.eye(scores.shape[1])[truth]
    hits -= hits.mean(axis=0)
    variance = ((scores.T @ scores) * (hits.T @ hits)).sum() / len(truth)
    return bool((scores * hits).sum() > np.sqrt(max(variance, 0)))


def _for_numbers(scores: Floats, truth: Floats) -> Mix:
    """The weighted mean, and the shift, with the least absolute error."""
    errors, members = scores - truth, len(scores)
    unit = max(float(np.median(np.abs(errors), axis=1).min()), 1e-9)
    errors = np.vstack([errors / unit, np.ones(len(truth))])
    penalties = np.r_[np.full(members, _WEIGHT_PENALTY), _BIAS_PENALTY] / len(truth)

    def loss(point: Floats) -> tuple[float, Floats]:
        misses = point @ errors
        sizes = np.sqrt(misses * misses + 0.04)
        slope = errors @ (misses / sizes) / len(truth) + 2 * penalties * point
        return float(sizes.mean() + penalties @ point**2), slope

    summed = np.r_[np.ones(members), 0]
    start = np.eye(members + 1)[np.abs(errors[:-1]).mean(axis=1).argmin()]
    found = optimize.minimize(
        loss,
        start,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * members + [(None, None)],
        constraints={"type": "eq", "fun": lambda x: summed @ x - 1, "jac": lambda _: summed},
    )
    point = found.x if found.fun <= loss(start)[0] and found.x[:-1].max() > 0.01 else start
    weights = np.where(point[:-1] > _LEAST_WEIGHT, point[:-1], 0)
    return Mix(weights / weights.sum(), point[-1:] * unit)


def _for_labels(scores: Floats, truth: Places, trust: Floats) -> Mix:
    """The weighted sum of scores with the least log loss. No member's weight is negative."""
    members, rows, labels = scores.shape
    shares = np.log(np.bincount(truth, minlength=labels) + 1.0)
    shares -= shares.mean()
    scores = scores - scores.mean(axis=2, keepdims=True)
    means = scores.mean(axis=1)
    spreads = np.sqrt(scores.var(axis=1).mean(axis=1)) + 1e-3
    # The part of each member's mean that follows the labels' shares has one common weight.
    along = means @ shares / (shares @ shares + 1e-9)
    terms = (scores - (along[:, None] * shares)[:, None]) / spreads[:, None, None]
    terms = np.vstack([terms.reshape(members, -1), np.tile(shares, rows)]).astype(np.float32)
    penalties = np.r_[np.full(members, _LABEL_WEIGHT_PENALTY), 0.01, np.full(labels, _BIAS_PENALTY)]
    hits, usual = (np.arange(rows), truth), np.r_[trust * spreads, 1, np.zeros(labels)]

    def loss(point: Floats) -> tuple[float, Floats]:
        mixed = (point[:-labels].astype(np.float32) @ terms).reshape(rows, labels) + point[-labels:]
        errors = special.softmax(mixed, axis=1)
        total = penalties @ (point - usual) ** 2 - np.log(errors[hits] + 1e-300).sum()
        errors[hits] -= 1
        slope = np.r_[terms @ errors.ravel().astype(np.float32), errors.sum(axis=0)]
        return float(total), slope + 2 * penalties * (point - usual)

    point = optimize.minimize(
        loss,
        usual,
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * members + [(None, None)] * (labels + 1),
        options={"maxiter": 50, "ftol": 1e-5},
    ).x
    weights = point[:members] / spreads
    return Mix(weights, point[-labels:] + (point[members] - weights @ along) * shares)
