"""A time gives a model its hours, weekdays and seasons, and never the period of training."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from assay.simulation import simulate
from assay_core.data.manifest import Column
from assay_core.features.calendar import cycles_in
from assay_core.models.model import Model
from assay_core.models.task import Task
from assay_requester.export import to_onnx
from tests.noise import seeded

START, HOUR = pd.Timestamp("2024-01-01").timestamp(), 3_600.0
DATE = Column(name="date", type="time", timezone="Europe/Berlin")


def works(first, hours):
    """A load that is high in the local working hours."""
    times = START + HOUR * np.arange(first, first + hours)
    local = pd.to_datetime(times, unit="s", utc=True).tz_convert("Europe/Berlin")
    working = (local.hour >= 8) & (local.hour < 18) & (local.day_of_week < 5)
    return {"date": times, "load": 10 + 20 * working + np.random.default_rng(0).normal(size=hours)}


@pytest.fixture(scope="module")
def model():
    task = Task(target=Column(name="load", type="number"), features=(DATE,), epsilon=1)
    with seeded(0):
        return Model.from_bytes(simulate(task, [works(0, 5_000)]).model.to_bytes())


def test_later_rows_are_predicted_from_their_hour_and_weekday(model):
    later = works(6_800, 1_000)  # The clocks go back in this period.
    errors = np.abs(model.predict(later).predictions - later["load"])
    assert errors.mean() < 0.6 * np.abs(later["load"] - np.median(later["load"])).mean()
    assert model.header.encoding.cycles == {"date": ("day", "week")}


def test_the_export_gives_the_same_answers(model):
    later = works(6_800, 1_000)
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    exported = session.run(None, {"date": np.append(later["date"], np.nan)})[0]
    np.testing.assert_allclose(exported[:-1], model.predict(later).predictions, atol=1e-2)
    assert np.isfinite(exported[-1])


@pytest.mark.parametrize(
    ("days", "every", "cycles"),
    [
        (0.5, 0.01, ()),
        (6, 0.25, ("day",)),
        (365, 1, ("day", "week")),
        (730, 1, ("day", "week", "year")),
        (1_100, 24, ("week", "year")),
    ],
)
def test_only_a_cycle_that_repeats_is_an_input(days, every, cycles):
    assert cycles_in(START + HOUR * np.arange(0, 24 * days, every), None) == cycles
