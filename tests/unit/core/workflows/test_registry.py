"""A workflow that only the registry knows of runs from the request to the audit."""

import os
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest

from assay import AssayError, Client
from assay.simulation import simulate
from assay_core.data.manifest import Column
from assay_core.privacy.task import TRAINING
from assay_core.workflows.registry import QUESTIONS, WORKFLOWS
from tests.network import ENVIRONMENT, plant, plant_files, running
from tests.unit.core.workflows.exceedance import Exceedance, ExceedanceTask

ROOT = Path(__file__).parents[4]
REGISTERING = f"""
from assay_core.workflows.registry import WORKFLOWS
from {Exceedance.__module__} import Exceedance
WORKFLOWS[Exceedance.name] = Exceedance()
"""
ASK = {"workflow": "exceedance", "target": "heat", "limit": 27.0}
TRUTH = (pd.concat(map(plant, range(3))).heat > 27).mean()


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """Each member's Python adds the registry's line as it starts."""
    folder = tmp_path_factory.mktemp("workflow")
    (folder / "sitecustomize.py").write_text(REGISTERING)
    path = filter(None, [str(folder), str(ROOT), os.environ.get("PYTHONPATH")])
    with (
        patch.dict(WORKFLOWS, {Exceedance.name: Exceedance()}),
        patch.dict(ENVIRONMENT, PYTHONPATH=os.pathsep.join(path)),
        running(folder / "home", plant_files(folder, 3), "--trust", "majority") as network,
    ):
        yield network


@pytest.fixture(scope="module")
def first(network):
    with network.http() as api:
        preview = api.post("/v1/previews", json=ASK).json()
        return preview, api.post("/v1/requests?wait=100", json=ASK).json()


def test_it_runs_sealed_over_rest_to_a_block_without_an_election(network, first):
    preview, result = first
    assert (len(preview["joining"]), preview["features"], preview["epsilon"]) == (3, [], 1)
    assert (result["state"], result["mode"]) == ("done", "sealed"), result["error"]
    assert result["report"]["share"] == pytest.approx(TRUTH, abs=0.02)
    assert result["epsilon_spent"] == pytest.approx(1, abs=0.02)
    assert [provider["mae"] for provider in result["providers"]] == [None] * 3
    with network.http() as api:
        block = api.get(f"/v1/blocks/{result['block']['number']}").json()
    assert (block["workflow"], block["election"]) == ("exceedance", False)


def test_the_client_verifies_it_the_cache_holds_it_and_the_audit_replays_it(network, first):
    client = Client.from_home(network.home)
    again = client.run(**ASK)
    assert (again.cached, again.epsilon_spent, again.report) == (True, 0, first[1]["report"])
    assert again.model.limit == 27
    assert not client.preview(**ASK | {"limit": 20}).cached
    found = client.audit(replay=True)
    assert (found.problems, list(found.defences)) == ([], [1])
    with pytest.raises(AssayError, match="'state' does not hold numbers"):
        client.run(**ASK | {"target": "state"})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"workflow": "exceedence"}, "must be one of: training"),
        ({"workflow": ["training"]}, "must be one of: training"),
        ({"limit": "27"}, "limit: Input should be a valid number"),
        ({"rounds": 3}, "rounds: Extra inputs"),
        ({"workflow": "training"}, "limit: Extra inputs"),
    ],
)
def test_each_workflow_checks_its_own_fields(network, change, cause):
    with network.http() as api:
        answer = api.post("/v1/requests", json=ASK | change)
    assert (answer.status_code, answer.json()["code"]) == (422, "malformed_request")
    assert cause in answer.json()["detail"]


def test_its_file_makes_no_predictions(network, first):
    with network.http() as api:
        path = f"/v1/models/{first[1]['model']['sha256']}/predict"
        answer = api.post(path, json={"queries": [{"heat": 1}]})
    assert answer.status_code == 422


def test_it_runs_in_a_simulation():
    task = ExceedanceTask(**ASK | {"target": Column(name="heat", type="number")})
    with patch.dict(WORKFLOWS, {Exceedance.name: Exceedance()}):
        outcome = simulate(task, [{"heat": plant(seed).heat.to_numpy()} for seed in range(3)])
    assert outcome.model.share == pytest.approx(TRUTH, abs=0.02)


def test_every_hash_covers_the_workflow_but_trainings():
    """A hash leaves out defaults, and training's hashes are older than the field."""
    for name, workflow in WORKFLOWS.items():
        for kind in (workflow.question, workflow.task):
            assert kind.model_fields["workflow"].is_required() == (name != TRAINING)
    asked = QUESTIONS.validate_python({"workflow": TRAINING, "target": "heat"})
    assert "workflow" not in asked.model_dump_json()
