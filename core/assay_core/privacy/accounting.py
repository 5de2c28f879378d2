"""Privacy costs: μ² of Gaussian differential privacy, and a remainder of δ.

Both add up under composition (Dong, Roth and Su 2022, corollary 3.3), and both are kept as whole
numbers. A cost (μ, r) means that δ(ε) ≤ δ_μ(ε) + r at every ε.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache

from pydantic import Field

from assay_core.base.frozen import Frozen

DELTA = 1e-5
"""The δ at which people see ε."""
MU2_UNIT = 1e-9
DELTA_UNIT = 1e-15

THRESHOLD_REMAINDER = 10**6
"""1e-9: what a job or a profile may spend on thresholded releases."""
SAMPLING_REMAINDER = 10**8
"""1e-7: what a job may spend if it also samples rows."""
LIFETIME_REMAINDER = 4 * 10**9


class Cost(Frozen):
    """A privacy cost: μ² in units of `MU2_UNIT`, and a remainder of δ in units of `DELTA_UNIT`."""

    mu2: int = Field(0, ge=0, lt=2**63)
    delta: int = Field(0, ge=0, lt=2**63)

    @property
    def mu(self) -> float:
        return math.sqrt(self.mu2 * MU2_UNIT)

    def __add__(self, other: Cost) -> Cost:
        return Cost(mu2=self.mu2 + other.mu2, delta=self.delta + other.delta)

    def __sub__(self, other: Cost) -> Cost:
        """What is left, and never less than nothing."""
        return Cost(mu2=max(self.mu2 - other.mu2, 0), delta=max(self.delta - other.delta, 0))

    def __or__(self, other: Cost) -> Cost:
        """The higher of two figures, for μ² and for δ."""
        return Cost(mu2=max(self.mu2, other.mu2), delta=max(self.delta, other.delta))

    def within(self, limit: Cost) -> bool:
        return self.mu2 <= limit.mu2 and self.delta <= limit.delta

    def matches(self, due: Cost) -> bool:
        """The conversion from ε may differ in its last digit between machines."""
        return abs(self.mu2 - due.mu2) <= 1 + due.mu2 // 10**9 and self.delta == due.delta

    def share(self, of_mu2: float, of_delta: float = 0.0) -> Cost:
        """A part of this cost. It rounds down, and the noise follows from what it returns."""
        return Cost(mu2=int(self.mu2 * of_mu2), delta=int(self.delta * of_delta))


FREE = Cost()


@lru_cache(maxsize=256)
def cost_of(epsilon: float, remainder: int = THRESHOLD_REMAINDER) -> Cost:
    """The most that can be spent within (ε, 1e-5), of which `remainder` is set aside from δ."""
    left = DELTA - remainder * DELTA_UNIT
    too_much = _first(lambda mu2: _delta(epsilon, math.sqrt(mu2 * MU2_UNIT)) > left)
    return Cost(mu2=too_much - 1, delta=remainder)


def budget_of(epsilon: float) -> Cost:
    """A data set's lifetime limit."""
    return cost_of(epsilon, LIFETIME_REMAINDER)


@lru_cache(maxsize=4096)
def epsilon_of(cost: Cost) -> float:
    """The ε at δ = 1e-5, rounded up to four decimals."""
    left = DELTA - cost.delta * DELTA_UNIT
    if left <= 0:
        return math.inf
    if cost.mu2 == 0:
        return 0.0
    return _first(lambda steps: _delta(steps / 1e4, cost.mu) <= left) / 1e4


def jobs_left(spent: Cost, limit: Cost) -> int:
    """How many more jobs at ε = 1 fit."""
    left, job = limit - spent, cost_of(1.0)
    return min(left.mu2 // job.mu2, left.delta // job.delta)


def largest_epsilon(left: Cost, remainder: int = THRESHOLD_REMAINDER) -> float:
    """The largest ε, in hundredths, whose cost is within `left`. It is 0 if none is."""
    if left.delta < remainder:
        return 0.0
    hundredths = math.floor(round(100 * epsilon_of(Cost(mu2=left.mu2, delta=remainder)), 6))
    while hundredths and cost_of(hundredths / 100, remainder).mu2 > left.mu2:
        hundredths -= 1
    return hundredths / 100


def _delta(epsilon: float, mu: float) -> float:
    """δ_μ(ε) = Φ(−a) − e^ε Φ(−b), where a and b are ε/μ ∓ μ/2 (Balle and Wang 2018).

    Most commands convert an ε, and importing `dp-accounting` would slow each by over a second. The
    tests check that it gives the same whole numbers.
    """
    a, b = epsilon / mu - mu / 2, epsilon / mu + mu / 2
    if b < 30:
        return _tail(a) - math.exp(epsilon) * _tail(b)
    # e^ε would overflow, but e^ε φ(b) = φ(a). This series for Φ(−b) / φ(b) errs towards a higher δ.
    ratio = (1 - b**-2 + 3 * b**-4 - 15 * b**-6) / b
    return _tail(a) - ratio * math.exp(-a * a / 2) / math.sqrt(math.tau)


def _tail(x: float) -> float:
    return math.erfc(x / math.sqrt(2)) / 2


def _first(holds: Callable[[int], bool]) -> int:
    """The lowest number from 1 up for which something holds, as it does for all higher ones."""
    return bisect_left(range(2**62), True, lo=1, key=holds)
