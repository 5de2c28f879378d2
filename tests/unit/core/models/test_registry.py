"""A family that only the registry knows of is trained, saved, loaded, used and exported."""

import subprocess
import sys
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from pydantic import ValidationError

from assay_core.base.errors import InputError
from assay_core.models.model import Model
from assay_core.models.registry import FAMILIES, register
from assay_core.workflows.training.ask import Ask
from assay_requester.export import to_onnx
from tests.noise import seeded
from tests.tables import pumps, train

PACKAGE = "tests.unit.core.models.staircase"


@pytest.fixture
def registered():
    with patch.dict(FAMILIES):
        register(PACKAGE)
        yield


@pytest.fixture
def model(registered):
    with seeded("staircase"):
        return train([pumps(0), pumps(1), pumps(2)], "power", ["speed"], model="staircase")


def test_a_new_family_runs_from_the_job_to_the_export(model, tmp_path):
    model.save(tmp_path / "model.assay")
    loaded, rows = Model.load(tmp_path / "model.assay"), pumps(3)
    assert loaded.header.head == "staircase"
    predictions = np.array(loaded.predict(pd.DataFrame(rows)).predictions)
    truth = 94 + 4 * ((rows["speed"] - 1500) / 150) ** 2
    assert np.abs(predictions - truth).mean() < 0.5 * np.abs(truth - truth.mean()).mean()
    session = onnxruntime.InferenceSession(to_onnx(loaded).SerializeToString())
    exported = session.run(None, {"speed": rows["speed"]})[0]
    np.testing.assert_allclose(exported, predictions, atol=1e-3)


def test_its_file_is_checked_by_its_own_rules(model):
    beyond = replace(model, tensors={**model.tensors, "levels": model.tensors["levels"] + 1})
    unset = replace(model, header=model.header.model_copy(update={"settings": {}}))
    for damaged, cause in ((beyond, "'levels' holds impossible"), (unset, "edges")):
        with pytest.raises(InputError, match=cause):
            Model.from_bytes(damaged.to_bytes())
    del FAMILIES["staircase"]
    with pytest.raises(InputError, match=r"head: .*choose one of .*auto"):
        Model.from_bytes(model.to_bytes())


def test_it_states_what_it_needs(registered):
    with pytest.raises(InputError, match="needs a feature of the type number"):
        train([pumps(0)], "power", ["make"], model="staircase")


def test_the_api_offers_the_registered_families(registered):
    assert Ask.model_json_schema()["properties"]["model"]["enum"] == [*FAMILIES]
    assert Ask(target="power", model="staircase").family is FAMILIES["staircase"]
    with pytest.raises(ValidationError, match=r"choose one of auto, .*staircase"):
        Ask(target="power", model="ladder")


def test_the_command_offers_the_registered_families():
    code = (
        f"from assay_core.models.registry import register; register({PACKAGE!r});"
        "import runpy; runpy.run_module('assay', run_name='__main__')"
    )
    shown = subprocess.check_output([sys.executable, "-c", code, "ask", "--help"], text=True)
    assert "staircase" in shown
