"""Prediction intervals against the truth. `benchmarks/intervals.py` adds real tables."""

from pathlib import Path

import numpy as np
import pytest

from assay import adapt
from assay_core.models.evaluation import evaluate
from assay_core.models.intervals import Intervals
from assay_core.models.model import Model
from assay_core.privacy.pooled import Noisy
from assay_core.workflows.training.quality import residuals
from benchmarks.intervals import ERRORS, dealt, made_up, misses, trained
from tests.noise import seeded

SKEWED = "skewed (log-normal)"


def job(errors, rows=15_000):
    plants, test = dealt(made_up(errors, rows), 0, plants=2)
    with seeded(0):
        return trained(plants), test


@pytest.fixture(scope="module")
def skewed():
    return job(SKEWED)


@pytest.mark.parametrize("errors", ERRORS)
def test_nine_rows_in_ten_lie_in_their_interval(errors, skewed):
    model, test = skewed if errors == SKEWED else job(errors)
    below, above = misses(model, test)
    assert 0.87 <= 1 - below - above <= 0.93
    assert min(below, above) > 0.02
    assert evaluate(model, test)["coverage"]["value"] == pytest.approx(1 - below - above)


def test_a_row_without_an_answer_has_no_interval(skewed):
    found = skewed[0].predict([{"load": 0, "heat": 0}, {"load": None, "heat": None, "y": 1}])
    (low, high), none = found.intervals
    assert none is None and high - found.predictions[0] > 2 * (found.predictions[0] - low) > 0
    assert "plants that trained" in found.interval_note


def test_an_adapted_model_has_intervals_for_its_own_plant(skewed):
    model, test = skewed
    rough = test.assign(y=test["y"] + np.random.default_rng(0).normal(0, 4, len(test)))
    adapted = adapt(model, rough[:400]).model
    assert evaluate(model, rough[400:])["coverage"]["value"] < 0.6
    assert evaluate(adapted, rough[400:])["coverage"]["value"] == pytest.approx(0.9, abs=0.04)


def test_intervals_are_left_out_with_the_reason(skewed):
    small, test = job(SKEWED, 1_200)
    found = small.predict(test)
    assert found.intervals is None and "too few" in found.interval_note
    damaged = {"quality": {"prediction_interval": {"offsets": [1, "x"], "coverage": [0, 1]}}}
    assert "damaged" in skewed[0].described(damaged).predict(test).interval_note
    old = Intervals.of(Model.load(Path(__file__).parents[3] / "formats/1/model").header)
    assert old.offsets is None and "0.1.0" in old.note


@pytest.mark.parametrize(("ratio", "expected"), [(0.8, 1), (1, 1), (1.3, 1.3)])
def test_larger_errors_on_held_out_rows_widen_the_interval(ratio, expected):
    errors = np.random.default_rng(0).normal(0, 1 / 1.645, 20_000)
    counts = residuals.indicators(errors, 1.0).sum(axis=0).astype(float)
    held_out = Noisy(np.minimum(ratio * np.abs(errors) / 1.4, 1).mean(), 0.01**2)
    assert residuals.widening(counts, 10, 0, 20_000, 1.4, held_out) == pytest.approx(expected, 0.06)
