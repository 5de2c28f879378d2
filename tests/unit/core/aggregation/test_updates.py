import math

import numpy as np
import pytest

from assay_core.aggregation.distance import distances
from assay_core.aggregation.plain import Released
from assay_core.aggregation.robust import AGGREGATORS
from assay_core.aggregation.statistics import RobustStatistics, pool_keys
from assay_core.aggregation.updates import Updates, gram
from assay_core.aggregation.weights import capped
from assay_core.defence.parameter_groups import group_levels
from assay_core.privacy.accounting import cost_of
from assay_core.privacy.steps import GRID, Purpose, SparseHistogram, Sum

SIZE, ROWS = 2_000, 5_000.0
STEP = Sum("gradient", lambda _: [], SIZE, 1.0, cost_of(1.0).share(0.05))
SIGMA = STEP.sigma("gaussian")
SIGNAL = np.full(SIZE, 0.3 / math.sqrt(SIZE))


def updates(means, rows=None, seed=0, change=None):
    """What honest providers release for these mean updates, after `change` to the whole numbers."""
    random, released = np.random.default_rng(seed), Released(STEP, "gaussian")
    claimed = dict(enumerate(rows or [ROWS] * len(means)))
    for at, mean in enumerate(means):
        noisy = mean * claimed[at] / SIGMA + random.standard_normal(SIZE)
        released.values[at] = np.rint(noisy * GRID).astype(np.int32)
    if change:
        change(released.values)
    return Updates.of(released, claimed, capped(claimed))


def error(pooled):
    return pooled.total / pooled.rows - SIGNAL


@pytest.mark.parametrize("largest", [1e3, 1e9])
def test_the_gram_matrix_is_the_same_in_any_order_and_beside_a_huge_row(largest):
    random = np.random.default_rng(0)
    matrix = np.rint(random.normal(size=(4, 10_000)) * [[8], [8], [largest], [0]])
    shuffled = np.ascontiguousarray(matrix[:, random.permutation(10_000)])
    assert gram(matrix).tobytes() == gram(shuffled).tobytes()
    assert gram(matrix).diagonal() == pytest.approx((matrix * matrix).sum(axis=1), rel=1e-5)


def test_nobody_buys_weight_with_a_claim():
    weights = capped(dict(enumerate([1e9, 1e9, 1e9, *[1_000.0] * 7])))
    assert sum(weights[at] for at in range(3)) < sum(weights.values()) / 2
    assert capped({0: 400.0, 1: 9_000.0, 2: 300.0}) == {0: 400.0, 1: 9_000.0, 2: 300.0}


def test_honest_releases_pass_the_checks_even_at_full_length():
    for seed in range(20):
        found = updates([SIGNAL / 0.3, SIGNAL * 0, SIGNAL, SIGNAL], seed=seed)
        assert found.forgeries(0) == {}
        assert found.copies() == set()


def test_a_push_that_the_whole_noise_hides_shows_in_its_parameter_group():
    def change(values):
        values[1][:10] += 4 * GRID

    found, once = updates([SIGNAL] * 7, change=change), np.ones(7)
    assert distances(found, 2).levels.max() < 1
    levels = group_levels(found, [np.arange(10)[:, None]], found.values, once)
    assert np.flatnonzero(levels > 1).tolist() == [1]


@pytest.mark.parametrize("tiny", [1.0, 10.0])
def test_the_noise_of_a_tiny_plant_neither_accuses_the_others_nor_hides_an_attacker(tiny):
    unlike = [np.eye(SIZE)[at] * 0.5 for at in range(4)]
    for seed in range(20):
        honest = updates([SIGNAL, *unlike], [tiny, *[ROWS] * 4], seed)
        assert distances(honest, 1).levels.max() < 1
        attacked = updates([*[SIGNAL] * 4, SIGNAL * 0.5], [tiny, *[ROWS] * 4], seed)
        assert np.flatnonzero(distances(attacked, 1).levels > 1).tolist() == [4]


def test_a_release_that_is_too_long_or_lacks_its_noise_is_a_forgery():
    def change(values):
        values[1], values[2] = values[1] * 10, values[2] * 0

    found = updates([SIGNAL] * 4, change=change)
    assert {at: why.split()[0] for at, why in found.forgeries(0).items()} == {
        1: "was",
        2: "held",
    }
    cut = np.linalg.norm(found.bounded(0).values[1])
    assert cut == pytest.approx(found.longest(0)[1], rel=1e-3), "but for its rounding"


def test_a_scaled_copy_is_found_as_a_copy():
    found = updates([SIGNAL] * 5, change=lambda values: values.update({3: -2 * values[0]}))
    assert found.copies() == {0, 3}


def test_a_small_honest_provider_does_not_stand_apart():
    for seed in range(20):
        found = updates([SIGNAL] * 6, [ROWS] * 5 + [200.0], seed)
        assert distances(found, 1).levels.max() < 1


def test_a_colluding_minority_stands_apart():
    levels = distances(updates([SIGNAL] * 7 + [SIGNAL / 2] * 3), 3).levels
    assert (levels > 1).tolist() == [False] * 7 + [True] * 3


def test_the_threshold_follows_how_much_the_others_differ():
    offsets = np.random.default_rng(1).normal(size=(10, SIZE)) * 0.2 / math.sqrt(SIZE)
    assert distances(updates(SIGNAL + offsets), 3).levels.max() < 1
    assert distances(updates([SIGNAL] * 9 + [SIGNAL + offsets[0]]), 3).levels[9] > 1


def test_the_default_is_the_weighted_mean_among_honest_providers():
    found = updates([SIGNAL] * 6, [ROWS, 4_000.0, 3_000.0, ROWS, 6_000.0, 400.0])
    own, plain = (AGGREGATORS[name](found, 1) for name in ("clipped", "mean"))
    assert own.total.tobytes() == plain.total.tobytes()
    assert (own.rows, own.sigma) == (23_400, pytest.approx(SIGMA * math.sqrt(6)))


@pytest.mark.parametrize("name", AGGREGATORS)
def test_an_aggregator_reports_its_true_noise(name):
    pooled = AGGREGATORS[name](updates([SIGNAL] * 11, [ROWS] * 10 + [3 * ROWS]), 3)
    assert error(pooled).std() == pytest.approx(pooled.sigma / pooled.rows, rel=0.12)


@pytest.mark.parametrize("name", sorted(AGGREGATORS.keys() - {"mean"}))
def test_a_robust_aggregator_withstands_wild_updates(name):
    found = updates([SIGNAL] * 9 + [-50 * SIGNAL] * 2)
    assert np.linalg.norm(error(AGGREGATORS["mean"](found, 3))) > 2
    assert np.linalg.norm(error(AGGREGATORS[name](found, 3))) < 0.15


def test_a_poisoned_table_of_terms_is_left_out_and_the_rows_say_so():
    step = Sum("terms", lambda _: [], SIZE, 1.0, cost_of(1.0), purpose=Purpose.INITIAL_WEIGHTS)
    statistics = RobustStatistics()
    pooled = statistics.pool_sums(step, updates([SIGNAL] * 4 + [-SIGNAL]), 1)
    assert statistics.left_out == [("terms", [4])]
    assert (pooled.rows, pooled.sigma) == (4 * ROWS, pytest.approx(2 * SIGMA))


@pytest.mark.parametrize(("octaves", "left_out"), [(4, []), (-4, []), (20, [4]), (-20, [4])])
def test_a_plant_stays_in_the_statistics_unless_its_numbers_are_out_of_scale(octaves, left_out):
    statistics, bins = RobustStatistics(), np.eye(SIZE)
    found = updates([bins[40]] * 4 + [bins[40 + octaves]])
    for purpose in (Purpose.MAGNITUDES, None, Purpose.FEATURE_MEAN):
        step = Sum("statistic", lambda _: [], SIZE, 1.0, cost_of(1.0), purpose=purpose)
        assert statistics.pool_sums(step, found, 1).rows == (5 - len(left_out)) * ROWS
    assert [some for _, some in statistics.left_out] == [left_out] * 3 * len(left_out)
    assert statistics.differences.apart == {4}


def test_a_flood_of_keys_is_cut_and_one_providers_own_key_stays():
    released = Released(
        SparseHistogram("labels", lambda _: [], 1, cost_of(1.0).share(0.1, 0.25)), "gaussian"
    )
    released.values = {at: {"hot": 1_500, "cool": 1_500} for at in range(3)}
    released.values[2]["burst"] = 200
    released.values[3] = {f"junk{number}": 2**31 - 1 for number in range(5_000)}
    keys = list(pool_keys(released, dict.fromkeys(range(4), ROWS)).keys)
    assert keys[:2] == ["cool", "hot"]
    assert "burst" in keys
    assert len(keys) == 3 + 16
