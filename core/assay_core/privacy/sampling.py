"""How much noise Poisson-sampled descent needs, for a charge in the ledger's currency.

Such descent is no Gaussian mechanism: its privacy curve δ(ε) has a heavier tail. So the curve is
computed, and a charge (μ, r) counts only if δ(ε) ≤ δ_μ(ε) + r at every ε, both for adding a unit
and for removing one. That must hold after every round. It must also hold for a supernode that looks
at the releases before it stops the job, and spends the refund elsewhere. Every approximation here
errs towards a higher δ.

The results differ in their last bits between machines, so only the provider's door uses them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import log_ndtr, ndtr

from assay_core.exact import Floats
from assay_core.privacy.accounting import DELTA_UNIT, Cost
from assay_core.privacy.steps import Schedule

_REACH = 8.0
"""Outcomes further out than this many σ count as giving the unit away."""
_NEGLIGIBLE = 1e-14
"""So does a tail of this mass."""
_RAISES = 100


@dataclass(frozen=True)
class _Losses:
    """The privacy loss `(first + i) · spacing` has the chance `mass[i]`. The rest is infinite."""

    mass: Floats
    first: int
    spacing: float

    def then(self, other: _Losses) -> _Losses:
        """Losses add up under composition."""
        mass = _convolved(self.mass, other.mass)
        start = int(np.argmax(np.cumsum(mass) > _NEGLIGIBLE))
        end = len(mass) - int(np.argmax(np.cumsum(mass[::-1]) > _NEGLIGIBLE))
        return _Losses(mass[start:end], self.first + other.first + start, self.spacing)

    def times(self, count: int) -> _Losses:
        if count == 1:
            return self
        doubled = self.then(self).times(count // 2)
        return doubled.then(self) if count % 2 else doubled

    def curve(self) -> Floats:
        """δ at ε = 0, at ε = `spacing`, and so on."""
        mass = np.pad(self.mass, (max(self.first, 0), 1))[max(-self.first, 0) :]
        odds = np.exp(self.spacing * np.arange(len(mass)))
        discounted = np.cumsum((mass / odds)[::-1])[::-1] * odds
        return np.asarray(np.cumsum(mass[::-1])[::-1] - discounted + abs(1 - self.mass.sum()))

    def before(self, deltas: Floats) -> Floats:
        """The curve of these losses followed by a mechanism whose curve is `deltas`.

        To the left of `deltas` a curve is at most 1, and to the right at most its last value.
        """
        last = self.first + len(self.mass) - 1
        left, right = np.ones(max(last, 0)), np.full(max(-self.first, 0), deltas[-1])
        mixed = _convolved(np.concatenate([left, deltas, right]), self.mass)
        return np.asarray(mixed[len(left) - self.first :][: len(deltas)] + abs(1 - self.mass.sum()))


def _step(noise_multiplier: float, sample_rate: float, spacing: float) -> Iterator[_Losses]:
    """One step's losses, for removing a unit and for adding one.

    In units of σ the outcome x is N(0, 1) without the unit. With it, x moves by 1/σ with the chance
    q. The outcomes between two points of the grid are split between both, so that neither
    distribution loses mass (Doroshenko et al. 2022, "Connect the dots").
    """
    shift, q = 1 / noise_multiplier, sample_rate
    low, high = (
        math.log(1 - q + q * math.exp(shift * x - shift * shift / 2))
        for x in (-_REACH, _REACH + shift)
    )
    first, last = math.floor(low / spacing), math.ceil(high / spacing)
    odds = np.exp(spacing * np.arange(first, last + 1))
    with np.errstate(divide="ignore"):
        edges = np.log(np.maximum(odds - (1 - q), 0) / q) / shift + shift / 2
    without = _between(edges)
    with_unit = (1 - q) * without + q * _between(edges - shift)
    upper = np.clip((with_unit - odds[:-1] * without) / -math.expm1(-spacing), 0, with_unit)
    mass = np.append(with_unit - upper, 0) + np.append(0, upper)
    yield _Losses(mass, first, spacing)
    yield _Losses((mass / odds)[::-1], -last, spacing)


def _between(edges: Floats) -> Floats:
    """The standard normal's mass between neighbouring edges, accurate in both tails."""
    mass: Floats = np.where(edges[1:] < 0, np.diff(ndtr(edges)), -np.diff(ndtr(-edges)))
    return mass


def _convolved(left: Floats, right: Floats) -> Floats:
    size = len(left) + len(right) - 1
    padded = next_fast_len(size, real=True)
    return np.asarray(irfft(rfft(left, padded) * rfft(right, padded), padded)[:size])


def _gaussian(mu: float, epsilons: NDArray[Any]) -> Floats:
    """δ_μ(ε)"""
    if mu == 0:
        return np.asarray(-np.expm1(np.minimum(epsilons, 0)))
    above = ndtr(mu / 2 - epsilons / mu)
    return np.asarray(above - np.exp(epsilons + log_ndtr(-mu / 2 - epsilons / mu)))


def _within(deltas: Floats, spacing: float, charge: Cost) -> bool:
    """For a curve from ε = 0 on. Both fall, so each point is held against the Gaussian's next."""
    gaussian = np.append(_gaussian(charge.mu, np.arange(1.0, len(deltas)) * spacing), 0)
    return bool(np.all(deltas <= gaussian + charge.delta * DELTA_UNIT))


def covers(
    charges: Sequence[Cost], noise_multiplier: float, sample_rate: float, steps: int
) -> bool:
    """Whether `charges[k]` pays for k + 1 rounds of `steps` steps, wherever they are stopped."""
    whole = charges[-1]
    spacing = whole.mu / max(5 * math.sqrt(steps * len(charges)), 150)
    for step in _step(noise_multiplier, sample_rate, spacing):
        one = step.times(steps)
        curves = [so_far.curve() for so_far in accumulate(repeat(one, len(charges)), _Losses.then)]
        if not all(map(_within, curves, repeat(spacing), charges)):
            return False
        # Backwards from the last round: the worse of going on and of spending the refund.
        reach = max(len(curves[-1]), math.ceil(whole.mu * (whole.mu / 2 + _REACH) / spacing))
        epsilons = spacing * np.arange(-reach, reach)
        worst = np.zeros(len(epsilons))
        for paid in reversed(charges):
            worst = one.before(np.maximum(worst, _gaussian((whole - paid).mu, epsilons)))
        if not _within(worst[reach:], spacing, whole):
            return False
    return True


@lru_cache(maxsize=64)
def noise_multiplier(schedule: Schedule) -> float:
    """The noise of one step, as a multiple of the clip, that the schedule's charges pay for."""
    noise = schedule.nominal_noise
    for _ in range(_RAISES):
        if covers(schedule.charges, noise, 1 / schedule.steps, schedule.steps):
            return noise
        noise *= 1.02
    raise ValueError(f"no noise fits {schedule}")
