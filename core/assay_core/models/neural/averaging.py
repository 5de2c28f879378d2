"""FedAvg (McMahan et al. 2017) and FedProx (Li et al. 2020) over each provider's own DP-SGD."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.features.arrays import Float32Array
from assay_core.models.learner import Head, ParameterGroups
from assay_core.models.model import Model
from assay_core.models.neural.trainable import CLIP, Gradients, Trainable
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import Examples, LocalDpSgd, Outer, Schedule

_LATE = 6.0
"""Round r counts in the average about as r to this power."""
_LARGEST_PASS = 1_280


@dataclass(frozen=True)
class State:
    """The weights after some rounds."""

    round: int
    weights: Float32Array
    average: Float32Array
    """The model: an average of the rounds' weights, which favours the late ones."""
    change: Any = 0.0
    """What the last round took off the weights."""

    def less(self, change: Float32Array) -> State:
        weights, share = self.weights - change, np.float32((_LATE + 1) / (self.round + _LATE + 1))
        average: Any = self.average + share * (weights - self.average)
        return State(self.round + 1, weights, average, change)


@dataclass(frozen=True)
class NetworkLearner:
    """What the learners of open and of sealed mode have in common."""

    trainable: Trainable

    @property
    def parameter_groups(self) -> Sequence[ParameterGroups]:
        return ()

    @property
    def head(self) -> Head:
        return self.trainable.head

    @property
    def bias_indices(self) -> NDArray[np.intp]:
        return self.head.intercepts

    def start(self) -> State:
        return State(0, weights := self.trainable.start(), weights)

    def model(self, state: State) -> Model:
        return self.trainable.model(state.average)


@dataclass(frozen=True)
class Averaging(NetworkLearner):
    """The learner of a network in open mode."""

    schedule: Schedule
    rate: float
    """How far a local step goes for each unit of summed gradient."""
    rows: float
    """The mean provider's noisy rows."""
    keep: float
    """The share of its change since the round's start that a provider keeps at each step."""

    @property
    def rounds(self) -> int:
        return self.schedule.rounds

    def step(self, state: State) -> LocalDpSgd:
        batch = self.rows / self.schedule.steps
        at_once = self.trainable.rows_at_once(min(batch + 1.5 * math.sqrt(batch), _LARGEST_PASS))

        prepared: dict[int, tuple[Examples, Gradients]] = {}

        def gradients(
            examples: Examples, rows: NDArray[np.intp], total: Float32Array
        ) -> Sequence[Outer]:
            weights = total * np.float32(-self.rate)
            weights += state.weights
            if id(examples) not in prepared:
                prepared[id(examples)] = examples, self.trainable.gradients(examples, at_once)
            return prepared[id(examples)][1](weights, rows)

        size = self.trainable.size
        return LocalDpSgd("local descent", gradients, size, CLIP, self.schedule, self.keep, at_once)

    def advance(self, state: State, update: Pooled) -> State:
        return state.less((update.total * (self.rate * self.rows / update.rows)).astype(np.float32))
