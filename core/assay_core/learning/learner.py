"""What the job expects of a learning method.

Every member replays a learner, and all must reach the same bytes. So outside a step's `measure`, a
learner uses only integers, sorting, √ and elementwise + − × ÷ (see `assay_core.exact`). What needs
more, such as a whitening matrix, is derived from exact values where it is used: in a `measure`, or
when the model predicts.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from assay_core.privacy.steps import Step

if TYPE_CHECKING:
    from assay_core.learning.model import Model

State = TypeVar("State")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Pooled:
    """What the providers released for one step, combined."""

    total: NDArray[np.float64]
    """The sum over all rows that were counted. Empty for a `Keys` step."""
    rows: float
    """The noisy number of those rows, at least 1."""
    sigma: float
    """The standard deviation of the noise in each entry of `total`, or in one provider's keys."""
    keys: dict[str, float] = field(default_factory=dict)
    """For a `Keys` step: each string and its summed weight, the heaviest first."""


@dataclass(frozen=True)
class Census:
    """The public facts about who trains."""

    rows: tuple[float, ...]
    """Each provider's noisy number of labelled training rows, at least 1."""
    noise: float
    """The noise in a pooled sum, as a multiple of what one trusted curator would add."""


@dataclass(frozen=True)
class Head:
    """The places in an update that belong to the model's last, linear layer."""

    intercepts: NDArray[np.intp]
    """(outputs,)"""
    weights: NDArray[np.intp]
    """(outputs, inputs)"""
    intercept_input: float = 1.0
    """The constant input that the intercepts weigh."""


Facet = NDArray[np.intp]
"""(entries, groups): places in an update. Each group is compared on its own."""

Asking = Generator[Step, Pooled, Result]
"""Code that yields steps, is sent what was released for each, and returns a result."""


class Learner(Protocol[State]):
    """Training in rounds. A state is never changed in place, so any state is a checkpoint."""

    @property
    def rounds(self) -> int: ...

    @property
    def facets(self) -> Sequence[Facet]:
        """The parts of an update that the defence also watches by themselves.

        The first holds the gauges, and any further one the weights of an array's features.
        """

    @property
    def priors(self) -> NDArray[np.intp]:
        """The places in an update that only say how common each label is, or how high a number.

        Honest plants differ most there, so the defence finds no offence in them.
        """

    @property
    def head(self) -> Head: ...

    def start(self) -> State: ...

    def step(self, state: State) -> Step:
        """The update that each provider releases. Its cost is the same in every round."""

    def advance(self, state: State, update: Pooled) -> State:
        """Apply an update, which may be everyone's, a single provider's or a subset's."""

    def model(self, state: State) -> Model: ...
