"""A plant that took part can add its own offset."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from typer.testing import CliRunner

from assay.main import app
from assay.simulation import simulate
from assay_core.base.errors import InputError
from assay_core.privacy.steps import Examples
from tests.noise import seeded
from tests.tables import pumps, task_of

FEATURES = ["speed", "pressure", "make"]


def plant(seed, offset):
    rows = pumps(seed)
    return rows | {"power": rows["power"] + offset}


def trained(offsets, sealed=False):
    providers = [plant(*each) for each in enumerate(offsets)]
    with seeded(0):
        return simulate(
            task_of(providers[0], "power", FEATURES, epsilon=2), providers, sealed
        ).model


@pytest.fixture(scope="module")
def model():
    return trained([0, 0, 7])


@pytest.mark.parametrize("sealed", [False, True])
def test_its_own_offset_serves_a_plant_whose_level_differs(model, sealed):
    model, test = trained([0, 0, 7], sealed) if sealed else model, plant(9, 7)
    common, own = (
        np.abs(one.outputs(Examples(test)) - test["power"]).mean()
        for one in (model, model.at_plant("provider-3"))
    )
    assert own < common / 3


def test_alike_plants_have_no_offsets():
    assert trained([0, 0, 0]).about["plant_offsets"] == {f"provider-{n}": 0 for n in (1, 2, 3)}


def test_an_unknown_plant_is_told_the_known_ones(model):
    with pytest.raises(InputError, match="only for provider-1, provider-2, provider-3"):
        model.at_plant("elsewhere")
    with pytest.raises(InputError, match="holds no offsets"):
        model.described({}).at_plant("provider-1")


def test_the_commands_take_a_plant(model, tmp_path):
    rows = {name: plant(9, 7)[name][:20] for name in (*FEATURES, "power")}
    model.save(file := tmp_path / "m.assay")
    pd.DataFrame(rows).to_csv(data := tmp_path / "rows.csv", index=False)
    expected = model.outputs(Examples(rows)) + model.about["plant_offsets"]["provider-3"]

    def run(command, other):
        arguments = [command, str(file), str(other), "--plant", "provider-3", "--json"]
        return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)

    assert run("predict", data)["predictions"] == pytest.approx(expected, abs=1e-3)
    error = np.abs(expected - rows["power"]).mean()
    assert run("evaluate", data)["mae"]["value"] == pytest.approx(error, abs=1e-3)
    session = onnxruntime.InferenceSession(run("export", tmp_path / "m.onnx")["file"])
    (exported,) = session.run(None, {name: rows[name] for name in FEATURES})
    assert exported == pytest.approx(expected, abs=1e-3)
