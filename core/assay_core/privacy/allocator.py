"""Divide a job's allowance between the one-off statistics and the rounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from assay_core.privacy.accounting import Cost
from assay_core.privacy.pooled import RowCounts
from assay_core.privacy.steps import Examples, Mechanism, Outer, Purpose, SparseHistogram, Sum

Measure = Callable[[Examples], Sequence[Outer]]

ADVICE = "Raise epsilon, name fewer features, or ask the owners to declare their columns' ranges."
"""What helps where a statistic does not stand out of its noise."""
_THRESHOLD = 6.5
"""About how many σ a string needs, at one provider, to be released."""
_KEYS_DELTA = 0.25
"""A job makes at most four thresholded releases."""
_LEAST = 0.004
"""A share that is small beside the rounds', and that makes a statistic of many rows precise."""
_KEPT_FOR_ROUNDS = 0.6
"""No statistic takes more than the rest of what is left."""
_LEAST_FOR_ROUNDS = 0.25


class BudgetAllocator:
    """What is left of a job's allowance. A statistic takes only what its precision needs."""

    def __init__(self, allowance: Cost, row_counts: RowCounts, mechanism: Mechanism) -> None:
        self.left = allowance
        self.row_counts = row_counts
        self.mechanism = mechanism
        self._allowance = allowance

    @property
    def rows(self) -> float:
        return math.fsum(self.row_counts.rows)

    @property
    def has_spare(self) -> bool:
        """Whether enough of the allowance is left for an optional statistic."""
        return self.left.mu2 > _LEAST_FOR_ROUNDS * self._allowance.mu2

    def noise(self, size: int, cost: Cost) -> float:
        """The pooled noise in each entry of a sum that is clipped at 1, as a share of the rows."""
        sigma = Sum("", lambda _: [], size, 1.0, cost).sigma(self.mechanism)
        return sigma * self.row_counts.noise / self.rows

    def share_for(self, size: int, clip: float, error: float, most: float) -> float:
        """The share of the allowance, up to `most`, that gives a mean the noise `error`."""
        ratio = clip * self.noise(size, self._allowance) / error
        return min(max(ratio * ratio, _LEAST), most)

    def sum(
        self,
        name: str,
        measure: Measure,
        size: int,
        clip: float,
        *,
        error: float,
        most: float,
        purpose: Purpose | None = None,
    ) -> Sum:
        """A sum whose mean has the noise `error`, at a cost of at most the share `most`."""
        cost = self.take(self.share_for(size, clip, error, most))
        return Sum(name, measure, size, clip, cost, purpose=purpose)

    def keys(
        self,
        name: str,
        measure: Callable[[Examples], Sequence[Sequence[str]]],
        strings: int,
        *,
        rarest: float,
        most: float,
    ) -> SparseHistogram:
        """The strings in the share `rarest` of the largest provider's rows, for at most `most`."""
        cost = self.take(self.share_for_keys(strings, rarest, most), _KEYS_DELTA)
        return SparseHistogram(name, measure, strings, cost)

    def share_for_keys(self, strings: int, rarest: float, most: float) -> float:
        """The share of the allowance that `keys` takes."""
        weight = rarest * max(self.row_counts.rows) / math.sqrt(strings)
        ratio = _THRESHOLD / (weight * self._allowance.mu)
        return min(ratio * ratio, most)

    def take(self, share: float, of_delta: float = 0.0) -> Cost:
        wanted = self._allowance.share(share, of_delta)
        mu2 = min(wanted.mu2, self.left.share(1 - _KEPT_FOR_ROUNDS).mu2)
        cost = Cost(mu2=max(mu2, 1), delta=wanted.delta)
        self.left -= cost
        return cost
