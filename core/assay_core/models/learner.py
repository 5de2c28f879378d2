"""What the job expects of a learning method.

Every member replays a learner, and all must reach the same bytes. So outside a step's `measure`, a
learner uses only integers, sorting, √ and elementwise + − × ÷ (see `base.exact`). What needs
more, such as a whitening matrix, is derived from exact values where it is used: in a `measure`, or
when the model predicts.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from assay_core.models.model import Model
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import Step

State = TypeVar("State")


@dataclass(frozen=True)
class Head:
    """The places in an update that belong to the model's last, linear layer."""

    intercepts: NDArray[np.intp]
    """(outputs,)"""
    weights: NDArray[np.intp]
    """(outputs, inputs)"""
    intercept_input: float = 1.0
    """The constant input that the intercepts weigh."""


ParameterGroups = NDArray[np.intp]
"""(entries, groups): places in an update. Each group is compared on its own."""


class Learner(Protocol[State]):
    """Training in rounds. A state is never changed in place, so any state is a checkpoint."""

    @property
    def rounds(self) -> int: ...

    @property
    def parameter_groups(self) -> Sequence[ParameterGroups]:
        """The parts of an update that the defence also compares on their own.

        The first holds the calibration statistics, and any other the weights of an array.
        """

    @property
    def bias_indices(self) -> NDArray[np.intp]:
        """The places in an update that only say how common each label is, or how high a number.

        Honest plants differ most there, so the defence does not judge by them.
        """

    @property
    def head(self) -> Head: ...

    def start(self) -> State: ...

    def step(self, state: State) -> Step:
        """The update that each provider releases. Its cost is the same in every round."""

    def advance(self, state: State, update: Pooled) -> State:
        """Apply an update, which may be everyone's, a single provider's or a subset's."""

    def model(self, state: State) -> Model: ...
