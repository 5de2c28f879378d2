"""What a provider can be asked to release.

A step never travels. Every member derives it from the transcript with its own code, so a supernode
has no way to ask for a different statistic or for less noise.

The one rule for a step's `measure`: what it gives for a row depends on that row and on public
values alone. The door does the rest: it clips each row, sums, adds noise and charges.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from assay_core.data.manifest import Rows
from assay_core.privacy.accounting import Cost
from assay_core.protocol.task import Mechanism

GRID = 8
"""A released value is a whole number of σ/8."""

Part = Literal["training", "held_out"]
"""A secret coin puts each unit into one part for the length of a job."""
HELD_OUT = 0.05

T = TypeVar("T")


@dataclass
class Examples:
    """A provider's rows under the task's column names. Only a `measure` ever sees them."""

    rows: Rows
    cache: Path | None = None
    """A private folder for what is costly to compute again, such as encoded texts."""
    _memos: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.rows.values())))

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute a value once a job, such as the feature matrix."""
        if key not in self._memos:
            self._memos[key] = compute()
        value: T = self._memos[key]
        return value


@dataclass(frozen=True)
class Outer:
    """Row i contributes `left[i] ⊗ right[i]`, flattened; without `left`, just `right[i]`.

    A gradient of a linear layer and a covariance both have this form, so the door can clip them
    without forming a vector for each row.
    """

    right: Any
    """(rows, b): a NumPy array or a SciPy CSR array."""
    left: Any = None
    """(rows, a): a NumPy array."""


@dataclass(frozen=True)
class Sum:
    """The noisy sum of one vector a row, each clipped to the length `clip`."""

    name: str
    measure: Callable[[Examples], Sequence[Outer]]
    """The blocks that, end to end, make each row's vector. A row with a NaN counts as zero."""
    size: int
    clip: float
    cost: Cost
    part: Part = "training"

    def sigma(self, mechanism: Mechanism) -> float:
        """The standard deviation of one provider's noise, in each entry."""
        gaussian = self.clip / self.cost.mu
        if mechanism == "gaussian":
            return gaussian
        # Laplace noise of scale b on a vector of L1 length √size · clip is ε-DP, and that costs
        # μ = 2Φ⁻¹(e^ε / (1 + e^ε)) ≤ ε √(π/2). Its deviation is b √2.
        return gaussian * math.sqrt(math.pi * self.size)


@dataclass(frozen=True)
class Keys:
    """The strings that many rows hold, with noisy weights. A rare string never shows."""

    name: str
    measure: Callable[[Examples], Sequence[Sequence[str]]]
    """Each row's strings. A row with k ≤ `most` distinct ones adds 1/√k to each."""
    most: int
    cost: Cost
    """Its `delta` bounds the chance that a string of a single unit passes the threshold."""
    part: Part = "training"

    @property
    def sigma(self) -> float:
        return 1 / self.cost.mu


Step = Sum | Keys
