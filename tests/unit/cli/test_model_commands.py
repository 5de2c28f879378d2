import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import metrics

from assay.simulation import simulate
from assay_core.base.errors import InputError
from assay_core.data.manifest import Column
from assay_core.models.evaluation import evaluate
from assay_core.models.task import Task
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
    guess, truth = power.predict(known).predictions, known.power
    assert found["mae"] == pytest.approx(
        {"value": (truth - guess).abs().mean(), "baseline": (truth - truth.median()).abs().mean()}
    )
    rmse = metrics.root_mean_squared_error(truth, guess)
    assert found["rmse"] == pytest.approx({"value": rmse, "baseline": truth.std(ddof=0)})


def test_a_model_does_not_beat_the_best_constant_of_other_rows(power):
    """These rows lie far from the training rows' typical value, which would be easy to beat."""
    frame = plant(9, 200).assign(heat=10.0)
    found = evaluate(power, frame.assign(power=frame.power / 10 + 420))
    assert found["mae"]["baseline"] < 2 < found["mae"]["value"] and not found["beats_baseline"]


def test_figures_for_labels_are_those_of_scikit_learn(state):
    frame = plant(9, 200)
    found, guess = evaluate(state, frame.replace({"hot": " HOT"})), state.predict(frame)
    hot, commonest = frame.state == "hot", frame.state.mode()[0]
    assert found["accuracy"] == {
        "value": metrics.accuracy_score(frame.state, guess.predictions),
        "baseline": (frame.state == commonest).mean(),
    }
    auc = metrics.roc_auc_score(hot, [row["hot"] for row in guess.probabilities])
    assert found["auc"] == {"value": pytest.approx(auc, abs=1e-3), "baseline": 0.5}
    recall = metrics.recall_score(frame.state, guess.predictions, pos_label="hot")
    assert found["recall"]["hot"] == {"value": recall, "baseline": commonest == "hot"}


def test_rare_classes_are_judged_by_recall_and_not_by_accuracy(state):
    def rows(heats, states):
        return [
            {"heat": h, "pressure": 1013, "state": s} for h, s in zip(heats, states, strict=True)
        ]

    states = ["hot"] * 5 + ["cool"] * 95
    blind = evaluate(state, rows([5] * 100, states))
    assert (blind["measure"], blind["rare_labels"]) == ("auc", ["hot"])
    assert (blind["accuracy"]["value"], blind["recall"]["hot"]["value"]) == (0.95, 0)
    assert (blind["precision"]["hot"], blind["beats_baseline"]) == (None, False)
    alert = evaluate(state, rows([35] * 20 + [5] * 80, states))
    assert alert["precision"]["hot"] == {"value": 0.25, "baseline": 0.05}
    assert alert["accuracy"]["value"] == 0.85 and alert["beats_baseline"]


def test_rows_without_a_feature_are_not_scored(power):
    frame = plant(9, 50)
    frame.loc[:4, ["heat", "pressure"]] = np.nan
    found = evaluate(power, frame)
    assert (found["rows"], found["unanswered_rows"]) == (45, 5)
    assert found["mae"] == pytest.approx(evaluate(power, frame[5:])["mae"])


def test_the_csv_carries_lines_ids_and_times(power, tmp_path):
    power.save(tmp_path / "model")
    (tmp_path / "rows.csv").write_text(
        "Lot ID,when,heat,pressure,Email\n007,2024-01-01,20,1013,a@b.c\n,,,,\n=1+1,2024-01-02,,,\n"
    )
    command = [sys.executable, "-m", "assay", "predict", "model", "rows.csv"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    header, first, *others = printed.stdout.splitlines()
    assert header == "line,Lot ID,when,power,low(power),high(power)"
    assert first.startswith("2,007,2024-01-01,4")
    assert others == ["3,,,,,", "4,'=1+1,2024-01-02,,,"]
    assert "Lines 3, 4: no feature has a value" in printed.stderr


def test_a_sheet_of_a_workbook_can_be_named(power, tmp_path):
    power.save(model := tmp_path / "model")
    with pd.ExcelWriter(book := tmp_path / "rows.xlsx") as writer:
        plant(8, 5).to_excel(writer, sheet_name="May", index=False)
        plant(9, 3).to_excel(writer, sheet_name="June", index=False)
    assert assay("predict", model, book, "--sheet", "June")["lines"] == [2, 3, 4]
    assert assay("evaluate", model, book, "--sheet", "May")["rows"] == 5


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_offline_commands_import_neither_web3_nor_torch(state, tmp_path, command):
    state.save(tmp_path / "model")
    plant(9, 50).to_csv(tmp_path / "rows.csv", index=False)
    line = [sys.executable, "-X", "importtime", "-m", "assay", command, "model", "rows.csv"]
    printed = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {row.split("|")[-1].strip() for row in printed.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"web3", "torch"}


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
