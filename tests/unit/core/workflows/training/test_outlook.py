"""A preview's estimate against simulated jobs. `benchmarks/outlook.py` runs more of them."""

import numpy as np
import pandas as pd
import pytest

from assay_core.data.manifest import Column
from assay_core.privacy.row_counts import RowCount
from assay_core.workflows.training.outlook import outlook
from assay_core.workflows.workflow import EarlierJob
from benchmarks.intervals import dealt, task_of, trained
from benchmarks.outlook import errors
from tests.noise import seeded

LOAD, HEAT, ERROR = np.random.default_rng(0).normal(size=(3, 6_000))
FRAME = pd.DataFrame({"load": LOAD, "heat": HEAT, "y": 50 + 5 * LOAD + 2 * HEAT + 2 * ERROR})
TASK, COUNTS = task_of(FRAME, 1.0), [RowCount(rows=2_400, noise=30)] * 2


@pytest.fixture(scope="module")
def jobs():
    plants, test = dealt(FRAME, 0, plants=2)
    with seeded(0):
        models = {epsilon: trained(plants, epsilon) for epsilon in (0.25, 1.0, 8.0)}
    return models[1.0], {epsilon: errors(model, test) for epsilon, model in models.items()}


def ranges(found):
    return {one.epsilon: one.interval for one in found.errors}


def test_counts_alone_bound_what_the_noise_adds(jobs):
    found, (best, constant) = outlook(TASK, COUNTS, False, []), jobs[1][8.0]
    assert found.measure == "added_share"
    assert (jobs[1][0.25][0] - best) / constant < ranges(found)[0.25][1] < 0.25
    values = [one.value for one in found.errors]
    assert values == sorted(set(values), reverse=True)


def test_an_earlier_job_gives_errors_in_the_targets_unit(jobs):
    earlier = [EarlierJob(TASK, False, jobs[0].about["quality"])]
    found = outlook(task_of(FRAME, 3.0), COUNTS, False, earlier)
    assert found.measure == "mae" and 3.0 in ranges(found)
    for one in (one for one in found.errors if one.epsilon in jobs[1]):
        error, (low, high) = jobs[1][one.epsilon][0], one.interval
        assert low <= error <= high and one.value == pytest.approx(error, rel=0.3)
    other = TASK.model_copy(update={"features": TASK.features[:1]})
    assert outlook(other, COUNTS, False, earlier).measure == "added_share"


def test_there_is_no_estimate_without_a_basis():
    assert outlook(TASK, [COUNTS[0], None], False, []) is None
    texts = TASK.model_copy(update={"features": (Column(name="note", type="text"),)})
    assert outlook(texts, COUNTS, False, []) is None
    assert min(ranges(outlook(TASK, [RowCount(rows=100, noise=5)], False, []))) == 2
