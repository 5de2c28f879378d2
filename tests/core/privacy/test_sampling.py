import math

import numpy as np
import pytest
from dp_accounting.pld import privacy_loss_distribution as pld
from scipy.stats import norm

from assay_core.privacy.accounting import DELTA_UNIT, MU2_UNIT, SAMPLING_REMAINDER, Cost, cost_of
from assay_core.privacy.sampling import covers, noise_multiplier
from assay_core.privacy.steps import Schedule


def charge(mu, remainder=SAMPLING_REMAINDER):
    return Cost(mu2=round(mu * mu / MU2_UNIT), delta=remainder)


def schedule(epsilon, rounds, steps):
    return Schedule(rounds, steps, cost_of(epsilon, SAMPLING_REMAINDER).share(0.8, 0.25))


def excess(paid, noise, rate, steps):
    """The most by which dp-accounting's curve passes the one that was paid for."""
    spacing = paid.mu / (20 * math.sqrt(steps) + 200)
    losses = pld.from_gaussian_mechanism(
        noise, sampling_prob=rate, value_discretization_interval=spacing
    ).self_compose(steps)
    mu = paid.mu
    epsilons = np.linspace(0, mu * (mu / 2 + 10), 150)
    gaussian = norm.cdf(mu / 2 - epsilons / mu) - np.exp(epsilons) * norm.cdf(
        -mu / 2 - epsilons / mu
    )
    return np.max(losses.get_delta_for_epsilon(epsilons) - gaussian) - paid.delta * DELTA_UNIT


@pytest.mark.parametrize(("mu", "valid"), [(0.196, False), (0.233, False), (0.247, True)])
def test_the_central_limit_and_matching_at_one_delta_both_undercharge(mu, valid):
    assert covers([charge(mu)], 1.1, 0.01, 300) == valid
    assert (excess(charge(mu), 1.1, 0.01, 300) <= 0) == valid


@pytest.mark.parametrize(
    ("epsilon", "rounds", "steps"),
    [(1, 20, 22), (0.1, 5, 3), (1, 1, 64), (3, 7, 1), (8, 20, 23), (64, 4, 10)],
)
def test_what_was_paid_bounds_the_whole_curve_after_any_round(epsilon, rounds, steps):
    plan = schedule(epsilon, rounds, steps)
    noise = noise_multiplier(plan)
    assert plan.charges[-1] == plan.cost
    for done in {1, (rounds + 1) // 2, rounds}:
        assert excess(plan.charges[done - 1], noise, 1 / steps, done * steps) <= 0


@pytest.mark.parametrize("steps", [1, 6, 22, 64])
def test_the_usual_schedule_wastes_under_three_percent_of_noise(steps):
    plan = schedule(1, 20, steps)
    assert noise_multiplier(plan) == plan.nominal_noise
    assert excess(plan.cost, plan.nominal_noise / 1.03, 1 / steps, 20 * steps) > 0


def test_without_a_deposit_an_early_stop_would_be_undercharged():
    plan = schedule(1, 20, 22)
    even = [plan.cost.share(done / 20, 1) for done in range(1, 21)]
    assert covers(even[-1:], plan.nominal_noise, 1 / 22, 440)
    assert not covers(even, plan.nominal_noise, 1 / 22, 22)
    assert excess(even[0], plan.nominal_noise, 1 / 22, 22) > 0


def test_noise_is_raised_where_the_nominal_one_falls_short():
    plan = Schedule(3, 40, cost_of(1.0).share(1) + Cost(delta=1_000))
    assert excess(plan.cost, plan.nominal_noise, 1 / 40, 120) > 0
    assert excess(plan.cost, noise_multiplier(plan), 1 / 40, 120) <= 0


def test_no_noise_is_enough_without_a_remainder():
    with pytest.raises(ValueError, match="no noise fits"):
        noise_multiplier(Schedule(2, 10, cost_of(1.0).share(1)))
