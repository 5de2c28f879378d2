import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse, stats

from assay_core.base.errors import AssayError
from assay_core.privacy.accounting import FREE, cost_of
from assay_core.privacy.grid import unpack_values
from assay_core.privacy.steps import GRID, Examples, Outer, SparseHistogram, Sum
from assay_node.privacy.filter import PrivacyFilter, clipped_sum
from assay_node.privacy.ledger import Ledger, Use

COST = cost_of(1.0)


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(tmp_path / "ledger")
    ledger.hold("job", Use(kind="job", dataset="d"), COST, {"rows": cost_of(8.0, 10**9)}, math.inf)
    return ledger


def filter_of(ledger, values, **options):
    return PrivacyFilter(ledger, "job", Examples({"x": np.asarray(values)}), **options)


def summing(cost=COST, size=1, **options):
    return Sum("sum", lambda e: [Outer(e.rows["x"].reshape(-1, size))], size, 1.0, cost, **options)


def released(privacy, step, number=0):
    values = unpack_values(privacy.release(step, number, "head"), step.size)
    return values * step.sigma("gaussian") / GRID


@settings(derandomize=True, deadline=None)
@given(arrays(np.float32, (6, 3)), arrays(np.float32, (6, 4)), st.booleans())
def test_no_row_moves_a_sum_by_more_than_the_clip(left, right, as_sparse):
    def total(rows):
        matrix = sparse.csr_array(right[:rows]) if as_sparse else right[:rows]
        with np.errstate(all="ignore"):
            return clipped_sum([Outer(matrix, left[:rows]), Outer(left[:rows])], np.ones(rows), 2.0)

    assert np.linalg.norm(total(6) - total(5)) <= 2.0001


@pytest.mark.parametrize(("mechanism", "law"), [("gaussian", "norm"), ("laplace", "laplace")])
def test_the_noise_has_its_law_and_size(ledger, mechanism, law):
    step = summing(size=50_000)
    payload = filter_of(ledger, np.zeros((1, step.size)), mechanism=mechanism).release(
        step, 0, "head"
    )
    noise = unpack_values(payload, step.size) / GRID
    assert noise.std() == pytest.approx(1, abs=0.03)
    assert stats.kurtosis(noise) == pytest.approx(getattr(stats, law).stats(moments="k"), abs=0.9)


def test_a_row_with_more_entries_than_the_step_allows_counts_as_zero(ledger):
    rows = np.repeat([[0.6, 0.6], [1.0, 0.0]], 1_000, axis=0)
    total = released(filter_of(ledger, rows), summing(size=2, most_nonzero=1))
    assert total == pytest.approx([1_000, 0], abs=25)


def test_a_unit_weighs_as_one_row(ledger):
    units = np.r_[np.zeros(5_000, np.int64), np.arange(1, 301)]
    assert released(filter_of(ledger, np.ones(5_300), units=units), summing())[0] == pytest.approx(
        301, abs=25
    )


def test_the_parts_are_disjoint_and_cost_the_higher_sum(ledger):
    both, training = filter_of(ledger, np.ones(20_000)), summing(held_out=0.05)
    held_out = summing(part="held_out", held_out=0.05)
    trained, held = released(both, training)[0], released(both, held_out, 1)[0]
    assert trained + held == pytest.approx(20_000, abs=35)
    assert held == pytest.approx(1_000, abs=200)
    assert ledger.used("rows").mu2 == COST.mu2
    again = filter_of(ledger, np.ones(20_000))
    assert np.array_equal(again._weights(held_out), both._weights(held_out))


def test_a_step_on_all_rows_counts_against_both_parts(ledger):
    rows = filter_of(ledger, np.ones(2_000))
    assert released(rows, summing(COST.share(0.4), part="all"))[0] == pytest.approx(2_000, abs=35)
    rows.release(summing(COST.share(0.5), held_out=0.2), 1, "head")
    with pytest.raises(AssayError, match="agreed cost"):
        rows.release(summing(COST.share(0.7), part="held_out", held_out=0.2), 2, "head")


def test_the_held_out_share_cannot_change_within_a_job_even_after_a_restart(ledger):
    filter_of(ledger, np.ones(100)).release(summing(held_out=0.05), 0, "head")
    with pytest.raises(AssayError, match="share cannot change"):
        filter_of(ledger, np.ones(100)).release(summing(part="held_out", held_out=0.5), 1, "head")
    assert list(ledger.releases("job")) == [0]


def test_the_coins_are_independent_and_only_the_ledgers_secret_predicts_them(ledger, tmp_path):
    """The proof needs both, since one more unit moves every later unit to another coin."""
    step, rows = summing(part="held_out", held_out=0.5), Examples({"x": np.ones(20_001)})
    other = Ledger(tmp_path / "other")
    ledger.secret, other.secret = b"a" * 32, b"b" * 32

    def held(ledger, job):
        return PrivacyFilter(ledger, job, rows)._weights(step) > 0

    own = held(ledger, "job")
    for guess in (held(other, "job"), held(ledger, "next job"), np.roll(own, 1)):
        assert (guess == own).mean() == pytest.approx(0.5, abs=0.015)
    assert Ledger(tmp_path / "other").secret != Ledger(tmp_path / "third").secret


def test_a_release_past_the_agreed_cost_is_refused_and_not_recorded(ledger):
    rows = filter_of(ledger, np.ones(10))
    rows.release(summing(COST.share(0.7)), 0, "head")
    with pytest.raises(AssayError, match="agreed cost"):
        rows.release(summing(COST.share(0.7)), 1, "head")
    assert list(ledger.releases("job")) == [0]


@pytest.mark.parametrize("units", [None, np.r_[np.arange(500), np.full(500, 500)]])
def test_a_string_of_one_unit_never_shows(ledger, units):
    texts = ["common"] * 500 + (["secret"] * 500 if units is not None else ["secret"])
    step = SparseHistogram("keys", lambda e: [[text] * 9 for text in e.rows["x"]], 4, COST)
    assert list(json.loads(filter_of(ledger, texts, units=units).release(step, 0, "head"))) == [
        "common"
    ]


def test_an_error_says_nothing_of_the_rows(ledger):
    step = Sum("bad", lambda e: [Outer(np.array([[float(e.rows["x"][0])]]))], 1, 1.0, COST)
    with pytest.raises(AssayError) as caught:
        filter_of(ledger, ["secret"]).release(step, 0, "head")
    assert "secret" not in str(caught.value)
    assert caught.value.__cause__ is None
    assert ledger.used("rows") == FREE
