"""No game shows a μ above the charge, and the same games catch planted faults.

The noise is never seeded. The chance that a test fails by luck is below one in a million.
"""

import math

import pytest
from dp_accounting import get_epsilon_gaussian, get_sigma_gaussian

from assay_core.privacy.accounting import DELTA, MU2_UNIT, cost_of, epsilon_of
from assay_node.privacy.ledger import Ledger
from tests.chain_fixtures import bare_anvil
from tests.privacy_audit.faults import FAULTS, noise_times
from tests.privacy_audit.games import GAMES, MU
from tests.privacy_audit.membership import attack
from tests.privacy_audit.providers import Neighbours

pytestmark = pytest.mark.real_noise

DOUBT = 1e-8
TRIALS = dict.fromkeys(GAMES, 400) | {"training and held-out parts": 2_000}
"""Enough to catch a planted fault for sure. Overlapping parts raise μ by only √2."""


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    return Ledger(tmp_path_factory.mktemp("audit") / "ledger")


@pytest.mark.parametrize("game", GAMES)
def test_no_release_tells_more_than_was_charged(ledger, game):
    found = GAMES[game]().play(ledger, TRIALS[game] * 5 // 8, DOUBT)
    assert found.low <= found.charged <= MU


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(ledger, name):
    fault, game = FAULTS[name]
    play = GAMES[game]().play
    with fault():
        found = play(ledger, TRIALS[game], DOUBT)
    assert found.low > found.charged


def test_whole_providers_tell_no_more_than_they_sign_for_unless_a_count_is_exact(tmp_path):
    with bare_anvil() as url:
        neighbours = Neighbours(url, tmp_path)
        found = neighbours.play(102, DOUBT)
        assert found.low <= found.charged
        with noise_times(0):
            found = neighbours.play(102, DOUBT)
        assert found.low > found.charged


@pytest.mark.parametrize("model", ["auto", "linear", "mlp"])
def test_membership_inference_does_no_better_than_epsilon_allows(model):
    found = attack(model, 1.0)
    assert max(found.ordinary, found.canaries) < found.allowed + 6 * found.error


def test_membership_inference_succeeds_with_a_tenth_of_the_noise():
    with noise_times(0.1):
        found = attack("linear", 1.0)
    assert found.canaries > found.allowed + 6 * found.error


@pytest.mark.parametrize("epsilon", [0.01, 0.3, 1, 8, 64, 300, 340, 1_000, 10_000])
def test_the_conversions_agree_with_dp_accounting(epsilon):
    cost = cost_of(epsilon, 0)
    assert cost.mu2 == pytest.approx(get_sigma_gaussian(epsilon, DELTA) ** -2 / MU2_UNIT, 1e-9, 1)
    exact = get_epsilon_gaussian(1 / cost.share(0.7).mu, DELTA)
    assert epsilon_of(cost.share(0.7)) == math.ceil(exact * 1e4) / 1e4
    assert epsilon_of(cost) <= epsilon
