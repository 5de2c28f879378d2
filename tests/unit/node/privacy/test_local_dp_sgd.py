"""The filter's side of DP-SGD: sampling, clipping, noise and the charge."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from assay_core.base.errors import AssayError
from assay_core.privacy.accounting import SAMPLING_REMAINDER, cost_of
from assay_core.privacy.grid import unpack_values
from assay_core.privacy.sampling import noise_multiplier
from assay_core.privacy.steps import GRID, Examples, LocalDpSgd, Outer, Schedule
from assay_node.privacy.filter import PrivacyFilter, clipped_sum
from assay_node.privacy.ledger import Ledger, Use
from assay_node.privacy.normals import normals

COST = cost_of(1.0, SAMPLING_REMAINDER)
SCHEDULE = Schedule(rounds=3, steps=8, cost=COST.share(0.5, 1))


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(tmp_path / "ledger")
    ledger.hold("job", Use(kind="job", dataset="d"), COST, {"rows": COST}, math.inf)
    return ledger


def filter_of(ledger, rows, **options):
    return PrivacyFilter(ledger, "job", Examples({"x": np.zeros(rows)}), **options)


def epoch(value=0.0, size=1, seen=None, **changes):
    def measure(examples, batch, total):
        if seen is not None:
            seen.append((batch, total.copy()))
        return [Outer(np.full((len(batch), size), value, np.float32))]

    return replace(LocalDpSgd("descent", measure, size, 2.0, SCHEDULE), **changes)


def released(privacy, step, number=0):
    payload = privacy.release(step, number, "head")
    return unpack_values(payload, step.size) * (step.sigma("gaussian") / GRID)


@pytest.mark.parametrize("keep", [1.0, 0.7])
def test_a_release_holds_the_noise_that_members_expect(ledger, keep):
    seen = []
    step = epoch(size=100_000, seen=seen, keep=keep)
    values = released(filter_of(ledger, 0), step)
    assert values.std() == pytest.approx(step.sigma("gaussian"), rel=0.015)
    assert seen[1][1].std() == pytest.approx(2 * noise_multiplier(SCHEDULE), rel=0.015)
    assert len(ledger.released("job", 0)) < 1.01 * step.size


def test_every_sampled_row_counts_for_at_most_the_clip(ledger):
    seen = []
    step = epoch(1e9, seen=seen)
    (total,) = released(filter_of(ledger, 20_000), step)
    sampled = sum(len(batch) for batch, _ in seen)
    assert abs(total - 2 * sampled) < 6 * step.sigma("gaussian")
    assert abs(sampled - 20_000) < 6 * math.sqrt(20_000)


def test_a_slight_gradient_counts_as_zero_and_any_other_in_full(ledger):
    rows = filter_of(ledger, 100_000)
    (slight,), (small,) = released(rows, epoch(0.03)), released(rows, epoch(0.04), 1)
    assert (slight, small) == pytest.approx((0, 4_000), abs=6 * epoch().sigma("gaussian"))


def test_batches_are_poisson_samples_of_whole_units(ledger):
    seen, units = [], np.arange(900) // 3
    step = epoch(1e9, seen=seen, schedule=replace(SCHEDULE, steps=64))
    (total,) = released(filter_of(ledger, 900, units=units), step)
    counts = np.array([np.bincount(units[batch], minlength=300) for batch, _ in seen])
    assert set(counts.ravel()) == {0, 3}
    assert abs(total - 2 * counts.sum() / 3) < 6 * step.sigma("gaussian")
    # Shuffling would give every unit exactly one turn, and every batch the same size.
    assert {0, 3, 6} <= set(counts.sum(axis=0))
    assert counts.sum(axis=1).std() > 3


def test_held_out_rows_are_never_sampled(ledger):
    seen = []
    released(filter_of(ledger, 1_000), replace(epoch(seen=seen), held_out=1.0))
    assert [len(batch) for batch, _ in seen] == [0] * 8


def test_the_deposit_is_paid_once_even_across_a_restart(ledger):
    first = filter_of(ledger, 10).release(epoch(size=50), 0, "head")
    for number, paid in enumerate(SCHEDULE.charges):
        restarted = filter_of(ledger, 10)
        assert (restarted.release(epoch(size=50), number, "head") == first) == (number == 0)
        assert ledger.used("rows") == paid


def test_a_round_beyond_the_schedule_needs_a_deposit_of_its_own(ledger):
    opened = filter_of(ledger, 10)
    for number in range(3):
        opened.release(epoch(), number, "head")
    with pytest.raises(AssayError) as refusal:
        opened.release(epoch(), 3, "head")
    assert refusal.value.code == "over_cost"
    assert ledger.used("rows") == SCHEDULE.cost


def test_a_failing_measure_fails_alike_without_rows(ledger):
    for rows in (0, 1_000):
        with pytest.raises(AssayError, match="own log"):
            filter_of(ledger, rows).release(epoch(measure=lambda *_: 1 / 0), 0, "head")


def test_a_huge_factor_beside_a_zero_one_cannot_spoil_the_sum():
    block = Outer(np.array([[0], [1]], np.float32), np.array([[1e100], [1]]))
    assert clipped_sum([block], np.ones(2), 1.0) == [1]


def test_draws_are_independent_and_gaussian():
    draws = normals(np.random.default_rng(0), 2_000_001, 3.0).astype(np.float64) / 3
    assert len(draws) == 2_000_001
    assert stats.kstest(draws, "norm").pvalue > 0.01
    assert (np.abs(draws) > 4).sum() == pytest.approx(2 * stats.norm.sf(4) * len(draws), rel=0.3)
    first, second = draws[:1_000_000], draws[1_000_001:]
    assert abs(np.corrcoef(first**2, second**2)[0, 1]) < 0.004


def test_the_tail_goes_on_beyond_what_32_bits_give(monkeypatch):
    monkeypatch.setattr(
        "assay_node.privacy.normals.key_stream", lambda _, size: np.zeros(size, np.uint32)
    )
    radii = normals(np.random.default_rng(0), 400_000, 1.0)[:200_000].astype(np.float64)
    assert stats.kstest(radii**2 / 2 - 16 * math.log(2), "expon").pvalue > 0.01
