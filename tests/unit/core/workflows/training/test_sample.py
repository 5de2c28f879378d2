"""A table of very many rows is trained on a sample, and its figures stay true."""

import numpy as np
import pytest

from assay.simulation import simulate
from assay_core.chain.records import SCORE_UNIT
from assay_core.data.manifest import Column
from assay_core.features.target import Target
from assay_core.models.task import Task
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import RowCounts
from assay_core.privacy.steps import Examples
from assay_core.workflows.training import sample

HEAT, POWER = (Column(name=name, type="number") for name in ("heat", "power"))
STATE = Column(name="state", type="category", categories=("good", "bad"))


def plant(seed, count, offset=0):
    draw = np.random.default_rng(seed)
    heat = np.sort(draw.normal(20, 5, count))  # The first rows alone would be no fair sample.
    return {"heat": heat, "power": 2 * heat + offset + draw.normal(0, 1, count)}


@pytest.mark.parametrize("sealed", [False, True])
def test_the_figures_of_a_sampled_job_are_true(sealed):
    plants = [plant(seed, 200_000, 3 * (seed == 3)) for seed in range(4)]
    model = simulate(Task(target=POWER, features=(HEAT,), model="linear"), plants, sealed).model
    quality, defence = model.about["quality"], model.about["defence"]
    errors = [np.abs(model.outputs(Examples(rows)) - rows["power"]).mean() for rows in plants]
    assert model.about["sampled"] == pytest.approx(0.2, rel=0.01)
    assert quality["value"] == pytest.approx(np.mean(errors), rel=0.05)
    assert quality["providers"]["provider-1"]["rows"] == pytest.approx(200_000, rel=0.01)
    offsets = model.about["plant_offsets"]
    assert offsets["provider-4"] - offsets["provider-1"] == pytest.approx(3, abs=0.2)
    assert not defence["expelled"] and not defence["set_aside"]


@pytest.mark.parametrize(
    ("rows", "options", "shares"),
    [
        ((50_000,) * 4, {}, None),
        ((1e6, 1e6, 1e6, 2_000), {}, None),
        ((250_000,) * 4, {"epsilon": 0.1}, None),
        ((250_000,) * 4, {"rounds": 30}, None),
        ((250_000,) * 4, {}, (0.99, 0.01)),
    ],
    ids=["few rows", "a small plant", "much noise", "named rounds", "a rare label"],
)
def test_all_rows_are_read_where_a_sample_would_lose_much(rows, options, shares):
    task = Task(target=STATE if shares else POWER, features=(HEAT,), **options)
    allocator = BudgetAllocator(task.cost, RowCounts(rows, 2.0), "gaussian")
    assert sample.share(task, allocator, shares and Target(column=STATE, shares=shares)) == 1


def test_networks_are_scored_on_a_sample_and_their_scores_stay_true():
    def rows(seed):
        found = plant(seed, 6_000)
        return found | {"state": np.where(found["power"] > 40, "bad", "good").astype(object)}

    plants = [*map(rows, range(4))]
    outcome = simulate(Task(target=STATE, features=(HEAT,), model="mlp", rounds=3), plants)
    error = outcome.model.errors(Examples(plants[0])).mean()
    scores = [share.score / SCORE_UNIT for share in outcome.shares]
    assert np.mean(scores) == pytest.approx(2 * error, abs=0.06)  # Its own, plus the mean of all.
