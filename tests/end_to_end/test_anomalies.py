"""Anomalies on a real testbed, through the command, REST and Python."""

import re

import numpy as np
import pytest

from assay import AssayError, Client
from assay.commands.asking import show_result
from tests.network import plant, running

ASK = {"anomalies": True, "false_alarms": 0.02}
BROKEN = {"heat": 30.0, "pressure": 1013.0, "power": 460.0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for seed in range(4):
        frame = plant(seed, 3_000)
        frame["pressure"] += 100 * seed
        frame["id"] = range(len(frame))
        frame.to_csv(folder / f"plant-{seed}.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def network(folder, tmp_path_factory):
    files = [folder / f"plant-{seed}.csv" for seed in range(3)]
    with running(tmp_path_factory.mktemp("home"), files, "--trust", "majority") as network:
        yield network


@pytest.fixture(scope="module")
def first(network, folder):
    options = "--false-alarms", 0.02, "--queries", folder / "plant-1.csv", "--out", folder / "model"
    return network.run("ask", "--anomalies", *options)


def test_the_command_learns_each_plants_point_in_a_sealed_job(first, capsys):
    assert (first["mode"], first["privacy"]["fell_back"]) == ("sealed", None)
    assert first["features"] == ["heat", "pressure", "power"]
    assert first["unused"] == {"id": "It is an id.", "state": "It is not a number."}
    centres = [point["centres"]["pressure"] for point in first["report"]["operating_points"]]
    assert sorted(centres) == pytest.approx([1013, 1113, 1213], abs=3)
    assert 0.004 < np.mean(first["predictions"]) < 0.06
    show_result(first)
    assert "False alarms on the plants' rows" in capsys.readouterr().out


def test_rest_and_python_get_it_from_the_cache_and_the_audit_replays_it(network, first):
    with network.http() as http:
        told = http.post("/v1/requests?wait=60", json=ASK | {"queries": [BROKEN]}).json()
        again = http.post(
            f"/v1/models/{told['model']['sha256']}/predict", json={"queries": [BROKEN]}
        )
    assert (told["cached"], told["predictions"], told["causes"]) == (True, [True], ["relation"])
    assert again.json()["scores"] == told["scores"]
    client = Client.from_home(network.home)
    answer = client.ask(**ASK, queries=[BROKEN])
    assert (answer.epsilon_spent, answer.scores) == (0, told["scores"])
    assert not client.preview(anomalies=True).cached
    assert network.run("audit", "--replay")["replayed"]


def test_another_plant_sets_its_own_point(network, folder, first):
    answer = Client.from_home(network.home).ask(**ASK, own=folder / "plant-3.csv")
    assert answer.adaptation.shared["value"] > 0.9 > 0.03 > answer.adaptation.adapted["value"]


@pytest.mark.parametrize("key", ["targets", "features"])
def test_a_sensor_must_be_allowed_both_as_a_target_and_as_a_feature(network, key):
    client, file = Client.from_home(network.home), min(network.home.rglob("policy.toml"))
    policy = file.read_text()
    file.write_text(re.sub(rf"(?m)^{key} = .*$", f'{key} = ["heat", "power"]', policy))
    try:
        preview = client.preview(anomalies=True, features=["heat", "pressure"])
    finally:
        file.write_text(policy)
    assert [other.why_not.code for other in preview.passed_over] == ["feature_refused"]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"anomalies": True, "features": ["state"]}, "bad_feature"),
        ({"anomalies": True, "features": ["haet"]}, "unknown_feature"),
        ({"anomalies": True, "target": "heat"}, "malformed_request"),
        ({"anomalies": True, "false_alarms": 5}, "malformed_request"),
        ({"anomalies": False}, "malformed_request"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(network, options, code):
    with pytest.raises(AssayError) as refusal:
        Client.from_home(network.home).preview(**options)
    assert refusal.value.code == code
