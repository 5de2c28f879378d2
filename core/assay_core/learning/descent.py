"""Train a linear head by noisy full-batch gradient descent."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from assay_core.exact import Floats
from assay_core.learning.features import Features
from assay_core.learning.learner import Pooled
from assay_core.learning.model import Model, weighed
from assay_core.learning.modelfile import Header
from assay_core.learning.target import Target
from assay_core.privacy.accounting import Cost
from assay_core.privacy.steps import Examples, Outer, Sum

MOMENTUM = 0.7
BEND = 0.5
INTERCEPT = 0.3
NOISE = 1.0
RATE = 4.0
AVERAGE = 3.0
RNOISE = 0.3
RRATE = 1.0
RBEND = 0.3


@dataclass(frozen=True)
class State:
    round: int
    weights: Floats
    """(outputs, 1 + features), the intercept first."""
    velocity: Floats
    average: Floats


@dataclass(frozen=True)
class Descent:
    features: Features
    target: Target
    rounds: int
    cost: Cost
    curvature: float
    """The largest variance of the features in any direction."""
    noise: float
    """The noise in each entry of a round's mean gradient."""

    @property
    def _intercept(self) -> float:
        return min(INTERCEPT, math.sqrt(self.curvature))

    @property
    def _reach(self) -> float:
        blocks = bool(self.features.width) + bool(self.features.recipe.buckets)
        return math.sqrt(blocks + self._intercept * self._intercept)

    def start(self) -> State:
        zeros = np.zeros((self.target.outputs, 1 + self.features.size))
        return State(0, zeros, zeros, zeros)

    def step(self, state: State) -> Sum:
        def measure(examples: Examples) -> list[Outer]:
            from assay_core.learning import gradients

            ones = np.full((len(examples), 1), self._intercept, np.float32)
            blocks = [ones, *self.features(examples)]
            ahead = state.weights + MOMENTUM * state.velocity
            scores = weighed(blocks, ahead.astype(np.float32))
            truth = self.target.truth(examples)
            if self.target.scale:
                residuals = gradients.of_huber(scores, truth, RBEND)
            else:
                residuals = gradients.of_cross_entropy(scores, truth) / np.float32(BEND)
            return [Outer(block, residuals) for block in blocks if block.shape[1]]

        return Sum("gradient", measure, state.weights.size, self._reach, self.cost)

    def advance(self, state: State, update: Pooled) -> State:
        outputs = self.target.outputs
        parts = np.split(update.total, [outputs, outputs * (1 + self.features.width)])
        gradient = np.hstack([part.reshape(outputs, -1) for part in parts]) / update.rows
        stable, allowed = (RRATE * RBEND, RNOISE) if self.target.scale else (RATE * BEND, NOISE)
        wander = self.noise * self._reach * math.sqrt(self.rounds) / (1 - MOMENTUM)
        rate = min(stable / self.curvature, allowed / wander)
        velocity = MOMENTUM * state.velocity - rate * gradient
        weights = state.weights + velocity
        share = (AVERAGE + 1) / (state.round + AVERAGE + 1)
        average = state.average + share * (weights - state.average)
        return State(state.round + 1, weights, velocity, average)

    def model(self, state: State) -> Model:
        features = self.features
        header = Header(target=self.target, encoding=features.encoding, recipe=features.recipe)
        head = {"weights": state.average[:, 1:], "bias": state.average[:, 0] * self._intercept}
        singles = {name: tensor.astype(np.float32) for name, tensor in head.items()}
        return Model(header, {**features.tensors, **singles})
