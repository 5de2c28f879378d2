"""Each provider's noisy number of labelled rows. It is released once, and then reused."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from assay_core.base.frozen import Frozen
from assay_core.data.manifest import Column
from assay_core.privacy.accounting import Cost
from assay_core.privacy.grid import unpack_values
from assay_core.privacy.steps import GRID, Examples, Mechanism, Outer, Sum

_COST_SHARE = 0.01
_PRECISE = 0.02
"""A count whose noise is below this share of it is never released again."""


class RowCount(Frozen):
    """A released count of the units of privacy that have a value for the target."""

    rows: float = Field(ge=-1e12, le=1e12)
    """With its noise, so it can be negative."""
    noise: float = Field(ge=1e-6, le=1e12)
    """The standard deviation of that noise."""

    def combined(self, other: RowCount | None) -> RowCount:
        """The inverse-variance mean of two independent counts of the same rows."""
        if other is None:
            return self
        own, others = 1 / (self.noise * self.noise), 1 / (other.noise * other.noise)
        rows = (own * self.rows + others * other.rows) / (own + others)
        return RowCount(rows=rows, noise=max(1 / math.sqrt(own + others), 1e-6))


def count_noise(job_cost: Cost, mechanism: Mechanism) -> float:
    """The noise in the count that a job of this cost would release."""
    return Sum("", lambda _: [], 1, 1.0, job_cost.share(_COST_SHARE)).sigma(mechanism)


@dataclass(frozen=True)
class RowCountStep(Sum):
    """The step that counts the rows. A provider remembers what it released for it."""

    @classmethod
    def of(cls, target: Column | None, job_cost: Cost) -> RowCountStep:
        """Without a target, every row counts."""

        def labelled(examples: Examples) -> list[Outer]:
            if target is None:
                return [Outer(np.ones((len(examples), 1), np.float32))]
            values = examples.rows[target.name]
            known = np.isfinite(values) if target.type == "number" else values != None  # noqa: E711
            return [Outer(known[:, None].astype(np.float32))]

        return cls("row count", labelled, 1, 1.0, job_cost.share(_COST_SHARE), part="all")

    def count_in(self, payload: bytes, mechanism: Mechanism) -> RowCount:
        return self.count_of(int(unpack_values(payload, 1)[0]), mechanism)

    def count_of(self, grid_value: int, mechanism: Mechanism) -> RowCount:
        sigma = self.sigma(mechanism)
        return RowCount(rows=min(max(grid_value * sigma / GRID, -1e12), 1e12), noise=sigma)

    def is_needed(self, remembered: Sequence[RowCount | None], mechanism: Mechanism) -> bool:
        """Whether any provider's count is missing, or is rough and would now be more precise."""
        fresh = 1.25 * self.sigma(mechanism)
        return not remembered or any(
            count is None or count.noise > max(fresh, _PRECISE * count.rows) for count in remembered
        )
