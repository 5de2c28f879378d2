"""Each participant's release for one step, and their plain sum."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from assay_core.privacy.grid import Whole, unpack_keys, unpack_values
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import GRID, Mechanism, SparseHistogram, Step


@dataclass
class Released:
    """What each seat released for a step, as it travelled."""

    step: Step
    mechanism: Mechanism
    values: dict[int, Whole] = field(default_factory=dict)
    keys: dict[int, dict[str, int]] = field(default_factory=dict)

    def add(self, seat: int, payload: bytes) -> None:
        if isinstance(self.step, SparseHistogram):
            self.keys[seat] = unpack_keys(payload)
        else:
            self.values[seat] = unpack_values(payload, self.step.size)

    @property
    def seats(self) -> list[int]:
        return sorted(self.values or self.keys)

    @property
    def sigma(self) -> float:
        """One provider's noise."""
        return (
            self.step.sigma
            if isinstance(self.step, SparseHistogram)
            else self.step.sigma(self.mechanism)
        )

    def of(self, seat: int) -> NDArray[np.float64]:
        """One seat's vector, in the step's own units."""
        return self.values[seat].astype(np.float64) * (self.sigma / GRID)

    def pool(self, rows: Mapping[int, float], seats: Sequence[int] | None = None) -> Pooled:
        """The plain sum over `seats`, by default all who released."""
        seats = self.seats if seats is None else seats
        counted = max(math.fsum(rows[seat] for seat in seats), 1.0)
        if isinstance(self.step, SparseHistogram):
            merged: dict[str, int] = {}
            for seat in seats:
                for key, weight in self.keys[seat].items():
                    merged[key] = merged.get(key, 0) + weight
            ranked = sorted(merged, key=lambda key: (-merged[key], key))
            keys = {key: merged[key] * (self.sigma / GRID) for key in ranked}
            return Pooled(np.zeros(0), counted, self.sigma, keys)
        total = np.zeros(self.step.size)
        for seat in seats:
            total += self.values[seat]
        return Pooled(total * (self.sigma / GRID), counted, self.sigma * math.sqrt(len(seats)))
