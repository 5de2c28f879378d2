import pytest

from assay_core.base.errors import InputError
from assay_core.privacy.row_counts import RowCount
from assay_core.workflows.state import JobState
from assay_core.workflows.training.feasibility import rows_needed
from assay_core.workflows.training.program import TrainingProgram
from tests.tables import pumps, task_of, train

ROWS = pumps(0, 5)


def task(epsilon):
    return task_of(ROWS, "power", ["speed", "pressure"], epsilon=epsilon)


def test_two_counts_combine_by_their_precision():
    both = RowCount(rows=100, noise=30).combined(RowCount(rows=200, noise=40))
    assert (both.rows, both.noise) == pytest.approx((136, 24))


def test_nothing_is_forecast_until_every_count_is_known():
    assert rows_needed(task(1), False).forecast([RowCount(rows=9, noise=1), None]) is None


def test_the_epsilon_that_is_said_to_serve_gives_a_model():
    found = rows_needed(task(0.1), False).forecast([RowCount(rows=150, noise=5)] * 3)
    assert found.hopeless
    assert f"ε = {found.epsilon_needed:g} should serve" in found.advice
    plants = [pumps(seed, 150) for seed in range(3)]
    for _ in range(5):
        assert train(plants, "power", ["speed", "pressure"], epsilon=found.epsilon_needed).features


def test_a_rough_count_makes_no_request_hopeless_that_would_count_again():
    assert not rows_needed(task(2), False).forecast([RowCount(rows=-300, noise=1_300)] * 3).hopeless


def first_step(epsilon, count):
    state = JobState(task(epsilon).cost, "gaussian", "ab", (), [count] * 2)
    return next(TrainingProgram(task(epsilon), state).run()).step


def test_a_remembered_count_is_reused_unless_a_better_one_is_needed():
    assert first_step(1, RowCount(rows=900, noise=37)).name != "row count"
    assert first_step(8, RowCount(rows=900, noise=37)).name == "row count"


def test_a_remembered_count_stops_a_hopeless_job_before_its_first_step():
    with pytest.raises(InputError, match="would hide them"):
        first_step(1, RowCount(rows=20, noise=10))
