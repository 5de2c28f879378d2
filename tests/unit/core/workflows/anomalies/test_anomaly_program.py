"""Whole jobs for anomalies, on made-up fleets, through the real privacy filter."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from assay import explain
from assay.simulation import Simulation, simulate
from assay_core.base.errors import InputError
from assay_core.data.manifest import Column
from assay_core.models.evaluation import evaluate
from assay_core.models.model import Model
from assay_core.privacy.steps import Examples
from assay_core.workflows.anomalies.task import AnomalyTask
from assay_requester.adapt import adapt
from assay_requester.export import to_onnx
from benchmarks.anomalies import fleet, held_back
from tests.noise import seeded

SENSORS = [f"s{at}" for at in range(8)]


def job(frames, **options):
    sensors = [Column(name=name, type="number") for name in frames[0]]
    task = AnomalyTask(workflow="anomalies", features=sensors, **options)
    return task, [{name: frame[name].to_numpy() for name in frame} for frame in frames]


def learned(frames, sealed=False, **options):
    with seeded(0):
        return Model.from_bytes(simulate(*job(frames, **options), sealed).model.to_bytes())


def alarms(model, rows):
    return np.mean(model.predict(rows).predictions)


@pytest.fixture(scope="module")
def plants():
    """The last one takes no part."""
    return fleet(5_000, plants=5, apart=20, rough=True)


@pytest.fixture(scope="module")
def model(plants):
    return learned([frame[:4_000] for frame in plants[:4]])


@pytest.mark.parametrize(
    ("kind", "sealed", "points"),
    [
        ({}, False, 1),
        ({"apart": 300}, True, 4),
        ({"modes": 4}, False, 4),
        ({"modes": 2, "apart": 10}, False, 8),
        ({"rough": True}, False, 1),
    ],
)
def test_it_catches_both_kinds_of_fault_at_the_rate_asked_for(kind, sealed, points):
    case = held_back("", fleet(4_000, **kind), SENSORS)
    found = learned(case.plants, sealed, false_alarms=0.02)
    report = found.about["anomalies"]
    assert len(report["operating_points"]) == points
    assert 0.01 < alarms(found, case.normal) < 0.04
    assert min(alarms(found, rows) for rows in case.faults.values()) > 0.9


def test_the_reported_interval_holds_the_true_rate_in_about_95_of_100_jobs():
    frames, held = fleet(1_500, plants=2, sensors=3), []
    for seed in range(30):
        with seeded(seed):
            found = simulate(*job(frames, false_alarms=0.03)).model
        low, high = found.about["anomalies"]["alarms"]["interval"]
        held.append(low <= alarms(found, pd.concat(frames)) <= high)
        assert high - low < 0.05
    assert sum(held) >= 26


def test_anomalies_among_the_training_rows_are_still_caught_and_are_reported():
    case = held_back("", fleet(4_000), SENSORS)
    faulty = case.faults["range"]
    found = learned([pd.concat([own, faulty[at::64]]) for at, own in enumerate(case.plants)])
    assert alarms(found, faulty) > 0.98
    assert 0.005 < alarms(found, case.normal) < 0.02
    assert "taken for true anomalies" in found.about["anomalies"]["summary"]


def test_it_names_the_sensor_and_the_cause(plants, model):
    rows = plants[0][4_000:].copy()
    usual, spread = rows.s4.mean(), rows.s4.std()
    high = model.predict(rows.assign(s4=usual + 10 * spread))
    assert {(s[0], c) for s, c in zip(high.sensors, high.causes, strict=True)} == {("s4", "range")}
    mirrored = rows.assign(s4=2 * usual - rows.s4)[
        (rows.s4 - usual).abs().between(spread, 2 * spread)
    ]
    broken = model.predict(mirrored)
    assert np.mean([each[0] == "s4" for each in broken.sensors]) > 0.9
    assert np.mean(np.array(broken.causes) == "relation") > 0.9
    assert alarms(model, rows.assign(setpoint=85.0)) == 1


def test_a_missing_sensor_raises_no_alarm_and_an_empty_row_has_no_score(plants, model):
    rows = plants[1][4_000:].assign(s2=np.nan, s5=np.nan)
    assert alarms(model, rows) < 0.03
    found = model.predict([rows.iloc[0].to_dict(), {"other": 1}, rows.iloc[1].to_dict()])
    assert (found.predictions[1], found.scores[1], found.sensors[1]) == (None, None, None)


def test_a_plant_can_be_held_to_its_own_operating_point(plants, model):
    first = model.at_plant("provider-1")
    assert alarms(first, plants[0][4_000:]) < 0.03
    assert alarms(first, plants[1][4_000:]) == 1
    with pytest.raises(InputError, match="assay adapt"):
        model.at_plant("nobody")


@pytest.mark.parametrize(("rows", "own_threshold"), [(60, False), (2_000, True)])
def test_a_plant_that_took_no_part_sets_its_own(plants, model, rows, own_threshold):
    later = plants[4][3_000:]
    done = adapt(model, plants[4][:rows])
    own = Model.from_bytes(done.model.to_bytes())
    assert alarms(model, later) == 1
    assert 0.003 < alarms(own, later) < 0.03
    assert alarms(own, later.assign(s4=later.s4 + 4 * later.s4.std())) > 0.95
    assert done.report.own_threshold == own_threshold
    assert "anomalies" not in own.about


def test_the_score_is_explained_only_on_real_rows(plants, model):
    assert explain(model, plants[0][:200]).inputs[0].name.startswith("s")
    with pytest.raises(InputError, match="only on a file"):
        explain(model)


def test_onnx_gives_the_same_scores(plants, model):
    rows = pd.concat(frame[:200] for frame in plants)
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    raised, scores = session.run(None, {c.name: rows[c.name].to_numpy() for c in model.features})
    found = model.predict(rows)
    np.testing.assert_allclose(scores, found.scores, 1e-5)
    assert raised.tolist() == found.predictions


def test_evaluation_uses_a_label_column_if_there_is_one(plants, model):
    rows = pd.concat([plants[0][4_000:].assign(fault="no"), plants[4][:50].assign(fault="leak")])
    found = evaluate(model, rows)
    assert (found["target"], found["detected"]["value"]) == ("fault", 1)
    assert found["auc"]["value"] > 0.99
    assert found["false_alarms"]["value"] == alarms(model, rows[:1_000])
    assert evaluate(model, rows.drop(columns="fault"))["auc"] is None


def test_a_small_plant_far_from_the_others_is_named_and_spoils_nothing():
    frames = fleet(3_000)
    frames[3] = frames[3][:150] * 3
    found = learned(frames)
    assert found.about["anomalies"]["without_operating_point"] == ["provider-4"]
    assert alarms(found, frames[0].assign(s4=frames[0].s4 + 4 * frames[0].s4.std())) > 0.95


@pytest.mark.parametrize(
    ("rows", "rate", "advice"), [(40, 0.2, "fewer sensors"), (1_000, 0.0005, "--false-alarms")]
)
def test_rows_that_cannot_support_the_request_are_refused_after_the_count(rows, rate, advice):
    task, providers = job(fleet(rows), false_alarms=rate)
    with seeded(0), Simulation(task, [*map(Examples, providers)]) as simulation:
        with pytest.raises(InputError, match=advice):
            simulation.run()
        assert simulation.program.state.left.mu2 > 0.98 * task.cost.mu2


def test_a_file_whose_points_lack_a_sensor_is_refused(model):
    settings = model.header.settings | {"ridges": [1.0]}
    damaged = Model(model.header.model_copy(update={"settings": settings}), model.tensors)
    with pytest.raises(InputError, match="do not match its sensors"):
        Model.from_bytes(damaged.to_bytes())
