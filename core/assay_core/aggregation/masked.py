"""Sealed mode's arithmetic: how the noise is shared out, and how masked numbers add up.

Members add their values modulo 2^32, on a grid of σ/64. Each adds noise of variance σ²/h, where h
is the number of organisations on the roster that are sure to be honest if most of the job's are.
The masks hide every partial sum of the honest members, and their whole sum has noise of at least σ.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import length
from assay_core.privacy.accounting import Cost
from assay_core.privacy.grid import LARGEST
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import Sum

FEWEST_ORGANISATIONS = 3
SEALED_GRID = 64
"""Even among 128 members, each one's own noise spans eight steps of the grid."""
NOISE_ROOM = 16 * SEALED_GRID
"""What is kept free for one member's noise. A draw of 16σ does not happen."""

ASSUMPTION = (
    "More than half of the organisations that train are honest. "
    "Each then adds only a share of the noise, and only their sum is seen."
)


@dataclass(frozen=True)
class Seal:
    """Who adds up under masks, and how many of their organisations are sure to be honest."""

    roster: tuple[int, ...]
    """The participants whose masks cancel."""
    honest: int

    @classmethod
    def over(cls, organisations: Sequence[str], roster: Iterable[int]) -> Seal:
        """Whoever has left the roster may have been honest: a supernode can choose who leaves."""
        roster, everyone = tuple(roster), set(organisations)
        absent = len(everyone - {organisations[participant] for participant in roster})
        return cls(roster, max(majority(len(everyone)) - absent, 1))

    @property
    def noise(self) -> float:
        """The noise in the roster's sum, as a multiple of σ."""
        return math.sqrt(len(self.roster) / self.honest)

    @property
    def reach(self) -> int:
        """How far one member's value may be from zero, so that no sum of them can wrap."""
        return LARGEST // len(self.roster) - NOISE_ROOM

    def holds(self, step: Sum, most_rows: float) -> bool:
        """Whether the largest member's honest sum lies well within the reach."""
        return 2 * most_rows * step.clip / step.sigma("gaussian") * SEALED_GRID <= self.reach

    def pool(
        self, step: Sum, masked: Iterable[NDArray[Any]], rows: Mapping[int, float], slack: float
    ) -> Pooled | None:
        """The roster's sum. None if it is longer than `slack` times its rows can make it."""
        sigma = step.sigma("gaussian")
        total = unmask(masked, step.size).astype(float) * (sigma / SEALED_GRID)
        counted, noise = math.fsum(rows[at] for at in self.roster), sigma * self.noise
        # The counts are noisy too, and matter when there are few rows.
        most = slack * step.clip * counted + noise * (math.sqrt(step.size) + 50)
        return Pooled(total, counted, noise) if length(total) <= most else None


def majority(organisations: int) -> int:
    return organisations // 2 + 1 if organisations >= FEWEST_ORGANISATIONS else 1


def unmask(masked: Iterable[NDArray[Any]], size: int) -> NDArray[np.int32]:
    total = np.zeros(size, np.int32)
    for values in masked:
        total += values  # It wraps, as it must for the masks to cancel.
    return total


def if_all_collude(cost: Cost, organisations: int) -> Cost:
    """What a sealed job costs a provider that only its own share of the noise protects."""
    return Cost(mu2=cost.mu2 * majority(organisations), delta=cost.delta)
