import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from typer.testing import CliRunner

from assay.main import app
from assay_core.base.errors import InputError
from assay_core.models.evaluation import evaluate
from tests.noise import seeded
from tests.tables import FAULTS, pumps, strings, train


def lots(seed, rows):
    random = np.random.default_rng(seed)
    wear = random.normal(size=rows)
    failed = random.random(rows) < 1 / (1 + np.exp(3 - 2 * wear))
    return {"wear": wear, "lot": strings(np.where(failed, "scrap", "good"))}


def trained(rows, epsilon):
    with seeded(0):
        return train([lots(0, rows)], "lot", ["wear"], epsilon=epsilon, model="linear")


@pytest.fixture(scope="module")
def model():
    return trained(20_000, 1)


@pytest.fixture(scope="module")
def rows():
    return pd.DataFrame(lots(1, 20_000))


def test_the_files_labels_give_exact_figures(model, rows):
    found = model.predict(rows, threshold=0.2)
    assert found.predictions == [("good", "scrap")[p["scrap"] >= 0.2] for p in found.probabilities]
    scored = evaluate(model, rows, threshold=0.2)
    assert scored["threshold"] == found.threshold and found.threshold["source"] == "file"
    for name, metric in {
        "recall": metrics.recall_score,
        "precision": metrics.precision_score,
    }.items():
        exact = pytest.approx(metric(rows.lot, found.predictions, pos_label="scrap"))
        assert found.threshold[name]["value"] == exact and scored[name]["scrap"]["value"] == exact


@pytest.mark.parametrize("threshold", [0.1, 0.25, 0.5])
def test_without_labels_the_jobs_intervals_hold_the_truth(model, rows, threshold):
    told, true = (model.predict(given, threshold).threshold for given in (rows[["wear"]], rows))
    assert told["source"] == "job"
    for name in ("precision", "recall"):
        low, high = told[name]["interval"]
        assert low <= true[name]["value"] <= high < low + 0.35


def test_what_the_job_did_not_measure_is_null(model, rows):
    cases = [(trained(1_500, 1), 0.3, None), (model, 0.01, None), (model, 0.97, None)]
    for one, threshold, label in [*cases, (model, 0.3, "good")]:
        found = one.predict(rows[["wear"]][:50], threshold, label).threshold
        assert found["source"] is found["recall"]["value"] is found["precision"]["value"] is None


def test_the_command_prints_probabilities_and_what_to_expect(model, rows, tmp_path):
    model.save(tmp_path / "model")
    rows[["wear"]][:50].to_csv(tmp_path / "rows.csv", index=False)
    files = [str(tmp_path / name) for name in ("model", "rows.csv")]
    done = CliRunner().invoke(app, ["predict", *files, "--threshold", "0.2"])
    assert done.stdout.startswith("line,lot,p(good),p(scrap)\n")
    assert "'scrap'. At the plants that trained: precision" in done.stderr


def test_a_threshold_that_makes_no_sense_is_refused(model, rows):
    for threshold, label in [(0, None), (1.5, None), (np.nan, None), (0.5, "x"), (None, "good")]:
        with pytest.raises(InputError) as error:
            model.predict(rows[:5], threshold, label)
        assert error.value.code == "bad_threshold"


def test_among_several_labels_one_must_be_named():
    with seeded(0):
        model = train([pumps(0)], "fault", ["speed"], labels=tuple(FAULTS), model="linear")
    rows = pd.DataFrame(pumps(1, 50))
    with pytest.raises(InputError, match="Name the label"):
        model.predict(rows, 0.1)
    assert set(model.predict(rows, 0.1, "Leak").predictions) == {"leak"}
    assert "leak" not in model.predict(rows, 0.9, "leak").predictions
