"""How many rows each participant claims, and how many it counts for."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

_MOST_WEIGHT = 2.0


def tolerated(participants: int) -> int:
    """How many of them may be hostile."""
    return (participants - 1) // 3


def capped(claimed: Mapping[int, float]) -> dict[int, float]:
    """No participant counts for more than twice the largest claim that must be honest."""
    cap = _MOST_WEIGHT * sorted(claimed.values(), reverse=True)[tolerated(len(claimed))]
    return {participant: min(rows, cap) for participant, rows in claimed.items()}


@dataclass(frozen=True)
class RowWeights:
    """Each participant's noisy rows, and its weight in a sum."""

    claimed: Mapping[int, float]
    weights: Mapping[int, float]
    spare_rows: float
    """By how many rows an honest claim can be too low."""
    uncounted: frozenset[int] = frozenset()
    """Participants whose count never arrived. They are taken to have the median."""

    @property
    def noise(self) -> float:
        """In a weighted sum, as a multiple of one provider's."""
        factors = [self.weights[participant] / rows for participant, rows in self.claimed.items()]
        return math.sqrt(math.fsum(factor * factor for factor in factors))

    def of_training_rows(self, held_out: float) -> RowWeights:
        """The number of rows that are left for training is partly random."""
        chance = 8 * math.sqrt(held_out * (1 - held_out) * max(self.weights.values()))
        claimed, weights = (
            {participant: max(count * (1 - held_out), 1.0) for participant, count in rows.items()}
            for rows in (self.claimed, self.weights)
        )
        return replace(self, claimed=claimed, weights=weights, spare_rows=self.spare_rows + chance)
