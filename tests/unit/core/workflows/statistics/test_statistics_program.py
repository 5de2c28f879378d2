"""Whole statistics jobs in one process, against the true figures of made-up plants."""

import numpy as np
import pytest

from assay.simulation import Simulation
from assay_core.base.errors import InputError
from assay_core.data.manifest import Column
from assay_core.privacy.grid import LARGEST
from assay_core.privacy.row_counts import RowCount
from assay_core.privacy.steps import Examples, Sum
from assay_core.workflows.registry import workflow_of
from assay_core.workflows.statistics.report import StatisticsFile
from assay_core.workflows.statistics.task import StatisticsQuestion, StatisticsTask
from benchmarks.stats import coverage, describe, made_up, rank_error
from tests.noise import seeded

X, TYPE = Column(name="x", type="number"), Column(name="type", type="category")


def found_for(shape, *columns, epsilon=0.3):
    plants = made_up(shape, np.random.default_rng(0))
    with seeded(shape):
        found = describe(plants, columns or [X], epsilon)
    return found, np.concatenate([plant["x"] for plant in plants])


def task_for(column, *by, epsilon=0.3):
    return StatisticsTask(workflow="statistics", target=column, features=by, epsilon=epsilon)


def holds(figure, truth):
    """One interval in twenty misses, so a single one gets half of its width again."""
    low, high = figure.interval
    return low - (high - low) / 2 <= truth <= high + (high - low) / 2


@pytest.mark.parametrize("shape", ["normal", "far from zero", "near zero", "unlike plants"])
def test_the_mean_and_the_quartiles_are_close(shape):
    found, x = found_for(shape)
    assert abs(found.overall.mean.value - x.mean()) < 0.01 * x.std()
    for share in (0.25, 0.5, 0.75):
        assert rank_error(x, found.overall.quantiles[str(share)], share) < 0.02


def test_intervals_hold_the_truth_nineteen_times_in_twenty():
    held = []
    for shape in ("small", "log-normal", "80% zero", "Poisson 6", "one plant far off"):
        with seeded(shape):
            held += [one for kind in coverage(shape, 3, 0.3).values() for one in kind]
    given = [one for one in held if one is not None]
    assert len(given) > 0.9 * len(held) > 300
    assert 0.93 < np.mean(given) < 1


@pytest.mark.parametrize("shape", ["Pareto 1.2", "Cauchy", "1% error codes", "99% zero"])
def test_a_mean_that_the_clip_hides_is_not_passed_off(shape):
    found, x = found_for(shape)
    assert (found.overall.mean.value, found.overall.mean.interval) == (None, None)
    assert "could not be measured" in found.notes[0]
    assert holds(found.overall.clipped_mean, np.clip(x, *found.clip).mean())
    assert holds(found.overall.quantiles["0.5"], np.median(x))


def test_a_declared_range_gives_the_mean_of_a_column_with_rare_large_values():
    plants = [{"x": np.where(np.arange(6_000) % 100, 0.0, 900.0)}] * 5
    with seeded(0):
        found = describe(plants, [X.model_copy(update={"range": (0, 1_000)})], 0.3)
    assert found.overall.mean.value
    assert holds(found.overall.mean, 9)


def test_a_declared_range_that_many_rows_break_gives_no_mean():
    found, _ = found_for("1% error codes", X.model_copy(update={"range": (0, 100)}))
    assert found.overall.mean.value is None


def test_a_common_value_is_its_own_quantile():
    found, _ = found_for("80% zero")
    assert found.overall.quantiles["0.5"].model_dump() == {"value": 0, "interval": (0, 0)}


def test_missing_values_are_counted_apart():
    found, x = found_for("half missing", X, TYPE)
    assert holds(found.overall.count, np.isfinite(x).sum())
    assert holds(found.overall.missing, np.isnan(x).sum())
    assert holds(found.groups["B"].missing, 0.3 * np.isnan(x).sum())
    assert found.without_group.value is None


def test_a_number_of_zeros_and_ones_gives_a_rate():
    found, x = found_for("3% ones", X, TYPE)
    assert (found.rate_of, found.overall.mean) == ("1", None)
    assert holds(found.overall.rate, x.mean())
    assert holds(found.groups["A"].rate, x.mean())


def test_only_what_stands_out_is_named():
    types = np.array(["A"] * 3_000 + ["a "] * 1_000 + ["B"] * 1_500 + ["rare", None] * 2, object)
    answers = np.where(np.arange(len(types)) % 10, "No", "Yes").astype(object)
    declared = TYPE.model_copy(update={"categories": ("A", "B", "never", "rare")})
    plants, answer = [{"type": types, "ok": answers}] * 5, Column(name="ok", type="category")
    with seeded(0):
        shares, by_type = describe(plants, [declared], 0.3), describe(plants, [answer, TYPE], 0.3)
    assert [category.name for category in shares.overall.categories] == ["A", "B", None]
    assert holds(shares.overall.categories[0].share, 4_000 / 5_502)
    assert (list(by_type.groups), by_type.rate_of) == (["A", "B"], "Yes")
    assert holds(by_type.groups["B"].rate, 0.1)


def test_each_unit_of_privacy_counts_once():
    units = np.repeat(np.arange(2_000), np.tile([1, 9], 1_000))
    x = np.random.default_rng(0).normal(np.where(units % 2, 20.0, 10.0))
    task = task_for(X, epsilon=1)
    with seeded(0), Simulation(task, [Examples({"x": x})] * 3, units=[units] * 3) as job:
        overall = job.run().model.statistics.overall
    assert holds(overall.count, 6_000)
    assert holds(overall.mean, 15), "the mean of the rows is 19"


def test_a_plant_that_leaves_before_the_last_step_is_in_no_figure():
    plants = [Examples({"x": np.random.default_rng(at).normal(at, 1, 6_000)}) for at in range(5)]
    with seeded(0), Simulation(task_for(X), plants) as job:
        collect = job.collect

        def without_the_last_plant(call, number):
            released = collect(call, number)
            if call.step.name == "statistics":
                del released.values[4]
            return released

        job.collect = without_the_last_plant
        found = job.run().model.statistics
    assert "provider-5" not in found.plants
    assert "leave out provider-5" in found.notes[-1]
    assert holds(found.overall.count, 24_000)
    assert holds(found.overall.clipped_mean, 1.5)


@pytest.mark.parametrize("first_lie", range(1, 7))
@pytest.mark.parametrize("column", [X, TYPE])
def test_wild_releases_still_end_in_a_file(column, first_lie):
    plants = [*map(Examples, made_up("small", np.random.default_rng(0)))][:3]
    by = [TYPE] if column is X else []
    with seeded(0), Simulation(task_for(column, *by, epsilon=2), plants) as job:
        collect, random = job.collect, np.random.default_rng(first_lie)

        def lying(call, number):
            released = collect(call, number)
            if number >= first_lie and isinstance(call.step, Sum):
                released.values[0] = random.choice([-LARGEST, 0, LARGEST], call.step.size)
            return released

        job.collect = lying
        made = job.run().model
    assert StatisticsFile.from_bytes(made.to_bytes()) == made


def test_too_few_rows_stop_the_job_and_are_foreseen_from_remembered_counts():
    with seeded(0), pytest.raises(InputError, match="noise would hide") as stopped:
        describe([{"x": np.arange(20.0)}] * 3, [X], 0.05)
    assert stopped.value.code == "too_few_rows"
    task = task_for(X)
    forecast = workflow_of(task).forecast(task, [RowCount(rows=100, noise=1)] * 3, False)
    assert forecast.hopeless
    assert f"ε = {forecast.epsilon_needed:g} should serve" in forecast.advice


@pytest.mark.parametrize(("by", "fits"), [("TYPE", True), ("shift", False), (None, False)])
def test_an_answer_by_other_groups_does_not_match(by, fits):
    question = StatisticsQuestion(workflow="statistics", column="x", by=by)
    made = StatisticsFile.model_construct(features=(TYPE,))
    assert workflow_of(question).matches(question, made) == {"by": fits}
