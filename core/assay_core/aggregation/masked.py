"""Sealed mode's arithmetic: how the noise is shared out, and how masked numbers add up.

Members add their values modulo 2^32, on a grid of σ/64. Each adds noise of variance σ²/h, where h
is the number of organisations on the roster that are sure to be honest if most of the job's are.
The masks hide every partial sum of the honest members, and their whole sum has noise of at least σ.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.privacy.accounting import Cost
from assay_core.privacy.grid import LARGEST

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
    roster: tuple[int, ...]
    """The seats whose masks cancel."""
    honest: int

    @classmethod
    def over(cls, organisations: Sequence[str], roster: Iterable[int]) -> Seal:
        """Whoever has left the roster may have been honest: a supernode can choose who leaves."""
        roster, everyone = tuple(roster), set(organisations)
        absent = len(everyone - {organisations[seat] for seat in roster})
        return cls(roster, max(majority(len(everyone)) - absent, 1))

    @property
    def noise(self) -> float:
        """The noise in the roster's sum, as a multiple of σ."""
        return math.sqrt(len(self.roster) / self.honest)

    @property
    def reach(self) -> int:
        """How far one member's value may be from zero, so that no sum of them can wrap."""
        return LARGEST // len(self.roster) - NOISE_ROOM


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
