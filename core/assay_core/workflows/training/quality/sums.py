"""Each plant's own sums for the quality report, and which plants the report can cover."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Generator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats, total
from assay_core.privacy.accounting import Cost
from assay_core.privacy.pooled import Noisy, Pooled
from assay_core.privacy.row_counts import RowCount
from assay_core.privacy.steps import Examples, Outer, Part, Sum

Result = TypeVar("Result")
Measuring = Generator[Sum, Mapping[str, Pooled], Result]
"""Code that yields steps, and is sent each plant's own release for each, by the plant's name."""

_IMPOSSIBLE = 12.0
"""An honest sum never lies this many standard deviations outside what its rows allow."""


@dataclass(frozen=True)
class Block:
    """Some entries of a row's vector. Together they have a length of at most 1."""

    size: int
    share: float
    """Its part of the step's budget."""
    counts: bool = False
    """Whether no entry is negative."""


@dataclass(frozen=True)
class Sums:
    """What each plant released for one block."""

    by_plant: dict[str, Floats]
    sigma: float
    """One plant's noise in each entry."""

    def totals(self, plants: Collection[str]) -> tuple[Floats, float]:
        """The plants' sums added up, and the noise in each entry."""
        sums = total(np.array([self.by_plant[name] for name in plants]))
        return sums, self.sigma * math.sqrt(len(plants))

    def entries(self, plants: Collection[str]) -> list[Noisy]:
        sums, sigma = self.totals(plants)
        return [Noisy(value, sigma * sigma) for value in sums.tolist()]


class Plants:
    """The plants that the report covers: those that answered every step with possible sums."""

    def __init__(self, counts: Mapping[str, RowCount], held_out: float) -> None:
        self.names, self.held_out = list(counts), held_out
        self._counts = counts

    def rows(self, plants: Collection[str], part: Part) -> Noisy:
        """The plants' rows in one part. How many fell into it is partly chance."""
        whole = sum((self._count(name) for name in plants), Noisy(0.0, 0.0))
        share = {"all": 1.0, "held_out": self.held_out, "training": 1 - self.held_out}[part]
        return whole * share + Noisy(0.0, max(whole.value, 0.0) * share * (1 - share))

    def held_out_among(self, training: Noisy) -> Noisy:
        """The held-out rows of a kind, from the training rows of that kind."""
        expected = training * (self.held_out / (1 - self.held_out))
        return expected + Noisy(0.0, max(expected.value, 0.0) / (1 - self.held_out))

    def measure(
        self,
        name: str,
        vectors: Callable[[Examples], list[NDArray[Any]]],
        blocks: list[Block],
        cost: Cost,
        part: Part,
        most_nonzero: int | None = None,
    ) -> Measuring[list[Sums]]:
        """Release the sum of each row's blocks. A row with a NaN counts for nothing."""
        weights = [math.sqrt(block.share) for block in blocks]

        def measure(examples: Examples) -> list[Outer]:
            pairs = zip(vectors(examples), weights, blocks, strict=True)
            return [
                Outer(np.float32(weight) * rows.reshape(len(examples), block.size))
                for rows, weight, block in pairs
            ]

        sizes = [block.size for block in blocks]
        released = yield Sum(
            name, measure, sum(sizes), 1.0, cost, part=part, most_nonzero=most_nonzero
        )
        ends, sigma = np.cumsum([0, *sizes]), next(iter(released.values())).sigma
        found = [
            Sums({p: r.total[start:end] / weight for p, r in released.items()}, sigma / weight)
            for start, end, weight in zip(ends, ends[1:], weights, strict=False)
        ]
        self.names = [
            plant
            for plant in self.names
            if plant in released
            and all(self._possible(plant, *pair, part) for pair in zip(found, blocks, strict=True))
        ]
        if not self.names:
            raise NoPlantCoveredError
        return found

    def _count(self, name: str) -> Noisy:
        count = self._counts[name]
        return Noisy(count.rows, count.noise * count.noise)

    def _possible(self, plant: str, sums: Sums, block: Block, part: Part) -> bool:
        rows, values = self.rows([plant], part), sums.by_plant[plant]
        most = max(rows.value, 0.0) + _IMPOSSIBLE * (rows.error + sums.sigma)
        least = -_IMPOSSIBLE * sums.sigma if block.counts else -most
        return bool(np.all((least <= values) & (values <= most)))


class NoPlantCoveredError(Exception):
    """No plant answered every step of the report."""
