import math

import dp_accounting
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from assay_core.privacy.accounting import (
    DELTA,
    DELTA_UNIT,
    FREE,
    LIFETIME_REMAINDER,
    MU2_UNIT,
    SAMPLING_REMAINDER,
    THRESHOLD_REMAINDER,
    budget_of,
    cost_of,
    epsilon_of,
    jobs_left,
    largest_epsilon,
)
from assay_core.privacy.steps import Sum


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.floats(0.01, 64))
def test_a_cost_never_overshoots_its_epsilon(epsilon):
    assert 0.99 * epsilon <= epsilon_of(cost_of(epsilon)) <= epsilon + 1e-4


@pytest.mark.parametrize("remainder", [THRESHOLD_REMAINDER, SAMPLING_REMAINDER, LIFETIME_REMAINDER])
@pytest.mark.parametrize("epsilon", [0.01, 0.1, 0.3, 1.0, 2.5, 8.0, 64.0])
def test_the_conversions_give_the_whole_numbers_of_dp_accounting(epsilon, remainder):
    cost, delta = cost_of(epsilon, remainder), DELTA - remainder * DELTA_UNIT
    sigma = dp_accounting.get_sigma_gaussian(epsilon, delta, tol=1e-15)
    assert cost.mu2 == math.floor(sigma**-2 / MU2_UNIT)
    part = cost.share(0.37, 1)
    exact = dp_accounting.get_epsilon_gaussian(1 / part.mu, delta)
    assert epsilon_of(part) == math.ceil(exact * 1e4) / 1e4


def test_adding_costs_agrees_with_a_privacy_loss_distribution():
    parts = [cost_of(1.0).share(share) for share in (0.1, 0.9, 1.0, 2.5)]
    accountant = dp_accounting.pld.PLDAccountant()
    for part in parts:
        accountant.compose(dp_accounting.GaussianDpEvent(1 / part.mu))
    assert epsilon_of(sum(parts, FREE)) == pytest.approx(accountant.get_epsilon(1e-5), abs=2e-3)


def test_the_default_budget_pays_for_a_profile_and_36_jobs():
    assert jobs_left(cost_of(1.0), budget_of(8.0)) == 36


@pytest.mark.parametrize("epsilon", [0.1, 1.0, 8.0])
def test_laplace_noise_costs_no_more_than_it_is_charged(epsilon):
    step = Sum("sum", list, size=9, clip=2.0, cost=cost_of(epsilon))
    pure = 2.0 * 9**0.5 / (step.sigma("laplace") / 2**0.5)
    assert 2 * stats.norm.ppf(stats.logistic.cdf(pure)) <= step.cost.mu


@pytest.mark.parametrize("spent", [0.01, 1.0, 2.84, 7.9])
def test_the_largest_epsilon_fits_and_the_next_does_not(spent):
    left = budget_of(8.0) - cost_of(spent)
    largest = largest_epsilon(left)
    assert cost_of(largest).within(left)
    assert not cost_of(largest + 0.01).within(left)
    assert largest_epsilon(cost_of(spent)) == spent
    assert largest_epsilon(FREE) == 0
