"""FedAvg (McMahan et al. 2017) and FedProx (Li et al. 2020) over each provider's own DP-SGD."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import logarithm
from assay_core.features.arrays import Float32Array
from assay_core.models.gradients import of_cross_entropy, of_huber
from assay_core.models.header import Header
from assay_core.models.learner import Head, ParameterGroups
from assay_core.models.model import Model
from assay_core.models.neural import inputs
from assay_core.models.neural.network import Network, Trace
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import Examples, LocalDpSgd, Outer, Schedule

CLIP = 1.0
_LATE = 6.0
"""Round r counts in the average about as r to this power."""
_TOWER_GAIN, _HIDDEN_GAIN, _LAST_GAIN = 2.0, 0.5, 2.0
"""The initial weights' deviation, times √inputs."""


@dataclass(frozen=True)
class State:
    """The weights after some rounds."""

    round: int
    weights: Float32Array
    average: Float32Array
    """The model: an average of the rounds' weights, which favours the late ones."""


@dataclass(frozen=True)
class Averaging:
    """The learner of a network."""

    header: Header
    schedule: Schedule
    rate: float
    """How far a local step goes for each unit of summed gradient."""
    rows: float
    """The mean provider's noisy rows."""
    keep: float
    """The share of its change since the round's start that a provider keeps at each step."""

    parameter_groups: Sequence[ParameterGroups] = ()

    @cached_property
    def network(self) -> Network:
        return Network.of(self.header)

    @property
    def rounds(self) -> int:
        return self.schedule.rounds

    @property
    def bias_indices(self) -> NDArray[np.intp]:
        """The last layer's bias."""
        return np.arange(self.network.size - self.header.target.outputs, self.network.size)

    @cached_property
    def head(self) -> Head:
        shape = self.network.shapes[f"{self.network.layers[-1].name}.weights"]
        weights = np.arange(self.bias_indices[0] - math.prod(shape), self.bias_indices[0])
        return Head(self.bias_indices, weights.reshape(shape))

    def start(self) -> State:
        """Weights from a hash, not from a generator, so that every machine has the same."""
        stream = hashlib.shake_128(b"assay initial weights").digest(2 * self.network.size)
        weights = np.frombuffer(stream, "<i2").astype(np.float32)
        tensors, last = self.network.tensors(weights), self.network.layers[-1].name
        for name, tensor in tensors.items():
            gain = _TOWER_GAIN if name.startswith("tower") else _HIDDEN_GAIN
            gain = _LAST_GAIN if name == f"{last}.weights" else gain
            bound = gain * math.sqrt(3 / tensor.shape[1]) if tensor.ndim == 2 else 0.0
            tensor *= np.float32(bound / 2**15)
        if shares := self.header.target.shares:
            tensors[f"{last}.bias"][:] = logarithm(shares)
        return State(0, weights, weights)

    def step(self, state: State) -> LocalDpSgd:
        def gradients(
            examples: Examples, batch: NDArray[np.intp], total: Float32Array
        ) -> list[Outer]:
            weights = total * np.float32(-self.rate)
            weights += state.weights
            tensors, trace = self.network.tensors(weights), Trace()
            parts = inputs.take(inputs.read(self.header, examples), batch)
            scores = self.network.scores(tensors, parts, trace)
            errors = self._errors(scores, self.header.target.truth(examples)[batch])
            return self.network.gradients(tensors, trace, errors)

        return LocalDpSgd(
            "local descent", gradients, self.network.size, CLIP, self.schedule, self.keep
        )

    def advance(self, state: State, update: Pooled) -> State:
        change = update.total * (self.rate * self.rows / update.rows)
        weights = state.weights - change.astype(np.float32)
        share = np.float32((_LATE + 1) / (state.round + _LATE + 1))
        return State(state.round + 1, weights, state.average + share * (weights - state.average))

    def model(self, state: State) -> Model:
        return Model(self.header, self.network.tensors(state.average))

    def _errors(self, scores: Float32Array, truth: NDArray[Any]) -> Float32Array:
        """The gradient of the Huber loss or the cross-entropy. Zero for a row without a target."""
        if self.header.target.scale:
            return of_huber(scores, truth, 1.0)
        return of_cross_entropy(scores, truth)
