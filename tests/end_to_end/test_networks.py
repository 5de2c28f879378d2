"""A requester's own network on a real testbed, as its page describes it."""

import json

import numpy as np
import pandas as pd
import pytest
from torch import nn

from assay import AssayError, Client
from tests.end_to_end.test_docs import follow
from tests.network import running


def pumps(seed):
    random = np.random.default_rng(seed)
    heat, pressure = random.normal(70, 5, 3_000), random.normal(1_500, 100, 3_000)
    return pd.DataFrame(
        {"heat": heat, "pressure": pressure, "power": np.abs(heat - 70) + pressure / 100}
    )


def test_the_page_runs_and_rest_gives_the_same_model(tmp_path):
    files = [tmp_path / f"plant-{at}.csv" for at in range(3)]
    for at, file in enumerate(files):
        pumps(at).to_csv(file, index=False)
    with running(tmp_path / "home", files, "--trust", "majority") as network:
        client = Client.from_home(network.home)
        before = client.allowances()
        with pytest.raises(AssayError, match="takes 9 values, and gets 2"):
            client.ask("power", network=nn.Linear(9, 1))
        with pytest.raises(AssayError, match="The owner allows a network of 1,000,000 weights"):
            client.ask("power", network=nn.Sequential(nn.Linear(2, 260_000), nn.Linear(260_000, 1)))
        assert client.allowances() == before

        shorter = {"=module": "=module, rounds=24", "--out": "--rounds 24 --out"}
        shown = follow("docs/neural.md", tmp_path, own=shorter, ASSAY_HOME=str(network.home))
        assert "from the cache" in shown and "Verified: block" in shown
        fields = json.loads((tmp_path / "network.json").read_text())
        body = {
            "target": "power",
            "features": ["heat", "pressure"],
            "network": fields,
            "rounds": 24,
        }
        with network.http() as http:
            again = http.post("/v1/requests?wait=60", json=body).json()
        assert (again["cached"], again["mode"]) == (True, "sealed")
        assert network.run("audit", "--replay")["replayed"]
        found = network.run("evaluate", tmp_path / "power.assay", files[0])["mae"]
    assert found["value"] < 0.7 * found["baseline"]
