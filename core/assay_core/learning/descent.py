"""Train a linear head by noisy full-batch gradient descent, with Nesterov's momentum.

A round's release holds the gradient, and a few gauges that steer the rest: for numbers, how large
the residuals are; for classes, how well the probabilities are calibrated.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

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

MOMENTUM = 0.7
BEND = 0.5
INTERCEPT = 0.3
NOISE = 1.0
RATE = 10.0
AVERAGE = 3.0
RNOISE = 0.8
RRATE = 1.2
RBEND = 0.8
RQ = 0.4
GAUGE = 0.25
PRIOR = 0.7
SHIFT = 0.3
BAL = 0.0
POW = 0.25


@dataclass(frozen=True)
class State:
    round: int
    weights: Floats
    """(outputs, 1 + features), the intercept first."""
    velocity: Floats
    average: Floats
    bend: float
    sharpness: float
    shifts: Floats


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
        return math.sqrt(blocks + self._intercept * self._intercept + GAUGE * GAUGE)

    @property
    def _balance(self):
        sh = np.array(self.target.shares)
        return np.minimum(1, (max(sh.min(), 0.25 / len(sh) if len(sh) > 2 else 0) / sh)) ** BAL

    @property
    def _prior(self) -> Floats:
        if self.target.scale:
            return np.zeros(1)
        return PRIOR * np.log(np.array(self.target.shares) * self._balance)

    def start(self) -> State:
        zeros = np.zeros((self.target.outputs, 1 + self.features.size))
        shifts = np.zeros(self.target.outputs)
        return State(0, zeros, zeros, zeros, RBEND if self.target.scale else BEND, 1.0, shifts)

    def step(self, state: State) -> Sum:
        def measure(examples: Examples) -> list[Outer]:
            from assay_core.learning import gradients

            ones = np.full((len(examples), 1), self._intercept, np.float32)
            blocks = [ones, *self.features(examples)]
            ahead = state.weights + MOMENTUM * state.velocity
            both = weighed(blocks, np.vstack([ahead, state.average], dtype=np.float32))
            scores, averaged = np.hsplit(both, 2)
            truth = self.target.truth(examples)
            if self.target.scale:
                residuals = gradients.of_huber(scores, truth, state.bend)
                gauges = np.where(np.abs(residuals) >= 1, 1, -1) * np.isfinite(truth)[:, None]
            else:
                residuals = gradients.of_cross_entropy(scores + self._prior.astype("f4"), truth)
                residuals *= self._balance.astype("f4")[truth][:, None]
                residuals /= np.maximum(
                    np.linalg.norm(residuals, axis=1, keepdims=True), state.bend
                )
                logits = averaged * state.sharpness + self._offsets(state).astype("f4")
                misses = gradients.of_cross_entropy(logits, truth)
                gauges = np.hstack([np.vecdot(misses, softmax(logits))[:, None], misses])
            outers = [Outer(block, residuals) for block in blocks if block.shape[1]]
            return [*outers, Outer(GAUGE * gauges.astype(np.float32))]

        gauges = 1 if self.target.scale else 1 + self.target.outputs
        return Sum("gradient", measure, state.weights.size + gauges, self._reach, self.cost)

    def _offsets(self, state):
        return self._prior + state.shifts - (0 if self.target.scale else np.log(self._balance))

    def advance(self, state: State, update: Pooled) -> State:
        outputs = self.target.outputs
        ends = [outputs, outputs * (1 + self.features.width), state.weights.size]
        *parts, gauges = np.split(update.total / update.rows, ends)
        gauges = gauges / GAUGE
        blur = self.noise * self._reach / GAUGE
        gradient = np.hstack([part.reshape(outputs, -1) for part in parts])
        wander = self.noise * self._reach * math.sqrt(self.rounds) / (1 - MOMENTUM)
        if self.target.scale:
            rate = state.bend * min(RRATE / self.curvature, RNOISE / wander * (wander / 0.1) ** POW)
            change = np.clip((gauges[0] + 1 - 2 * RQ) * min(0.4, 0.1 / blur), -0.3, 0.3)
            state = replace(state, bend=state.bend * (1 + float(change)))
        else:
            rate = min(state.bend * RATE / self.curvature, NOISE / wander * (wander / 0.1) ** POW)
            change = np.clip(gauges[0] * min(2.0, 0.08 / blur), -0.25, 0.25)
            shifts = state.shifts - SHIFT * gauges[1:] / (np.array(self.target.shares) + 3 * blur)
            state = replace(state, sharpness=state.sharpness * (1 - float(change)), shifts=shifts)
        velocity = MOMENTUM * state.velocity - rate * gradient
        weights = state.weights + velocity
        share = (AVERAGE + 1) / (state.round + AVERAGE + 1)
        average = state.average + share * (weights - state.average)
        return replace(
            state, round=state.round + 1, weights=weights, velocity=velocity, average=average
        )

    def model(self, state: State) -> Model:
        features, final = self.features, state.average * state.sharpness
        header = Header(target=self.target, encoding=features.encoding, recipe=features.recipe)
        head = {
            "weights": final[:, 1:],
            "bias": final[:, 0] * self._intercept + self._offsets(state),
        }
        singles = {name: tensor.astype(np.float32) for name, tensor in head.items()}
        return Model(header, {**features.tensors, **singles})
