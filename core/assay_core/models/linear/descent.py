"""Train a linear head by noisy full-batch gradient descent, with Nesterov's momentum.

The step is the smaller of two: the largest that is stable, and the largest whose noise, summed over
all rounds, moves a score by about one unit. The model is a running average of the iterates.

A round also releases calibration statistics. For a number, they keep Huber's delta near the size of
the residuals. For classes, they undo the bias that clipping gives probabilities.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats, logarithm, total
from assay_core.features import label_names
from assay_core.features.arrays import Float32Array
from assay_core.features.feature_map import Features
from assay_core.features.target import Target
from assay_core.models import gradients
from assay_core.models.header import Header
from assay_core.models.learner import Head, ParameterGroups
from assay_core.models.linear import groups
from assay_core.models.linear.predicting import weighed
from assay_core.models.model import Model
from assay_core.privacy.accounting import Cost
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import BatchedSum, Examples, Outer

_MOMENTUM = 0.7
_AVERAGING = 5.0
"""Round t has a weight of about t to this power in the average."""
_CALIBRATION = 0.2
"""The length of a row's calibration statistics, where that of its gradient is 1."""
_LEAST_ROUNDS, _MOST_ROUNDS = 16, 30
_INTERCEPT_SQUARE = 0.08
"""The intercept settles early, so its input needs only a small part of a row's square length."""
_ROWS_AT_ONCE, _TEXTS_AT_ONCE = 4_096, 16_384
"""So many rows' features stay in the cache. Each part of texts costs a pass over all terms."""
_SCORES_AT_ONCE = 1 << 18
_TERMS_RATE = 1.9
"""The weights of terms bear more noise, since most of it is cut off again."""


@dataclass(frozen=True)
class _Loss:
    """What the step depends on, for each loss."""

    first_delta: float
    stable: float
    """The largest safe product of the rate and the curvature."""
    noise: float
    """About how far noise may move a score."""
    terms_curvature: float


_HUBER = _Loss(first_delta=0.8, stable=1.0, noise=0.8, terms_curvature=0.5)
_CROSS_ENTROPY = _Loss(first_delta=0.45, stable=4.5, noise=1.4, terms_curvature=0.04)


@dataclass(frozen=True)
class State:
    """Where the descent stands after some rounds."""

    round: int
    weights: Floats
    """(outputs, 1 + features), the intercept first."""
    velocity: Floats
    average: Floats
    gradient: Floats
    damping: float
    """Scales the step. It halves whenever a step has overshot."""
    drift: float
    """The variance that noise has given the weight of a term, or without terms any weight."""
    delta: float
    """Huber's delta, or its like for classes: the residual at which a gradient is clipped."""
    sharpness: float
    shifts: Floats
    """The model's scores are `sharpness` times those of `average`, plus `shifts`."""


@dataclass(frozen=True)
class Descent:
    """The learner of a linear head."""

    features: Features
    target: Target
    first: Floats
    """The starting weights of the terms."""
    curvature: float
    """The largest variance of the dense features in any direction."""
    budget: Cost
    noise: float
    """The noise in a mean gradient of length 1, if one round spent the whole budget."""
    asked_rounds: int | None

    @cached_property
    def rounds(self) -> int:
        """Enough for stable steps to go as far as the noise allows."""
        needed = math.ceil(self._total_rate(self.noise) / self._loss.stable * self.curvature)
        return self.asked_rounds or min(max(needed, _LEAST_ROUNDS), _MOST_ROUNDS)

    @cached_property
    def parameter_groups(self) -> list[ParameterGroups]:
        """For classes: the calibration statistics, and the weights of each feature of an array."""
        if self.target.scale:
            return []
        outputs, features = self.target.outputs, self.features
        dense = outputs + np.arange(outputs * features.width).reshape(outputs, -1)
        found = self.bias_indices[outputs:, None], dense[:, features.of_arrays]
        return [group for group in found if group.size]

    @cached_property
    def bias_indices(self) -> NDArray[np.intp]:
        """The intercepts, and then the calibration statistics."""
        outputs, statistics = self.target.outputs, np.arange(1 + len(self.target.shares))
        return np.concatenate([np.arange(outputs), outputs * (1 + self.features.size) + statistics])

    @cached_property
    def head(self) -> Head:
        outputs, features = self.target.outputs, self.features
        places = np.arange(outputs * (1 + features.size))
        intercepts, *blocks = np.split(places, [outputs, outputs * (1 + features.width)])
        weights = np.hstack([block.reshape(outputs, -1) for block in blocks])
        return Head(intercepts, weights, self._intercept_input)

    def start(self) -> State:
        names = len(self.features.recipe.names)
        dense = label_names.first_weights(len(self.first), 1 + self.features.width, names)
        weights = np.hstack([dense, self.first])
        zeros, delta = np.zeros_like(weights), self._loss.first_delta
        return State(0, weights, zeros, weights, zeros, 1.0, 0.0, delta, 1.0, self._prior)

    def step(self, state: State) -> BatchedSum:
        weights = cache(lambda: self._scoring(state))

        def measure(examples: Examples, rows: slice = slice(None)) -> list[Outer]:
            truth = examples.memo(self.target, lambda: self.target.truth(examples))[rows]
            ones = np.full((len(truth), 1), self._intercept_input, np.float32)
            blocks = [block[rows] for block in self.features(examples)]
            scores = weighed(blocks, weights()[0])
            scores += weights()[1]
            residuals, statistics = self._residuals(state, scores, truth)
            return [
                *(Outer(block, residuals) for block in (ones, *blocks)),
                Outer(_CALIBRATION * statistics),
            ]

        size = state.weights.size + 1 + len(self.target.shares)
        cost = Cost(mu2=self.budget.mu2 // self.rounds)
        at_once = min(_ROWS_AT_ONCE, max(_SCORES_AT_ONCE // self.target.outputs, 256))
        at_once = _TEXTS_AT_ONCE if self.first.size else at_once
        return BatchedSum("gradient", measure, size, self._row_length, cost, rows_at_once=at_once)

    def advance(self, state: State, update: Pooled) -> State:
        outputs, dense = len(state.weights), 1 + self.features.width
        ends = [outputs, outputs * dense, state.weights.size]
        *parts, statistics = np.split(update.total / update.rows, ends)
        gradient = np.hstack([part.reshape(outputs, -1) for part in parts])

        noise = update.sigma / update.rows
        if _overshot(state.gradient, gradient, noise):
            state = replace(state, damping=state.damping / 2, velocity=np.zeros_like(gradient))

        # The rates for a number shrink with the residuals, and so does the noise that they let in.
        unit = state.damping * (state.delta if self.target.scale else 1.0)
        # There is more noise than was planned for once providers are lost or set aside.
        overall = max(self.noise, noise / self._row_length / math.sqrt(self.rounds))
        planned = self._total_rate(overall) / self.rounds
        rate = unit * min(planned, self._loss.stable / self.curvature)
        terms_rate = unit * min(
            planned * _TERMS_RATE, self._loss.stable / self._loss.terms_curvature
        )
        rates = np.where(np.arange(gradient.shape[1]) < dense, rate, terms_rate)
        velocity = _MOMENTUM * state.velocity - rates * gradient
        weights = state.weights + velocity

        deviation = (terms_rate if self.first.size else rate) * noise / (1 - _MOMENTUM)
        drift = state.drift + deviation * deviation
        share = (_AVERAGING + 1) / (state.round + _AVERAGING + 1)
        average = state.average + share * (self._denoised(weights, drift) - state.average)
        moved = replace(state, round=state.round + 1, drift=drift, velocity=velocity)
        moved = replace(moved, weights=weights, average=average, gradient=gradient)
        return self._calibrated(moved, statistics / _CALIBRATION, noise / _CALIBRATION)

    def model(self, state: State) -> Model:
        features, final = self.features, state.average * state.sharpness
        header = Header(target=self.target, encoding=features.encoding, recipe=features.recipe)
        bias = final[:, 0] * self._intercept_input + state.shifts
        head = {"weights": final[:, 1:].astype(np.float32), "bias": bias.astype(np.float32)}
        return Model(header, {**features.tensors, **head})

    def _scoring(self, state: State) -> tuple[Float32Array, Float32Array]:
        """The weights and offsets of the look-ahead's scores, and for classes then the model's."""
        ahead = self._denoised(state.weights + _MOMENTUM * state.velocity, state.drift)
        offsets = np.zeros(1)
        if not self.target.scale:
            ahead = np.vstack([ahead, state.average * state.sharpness])
            offsets = np.concatenate([self._prior, state.shifts])
        offsets = offsets + ahead[:, 0] * self._intercept_input
        return ahead[:, 1:].astype(np.float32), offsets.astype(np.float32)

    def _residuals(
        self, state: State, scores: Float32Array, truth: Any
    ) -> tuple[Float32Array, Float32Array]:
        """Each row's gradient with respect to its scores, at most 1 long, and its statistics."""
        if self.target.scale:
            residuals = gradients.of_huber(scores, truth, state.delta)
            beyond = np.where(np.abs(residuals) >= 1, 1, -1) * np.isfinite(truth)[:, None]
            return residuals, beyond.astype(np.float32)
        scores, reported = np.hsplit(scores, 2)
        residuals = gradients.of_cross_entropy(scores, truth)
        residuals /= np.maximum(np.sqrt(np.vecdot(residuals, residuals)), state.delta)[:, None]
        # Both statistics have a mean of zero where the reported probabilities are calibrated.
        chances = gradients.softmax(reported)
        statistics = np.empty((len(truth), 1 + chances.shape[1]), np.float32)
        statistics[:, 1:] = chances
        statistics[:, 0] = np.vecdot(gradients.less_labels(statistics[:, 1:], truth), chances)
        return residuals, statistics

    def _calibrated(self, state: State, statistics: Floats, noise: float) -> State:
        first = float(statistics[0])
        if self.target.scale:  # Adjust Huber's delta until 40% of the residuals exceed it.
            change = min(max((first + 0.2) * min(0.4, 0.1 / noise), -0.3), 0.3)
            return replace(
                state, delta=min(max(state.delta * (1 + change), 1e-4), _HUBER.first_delta)
            )
        change = min(max(first * min(2.0, 0.08 / noise), -0.25), 0.25)
        excess = statistics[1:] / (np.array(self.target.shares) + 3 * noise)
        shifts = state.shifts - 0.5 * np.clip(excess, -2, 2)
        return replace(state, sharpness=state.sharpness * (1 - change), shifts=shifts)

    def _denoised(self, weights: Floats, drift: float) -> Floats:
        """Shrink a table's groups, or soft-threshold the terms, most of which should be zero."""
        if self._groups.size:
            return np.hstack([weights[:, :1], groups.shrunk(weights[:, 1:], self._groups, drift)])
        dense, cut = 1 + self.features.width, 1.1 * math.sqrt(drift)
        terms = weights[:, dense:]
        return np.hstack([weights[:, :dense], terms - np.clip(terms, -cut, cut)])

    @cached_property
    def _groups(self) -> NDArray[np.intp]:
        return groups.groups_of(self.features)

    @cached_property
    def _intercept_input(self) -> float:
        return math.sqrt(min(self.curvature, max(_INTERCEPT_SQUARE, self.curvature / 4)))

    @property
    def _loss(self) -> _Loss:
        return _HUBER if self.target.scale else _CROSS_ENTROPY

    def _total_rate(self, noise: float) -> float:
        """The sum of all rounds' rates. Noisier data gets more noise, or it would learn nothing."""
        deviation = noise * self._row_length / (1 - _MOMENTUM)
        allowed = self._loss.noise * math.sqrt(math.sqrt(deviation / 0.005))
        return allowed / deviation

    @cached_property
    def _row_length(self) -> float:
        """The usual length of a row's vector: each block of features has a length of 1."""
        blocks, intercept = bool(self.features.width) + bool(self.first.size), self._intercept_input
        return math.sqrt(blocks + intercept * intercept + _CALIBRATION * _CALIBRATION)

    @cached_property
    def _prior(self) -> Floats:
        return logarithm(self.target.shares or [1.0])


def _overshot(before: Floats, now: Floats, noise: float) -> bool:
    """Whether the gradient has reversed by more than noise explains, so the step is too long."""
    swing = -float(total((before * now).ravel()))
    square = float(total((before * before).ravel()))
    signal = max(square - now.size * noise * noise, 0)
    return swing > 0.7 * signal + 2 * noise * math.sqrt(square)
