"""Several tallies in one release, so that every figure of an answer is about the same plants."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.features.histograms import indicators
from assay_core.privacy.accounting import Cost
from assay_core.privacy.pooled import Asking, Noisy
from assay_core.privacy.steps import Examples, Outer, Sum

Places = Callable[[Examples], NDArray[np.intp]]
"""A whole number for each row. A negative one means that the row has no place."""
Table = list[list[Noisy]]
"""A line for each group, with an entry for each cell."""


@dataclass(frozen=True)
class Grouping:
    """Puts each row into one of `size` groups."""

    size: int
    of: Places


ALL_ROWS = Grouping(1, lambda examples: np.zeros(len(examples), np.intp))


@dataclass(frozen=True)
class Tally:
    """Each row adds its amount to one cell of its group.

    Over a release's tallies, the sum of `share` × amount² may not exceed 1 for any row. The
    privacy filter would shorten such a row, and the figures would be too low.
    """

    groups: Grouping
    cells: int
    cell_of: Places
    share: float
    """Of the release's cost."""
    amount_of: Callable[[Examples], NDArray[Any]] | None = None
    """By default, 1."""

    @property
    def size(self) -> int:
        return self.groups.size * self.cells

    def block(self, examples: Examples) -> Outer:
        cells = self.cell_of(examples)
        places = np.where(cells < 0, -1, self.groups.of(examples) * self.cells + cells)
        amounts = self.amount_of(examples) if self.amount_of else np.ones(len(examples))
        scaled = np.where(cells < 0, 0.0, amounts) * math.sqrt(self.share)
        return Outer(indicators([places], [self.size]).right, scaled[:, None])


def release(name: str, tallies: Sequence[Tally], cost: Cost) -> Asking[list[Table]]:
    """One step for all the tallies. It costs what they would cost one by one."""

    def measure(examples: Examples) -> list[Outer]:
        return [tally.block(examples) for tally in tallies]

    sizes = [tally.size for tally in tallies]
    pooled = yield Sum(name, measure, sum(sizes), 1.0, cost)
    tables = []
    for tally, part in zip(tallies, np.split(pooled.total, np.cumsum(sizes)[:-1]), strict=True):
        lines = (part / math.sqrt(tally.share)).reshape(-1, tally.cells).tolist()
        variance = pooled.sigma * pooled.sigma / tally.share
        tables.append([[Noisy(value, variance) for value in line] for line in lines])
    return tables
