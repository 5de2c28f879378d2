"""How much noise Poisson-sampled DP-SGD needs, for a charge in μ² and a remainder of δ.

DP-SGD is not a Gaussian mechanism: its privacy curve δ(ε) has a heavier tail. So the curve is
computed, and a charge (μ, r) counts only if δ(ε) ≤ δ_μ(ε) + r at every ε, both for adding a unit
and for removing one. That must hold after every round. It must also hold for a supernode that looks
at the releases before it stops the job, and spends the refund elsewhere.

`dp-accounting` gives a round's privacy loss distribution. It has no adaptive stopping, so this
module composes the rounds. Every approximation errs towards a higher δ. The results differ in their
last bits between machines, so only a provider uses them, and nothing that is replayed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from assay_core.base.exact import Floats
from assay_core.privacy.accounting import DELTA_UNIT, Cost
from assay_core.privacy.steps import Schedule

_DEVIATIONS = 8.0
"""The grid of ε ends this many standard deviations above the charge's mean privacy loss."""
_TAIL_MASS = 1e-14
"""A tail of this mass is cut off, and counted as an infinite privacy loss."""
_MAX_RAISES = 100


@lru_cache(maxsize=64)
def noise_multiplier(schedule: Schedule) -> float:
    """The noise of one step, as a multiple of the clip, that the schedule's charges pay for."""
    noise = schedule.nominal_noise
    for _ in range(_MAX_RAISES):
        if covers(schedule.charges, noise, 1 / schedule.steps, schedule.steps):
            return noise
        noise *= 1.02
    raise ValueError(f"no noise fits {schedule}")


def covers(
    charges: Sequence[Cost], noise_multiplier: float, sample_rate: float, steps: int
) -> bool:
    """Whether `charges[k]` pays for k + 1 rounds of `steps` steps, wherever they are stopped."""
    from dp_accounting.pld.privacy_loss_distribution import from_gaussian_mechanism

    whole = charges[-1]
    spacing = whole.mu / max(5 * math.sqrt(steps * len(charges)), 150)
    zero = math.ceil(whole.mu * (whole.mu / 2 + _DEVIATIONS) / spacing)
    epsilons: Floats = spacing * np.arange(-zero, zero + 1, dtype=np.float64)
    # Both curves fall, so each point from ε = 0 on is compared with the charge's next point.
    limits = [
        np.append(_gaussian_curve(paid.mu, epsilons[zero + 1 :]), 0) + paid.delta * DELTA_UNIT
        for paid in charges
    ]
    refunds = [_gaussian_curve((whole - paid).mu, epsilons) for paid in charges]
    step = from_gaussian_mechanism(
        noise_multiplier,
        sampling_prob=sample_rate,
        value_discretization_interval=spacing,
        log_mass_truncation_bound=math.log(_TAIL_MASS / steps),
    )
    for direction in (step._pmf_remove, step._pmf_add):
        one_round = direction.to_dense_pmf().self_compose(steps, _TAIL_MASS)
        curve = _gaussian_curve(0, epsilons)
        for limit in limits:
            curve = _composed(one_round, curve)
            if not np.all(curve[zero:] <= limit):
                return False
        # Backwards from the last round: the worse of going on and of spending the refund.
        worst = np.zeros(len(epsilons))
        for refund in reversed(refunds):
            worst = _composed(one_round, np.maximum(worst, refund))
        if not np.all(worst[zero:] <= limits[-1]):
            return False
    return True


def _composed(losses: Any, curve: Floats) -> Floats:
    """The curve of a `DensePLDPmf` followed by a mechanism with `curve`: E[δ(ε − loss)].

    To the left of its grid a curve is at most 1, and to the right at most its last value.
    `dp-accounting` has no public way to read a distribution's masses.
    """
    from scipy.signal import fftconvolve

    first, last = losses._lower_loss, losses._lower_loss + losses.size - 1
    left, right = np.ones(max(last, 0)), np.full(max(-first, 0), curve[-1])
    mixed = fftconvolve(np.concatenate([left, curve, right]), losses._probs)
    return np.asarray(mixed[len(left) - first :][: len(curve)] + losses._infinity_mass)


def _gaussian_curve(mu: float, epsilons: Floats) -> Floats:
    """δ_μ(ε). `dp-accounting` would loop over the ε in Python."""
    from scipy.special import log_ndtr, ndtr

    if mu == 0:
        return np.asarray(-np.expm1(np.minimum(epsilons, 0)))
    above = ndtr(mu / 2 - epsilons / mu)
    return np.asarray(above - np.exp(epsilons + log_ndtr(-mu / 2 - epsilons / mu)))
