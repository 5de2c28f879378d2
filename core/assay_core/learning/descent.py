"""Train a linear head by noisy full-batch gradient descent, with Nesterov's momentum.

The step is the smaller of two: the largest that is stable, and the largest whose noise, summed over
all rounds, moves a score by about one unit. The model is a running average of the iterates.

Beside the gradient, a round releases a few gauges. For a number, they keep the bend of Huber's loss
near the size of the residuals. For classes, they undo the bias that clipping gives probabilities.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from assay_core.exact import Floats
from assay_core.learning.arrays import Singles
from assay_core.learning.features import Features
from assay_core.learning.learner import Pooled
from assay_core.learning.model import Model, softmax, weighed
from assay_core.learning.modelfile import Header
from assay_core.learning.target import Target
from assay_core.privacy.accounting import Cost
from assay_core.privacy.steps import Examples, Outer, Sum

_MOMENTUM = 0.7
_AVERAGING = 5.0
"""Round t has a weight of about t to this power in the average."""
_GAUGE = 0.2
"""The length of a row's gauges, where that of its gradient is 1."""
_LEAST_ROUNDS, _MOST_ROUNDS = 10, 30
_BEND = 0.45
"""A row's gradient is at full length once its probabilities are this far from its label."""
_FIRST_BEND = 0.8
_TERMS_PACE = 2.6
"""The weights of terms bear more noise, since most of it is cut off again."""
NOISE, RATE, RNOISE, RRATE, TC, RTC, SHIFT, PRIOR = 1.0, 10.0, 0.8, 1.2, 0.04, 0.5, 0.3, 1.0


@dataclass(frozen=True)
class State:
    round: int
    weights: Floats
    """(outputs, 1 + features), the intercept first."""
    velocity: Floats
    average: Floats
    drift: float
    """The variance that noise has given the weight of a term so far."""
    bend: float
    """The residual at which a row's gradient reaches its full length."""
    sharpness: float
    shifts: Floats
    """The model's scores are `sharpness` times those of `average`, plus `shifts`."""


@dataclass(frozen=True)
class Descent:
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
        needed = math.ceil(self._travel / self._stable(self.curvature))
        return self.asked_rounds or min(max(needed, _LEAST_ROUNDS), _MOST_ROUNDS)

    def start(self) -> State:
        weights = np.hstack([np.zeros((len(self.first), 1 + self.features.width)), self.first])
        bend = _FIRST_BEND if self.target.scale else _BEND
        return State(0, weights, np.zeros_like(weights), weights, 0.0, bend, 1.0, self._prior)

    def step(self, state: State) -> Sum:
        def measure(examples: Examples) -> list[Outer]:
            ones = np.full((len(examples), 1), math.sqrt(self.curvature), np.float32)
            blocks = [block for block in (ones, *self.features(examples)) if block.shape[1]]
            residuals, gauges = self._residuals(state, blocks, self.target.truth(examples))
            return [*(Outer(block, residuals) for block in blocks), Outer(_GAUGE * gauges)]

        size = state.weights.size + 1 + len(self.target.shares)
        return Sum("gradient", measure, size, self._reach, Cost(mu2=self.budget.mu2 // self.rounds))

    def advance(self, state: State, update: Pooled) -> State:
        outputs, dense = len(state.weights), 1 + self.features.width
        ends = [outputs, outputs * dense, state.weights.size]
        *parts, gauges = np.split(update.total / update.rows, ends)
        gradient = np.hstack([part.reshape(outputs, -1) for part in parts])

        # The rates for a number shrink with the residuals, and so does the noise that they let in.
        unit, pace = state.bend if self.target.scale else 1.0, self._travel / self.rounds
        rate = unit * min(pace, self._stable(self.curvature))
        terms_rate = unit * min(pace * _TERMS_PACE, self._stable(RTC if self.target.scale else TC))
        gradient[:, :dense] *= rate
        gradient[:, dense:] *= terms_rate
        velocity = _MOMENTUM * state.velocity - gradient
        weights = state.weights + velocity

        noise = update.sigma / update.rows
        wander = terms_rate * noise / (1 - _MOMENTUM)
        drift = state.drift + wander * wander
        share = (_AVERAGING + 1) / (state.round + _AVERAGING + 1)
        average = state.average + share * (self._thinned(weights, drift) - state.average)
        moved = replace(state, round=state.round + 1, drift=drift, velocity=velocity)
        moved = replace(moved, weights=weights, average=average)
        return self._steered(moved, gauges / _GAUGE, noise / _GAUGE)

    def model(self, state: State) -> Model:
        features, final = self.features, state.average * state.sharpness
        header = Header(target=self.target, encoding=features.encoding, recipe=features.recipe)
        bias = final[:, 0] * math.sqrt(self.curvature) + state.shifts
        head = {"weights": final[:, 1:].astype(np.float32), "bias": bias.astype(np.float32)}
        return Model(header, {**features.tensors, **head})

    def _residuals(self, state: State, blocks: list[Any], truth: Any) -> tuple[Singles, Singles]:
        """Each row's gradient with respect to its scores, of length at most 1, and its gauges."""
        from assay_core.learning import gradients

        ahead = self._thinned(state.weights + _MOMENTUM * state.velocity, state.drift)
        if self.target.scale:
            scores = weighed(blocks, ahead.astype(np.float32))
            residuals = gradients.of_huber(scores, truth, state.bend)
            beyond = np.where(np.abs(residuals) >= 1, 1, -1) * np.isfinite(truth)[:, None]
            return residuals, beyond.astype(np.float32)
        both = np.vstack([ahead, state.average * state.sharpness], dtype=np.float32)
        offsets = np.concatenate([self._prior, state.shifts], dtype=np.float32)
        scores, reported = np.hsplit(weighed(blocks, both) + offsets, 2)
        residuals = gradients.of_cross_entropy(scores, truth)
        residuals /= np.maximum(np.sqrt(np.vecdot(residuals, residuals)), state.bend)[:, None]
        # Both gauges have a mean of zero where the reported probabilities are calibrated.
        misses = gradients.of_cross_entropy(reported, truth)
        return residuals, np.hstack([np.vecdot(misses, softmax(reported))[:, None], misses])

    def _steered(self, state: State, gauges: Floats, noise: float) -> State:
        gauge = float(gauges[0])
        if self.target.scale:  # Two rows in five should lie beyond the bend.
            change = min(max((gauge + 0.2) * min(0.4, 0.1 / noise), -0.3), 0.3)
            return replace(state, bend=max(state.bend * (1 + change), 1e-4))
        change = min(max(gauge * min(2.0, 0.08 / noise), -0.25), 0.25)
        excess = gauges[1:] / (np.array(self.target.shares) + 3 * noise)
        shifts = state.shifts - SHIFT * np.clip(excess, -2, 2)
        return replace(state, sharpness=state.sharpness * (1 - change), shifts=shifts)

    def _thinned(self, weights: Floats, drift: float) -> Floats:
        """Soft-threshold the terms at the level of their noise, since most should be zero."""
        dense, cut = 1 + self.features.width, 1.1 * math.sqrt(drift)
        terms = weights[:, dense:]
        return np.hstack([weights[:, :dense], terms - np.clip(terms, -cut, cut)])

    def _stable(self, curvature: float) -> float:
        return (RRATE if self.target.scale else RATE * _BEND) / curvature

    @cached_property
    def _travel(self) -> float:
        """The sum of all rounds' rates. Noisier data gets more noise, or it would learn nothing."""
        wander = self.noise * self._reach / (1 - _MOMENTUM)
        allowed = (RNOISE if self.target.scale else NOISE) * math.sqrt(math.sqrt(wander / 0.005))
        return allowed / wander

    @cached_property
    def _reach(self) -> float:
        """The usual length of a row's vector: each block of features has a length of 1."""
        blocks = bool(self.features.width) + bool(self.first.size)
        return math.sqrt(blocks + self.curvature + _GAUGE * _GAUGE)

    @cached_property
    def _prior(self) -> Floats:
        """The logarithms of the labels' shares, by square roots, which are exact."""
        roots = np.array(self.target.shares or [1.0])
        for _ in range(20):
            roots = np.sqrt(roots)
        return np.ldexp(roots - 1, 20) * PRIOR
