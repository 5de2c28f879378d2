"""The mimic model: what a model trained on clean rows would answer (De-Pois, Chen and others)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge

Values = NDArray[Any]

_PENALTY = 0.05
_TREES = 30
_CLEAR_MARGIN = 0.3
"""A label that loses by this much is replaced by the mimic's own for its second training."""
_USUAL_ERRORS = 4.5
"""In median errors. For Gaussian errors that is three standard deviations."""
_LEAST_SPREAD = 7
"""In mean errors. The trees' disagreement adds to it, so it excuses an error only where large."""


@dataclass(frozen=True)
class Examples:
    """Rows as features. The target is a number, or a label's index."""

    inputs: Values
    kernel: Values
    target: Values

    def take(self, rows: Values) -> Examples:
        return Examples(self.inputs[rows], self.kernel[rows], self.target[rows])


@dataclass(frozen=True)
class Answers:
    """The mimic's answer for each row."""

    outputs: Values
    """A number, or a row of one output for each label."""
    spread: Values | None
    """For numbers, the scale of each row's error."""

    @property
    def expected(self) -> Values:
        return self.outputs.argmax(axis=1) if self.spread is None else self.outputs

    def scores(self, target: Values) -> Values:
        """How strongly each target is contradicted."""
        if self.spread is not None:
            return np.asarray(np.abs(target - self.outputs).clip(max=1e100) / self.spread)
        own = target[:, None] == np.arange(self.outputs.shape[1])
        best_other = np.where(own, -np.inf, self.outputs).max(axis=1)
        return np.asarray(best_other - (self.outputs * own).sum(axis=1))


class Mimic:
    """Kernel ridge regression. For a table it is averaged with extremely randomised trees.

    `labels` counts the trusted rows' labels, and is 0 for a number. A higher index is a label
    that no trusted row has, and its output is 0.
    """

    def __init__(self, rows: Examples, labels: int, is_table: bool) -> None:
        self._labels = labels
        wanted = np.eye(labels, dtype=np.float32)[rows.target] if labels else rows.target
        self._ridge = Ridge(_PENALTY).fit(rows.kernel, wanted)
        self._trees, self._least_spread = None, 1.0
        if is_table:
            self._trees = ExtraTreesRegressor(
                _TREES, min_samples_leaf=2, max_features=0.5, random_state=0
            ).fit(rows.inputs, wanted)
        if not labels:
            errors = np.abs(self._ridge.predict(rows.kernel) - wanted)
            self._least_spread = max(_LEAST_SPREAD * float(errors.mean()), 1e-6)

    def answer(self, rows: Examples) -> Answers:
        outputs = self._ridge.predict(rows.kernel)
        spread = np.full(len(outputs), self._least_spread)
        if self._trees is not None:
            each = np.array([tree.predict(rows.inputs) for tree in self._trees.estimators_])
            outputs = (outputs + each.mean(axis=0)) / 2
            if not self._labels:
                spread += each.std(axis=0)
        return Answers(outputs, None if self._labels else spread)


def grown(trusted: Examples, doubted: Examples, labels: int, is_table: bool) -> Mimic:
    """A mimic of the trusted rows, trained again with the doubted rows that it has vetted.

    There is one such step, since each further one would let in more of a consistent poison.
    """
    first = Mimic(trusted, labels, is_table)
    if not len(doubted.target):
        return first
    answers = first.answer(doubted)
    scores = answers.scores(doubted.target)
    if labels:
        kept = (scores < 0) | (scores > _CLEAR_MARGIN)
        target = answers.expected
    else:
        kept, target = scores <= _USUAL_ERRORS * np.median(scores), doubted.target
    rows = Examples(
        np.vstack([trusted.inputs, doubted.inputs[kept]]),
        np.vstack([trusted.kernel, doubted.kernel[kept]]),
        np.concatenate([trusted.target, target[kept]]),
    )
    return Mimic(rows, labels, is_table)
