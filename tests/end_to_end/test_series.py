"""A forecast on a real testbed, through the command, REST and Python."""

import pandas as pd

from assay import Client
from tests.network import running
from tests.series import mill


def dated(frame, name="time"):
    return frame.assign(time=pd.to_datetime(frame["time"], unit="s")).rename(columns={"time": name})


def test_one_forecast_answers_all_three_interfaces(tmp_path):
    files = [tmp_path / f"mill-{at}.csv" for at in range(2)]
    for at, name in enumerate(["time", "timestamp"]):
        dated(mill(at), name).to_csv(files[at], index=False)
    later = dated(mill(9, days=3))
    later.loc[284:, ["load", "heat"]] = None
    later.to_csv(queries := tmp_path / "later.csv", index=False)
    model, options = tmp_path / "model", ("--target", "load", "--epsilon", 3, "--horizon")
    with running(tmp_path / "home", files) as network:
        first = network.run("ask", *options, "1h", "--queries", queries, "--out", model)
        with network.http() as http:
            body = {"target": "load", "epsilon": 3, "horizon": "60min"}
            again = http.post("/v1/requests?wait=60", json=body).json()
            refused = http.post("/v1/requests", json=body | {"horizon": "soon"})
        client = Client.from_home(network.home)
        answer = client.ask("load", epsilon=3, horizon="3600s", queries=later)
        assert network.run("audit", "--replay")["replayed"]
        found = network.run("evaluate", model, queries)
        assert network.run("explain", model, queries)
    assert len(first["providers"]) == 2
    assert first["quality"]["measured_on"] == "later rows"
    assert [value is None for value in first["predictions"]] == [True] * 4 + [False] * 284
    assert (again["cached"], again["model"]) == (True, first["model"])
    assert "a duration such as" in refused.text
    assert answer.predictions == first["predictions"]
    assert found["last_value"]["beaten"]
