import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from sklearn import metrics

from assay.simulation import simulate
from assay_core.data.manifest import Column
from assay_core.errors import InputError
from assay_core.learning.evaluation import evaluate
from assay_core.protocol.task import Task
from tests.network import assay, plant

FEATURES = (Column(name="heat", type="number"), Column(name="pressure", type="number"))


def trained(target):
    frames = [plant(seed) for seed in range(2)]
    providers = [{name: frame[name].to_numpy() for name in frame} for frame in frames]
    return simulate(Task(target=target, features=FEATURES, epsilon=4), providers).model


@pytest.fixture(scope="module")
def power():
    return trained(Column(name="power", type="number"))


@pytest.fixture(scope="module")
def state():
    return trained(Column(name="state", type="category", categories=("cool", "hot")))


def test_errors_of_a_number_stand_beside_the_baseline(power):
    frame = plant(9, 200)
    frame.loc[:9, "power"] = np.nan
    found, known = evaluate(power, frame), frame[10:]
    assert (found["rows"], found["unlabelled_rows"], found["beats_baseline"]) == (190, 10, True)
    guesses = {"value": power.predict(known).predictions, "baseline": [power.baseline] * 190}
    for key, guess in guesses.items():
        assert found["mae"][key] == pytest.approx(metrics.mean_absolute_error(known.power, guess))
        rmse = metrics.root_mean_squared_error(known.power, guess)
        assert found["rmse"][key] == pytest.approx(rmse)


def test_figures_for_labels_are_those_of_scikit_learn(state):
    frame = plant(9, 200)
    found, guess = evaluate(state, frame.replace({"hot": " HOT"})), state.predict(frame)
    hot, commonest = frame.state == "hot", state.labels[state.baseline.argmax()]
    assert found["accuracy"] == {
        "value": metrics.accuracy_score(frame.state, guess.predictions),
        "baseline": (frame.state == commonest).mean(),
    }
    auc = metrics.roc_auc_score(hot, [row["hot"] for row in guess.probabilities])
    assert found["auc"] == {"value": pytest.approx(auc, abs=1e-3), "baseline": 0.5}
    recall = metrics.recall_score(frame.state, guess.predictions, pos_label="hot")
    assert found["recall"]["hot"] == {"value": recall, "baseline": commonest == "hot"}


def test_an_unknown_label_is_a_miss_and_an_absent_one_has_no_figure(state):
    found = evaluate(state, plant(9, 20).assign(state="molten"))
    assert (found["accuracy"]["value"], found["unknown_label_rows"]) == (0, 20)
    assert (found["auc"], found["recall"]["hot"], found["beats_baseline"]) == (None, None, False)


def test_rows_without_the_target_are_refused_by_name(power):
    for frame in (plant(9, 5).drop(columns="power"), plant(9, 5).assign(power=np.nan)):
        with pytest.raises(InputError, match="'power'"):
            evaluate(power, frame)


def test_evaluate_says_its_verdict_in_words(state, tmp_path):
    state.save(tmp_path / "model")
    plant(9, 50).assign(state="molten").to_csv(tmp_path / "rows.csv", index=False)
    command = [sys.executable, "-m", "assay", "evaluate", "model", "rows.csv"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "does not beat the baseline" in printed.stdout
    assert "recall of hot" in printed.stdout


def test_an_exported_model_predicts_from_raw_columns(power, tmp_path):
    model, out, frame = tmp_path / "model", tmp_path / "model.onnx", plant(9, 50)
    power.save(model)
    found = assay("export", model, out)
    assert found["inputs"][0] == {"name": "heat", "type": "double", "shape": ["rows"]}
    feed = {column.name: frame[column.name].to_numpy() for column in FEATURES}
    (predictions,) = onnxruntime.InferenceSession(out).run(None, feed)
    np.testing.assert_allclose(predictions, power.predict(frame).predictions, atol=1e-2)


def test_export_never_overwrites_the_model(power, tmp_path):
    power.save(model := tmp_path / "model.onnx")
    assert assay("export", model, model, status=1)["error"]["code"] == "file_in_the_way"
    assert model.read_bytes() == power.to_bytes()
