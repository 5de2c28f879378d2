import math

import numpy as np
import pytest
from scipy.signal import fftconvolve
from scipy.stats import norm

from assay_core.privacy.accounting import DELTA_UNIT, MU2_UNIT, SAMPLING_REMAINDER, Cost, cost_of
from assay_core.privacy.sampling import covers, noise_multiplier
from assay_core.privacy.steps import Schedule


def charge(mu, remainder=SAMPLING_REMAINDER):
    return Cost(mu2=round(mu * mu / MU2_UNIT), delta=remainder)


def schedule(epsilon, rounds, steps):
    return Schedule(rounds, steps, cost_of(epsilon, SAMPLING_REMAINDER).share(0.8, 0.25))


def gaussian(mu, epsilons):
    if mu == 0:
        return np.maximum(1 - np.exp(epsilons), 0)
    return norm.cdf(mu / 2 - epsilons / mu) - np.exp(epsilons) * norm.cdf(-mu / 2 - epsilons / mu)


def losses(noise, rate, steps, mu):
    """For removing a unit and for adding one: a grid of total losses, and the chance of each.

    This oracle shares nothing with dp-accounting. It sums over the outcomes of one step, and splits
    each one's loss between its two neighbours on the grid.
    """
    spacing = mu / (40 * math.sqrt(steps) + 400)
    x, dx = np.linspace(-9, 9 + 1 / noise, 100_001, retstep=True)
    without = norm.pdf(x) * dx
    with_unit = (1 - rate) * without + rate * norm.pdf(x - 1 / noise) * dx
    loss = np.log(with_unit / without) / spacing
    half = math.ceil(max(np.abs(loss).max(), 2 * mu * (mu / 2 + 10) / spacing))
    size = 2 ** (2 * half + 2).bit_length()
    for chance, value in ((with_unit, loss), (without, -loss)):
        low, part = np.floor(value).astype(int), value % 1
        mass = np.bincount(low % size, chance * (1 - part), size)
        mass += np.bincount((low + 1) % size, chance * part, size)
        total = np.fft.irfft(np.fft.rfft(mass) ** steps)
        yield spacing * np.arange(-size // 2, size // 2), np.fft.fftshift(total)


def excess(paid, noise, rate, steps):
    """The most by which the true curve passes the one that was paid for."""
    epsilons = np.linspace(0, paid.mu * (paid.mu / 2 + 10), 150)
    curves = [
        [mass[grid > e] @ -np.expm1(e - grid[grid > e]) for e in epsilons]
        for grid, mass in losses(noise, rate, steps, paid.mu)
    ]
    return np.max(curves - gaussian(paid.mu, epsilons)) - paid.delta * DELTA_UNIT


def excess_of_stopping(first, whole, noise, rate, steps):
    """The same for an adversary that sees one round, and then takes the second or the refund."""
    found = []
    for grid, mass in losses(noise, rate, steps, whole.mu):
        go_on = fftconvolve(gaussian(0, grid), mass)[len(grid) // 2 :][: len(grid)]
        best = np.maximum(go_on, gaussian((whole - first).mu, grid))
        curve = fftconvolve(best, mass)[len(grid) // 2 :][: len(grid)]
        shown = (grid >= 0) & (grid < whole.mu * (whole.mu / 2 + 10))
        found.append(np.max(curve[shown] - gaussian(whole.mu, grid[shown])))
    return max(found) - whole.delta * DELTA_UNIT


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


@pytest.mark.parametrize(("mu", "valid"), [(0.412, False), (0.417, True)])
def test_stopping_after_a_look_costs_more_than_any_fixed_number_of_rounds(mu, valid):
    first, whole = charge(0.3765), charge(mu)
    assert covers([first], 0.9, 0.02, 10) and covers([whole], 0.9, 0.02, 20)
    assert covers([first, whole], 0.9, 0.02, 10) == valid
    assert (excess_of_stopping(first, whole, 0.9, 0.02, 10) <= 0) == valid
