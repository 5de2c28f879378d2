"""Statistics on a real testbed, through the command, REST and Python."""

import hashlib
import json
import re

import numpy as np
import pandas as pd
import pytest

from assay import AssayError, Client
from assay.commands.stats import show_statistics
from tests.network import plant, running

EPSILON = 2


@pytest.fixture(scope="module")
def plants():
    frames = []
    for seed in range(3):
        frame, random = plant(seed, 3_000), np.random.default_rng(seed)
        frame["type"] = random.choice(["press", "lathe"], len(frame))
        frame["failed"] = (random.random(len(frame)) < 0.3 * (frame.type == "press")).astype(int)
        frame.loc[:299, "heat"] = np.nan
        frames.append(frame)
    frames[0].loc[7, "type"] = "lonelytype"
    return frames


@pytest.fixture(scope="module")
def network(plants, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for at, frame in enumerate(plants):
        frame.to_csv(folder / f"plant-{at}.csv", index=False)
    files = sorted(folder.iterdir())
    with running(tmp_path_factory.mktemp("home"), files, "--trust", "majority") as network:
        yield network


@pytest.fixture(scope="module")
def client(network):
    return Client.from_home(network.home)


@pytest.fixture(scope="module")
def first(network):
    return network.run("stats", "--column", "heat", "--epsilon", EPSILON, "--purpose", "planning")


def near(figure, truth):
    """The noise is not seeded, so this allows three times the interval."""
    low, high = figure["interval"]
    return low - (high - low) <= truth <= high + (high - low)


def test_the_command_gives_true_figures_from_a_sealed_job(first, plants):
    overall, heat = first["report"]["overall"], pd.concat(plants).heat
    assert (first["state"], first["cached"], first["mode"]) == ("done", False, "sealed")
    assert first["privacy"]["fell_back"] is None
    assert 0 < first["epsilon_spent"] <= EPSILON
    assert near(overall["count"], 8_100)
    assert near(overall["missing"], 900)
    assert near(overall["clipped_mean"], heat.clip(*first["report"]["clip"]).mean())
    assert abs(overall["quantiles"]["0.5"]["value"] - heat.median()) < 0.5


def test_rest_and_python_get_the_same_answer_from_the_cache(network, client, first):
    body = {"column": "heat", "epsilon": EPSILON}
    with network.http() as http:
        assert http.post("/v1/stats", json=body | {"dry_run": True}).json()["cached"]
        again = http.post("/v1/stats?wait=60", json=body).json()
        content = http.get(f"/v1/models/{first['model']['sha256']}").content
    assert (again["cached"], again["epsilon_spent"], again["report"]) == (True, 0, first["report"])
    assert hashlib.sha256(content).hexdigest() == first["model"]["sha256"]
    answer = client.stats("heat", epsilon=EPSILON, cached_only=True)
    assert answer.cached
    assert answer.report == first["report"]


def test_a_failure_rate_by_machine_type(client, plants, capsys):
    assert not client.stats("failed", by="type", epsilon=EPSILON, dry_run=True).cached
    report = client.stats("failed", by="type", epsilon=EPSILON).report
    rates = pd.concat(plants).groupby("type").failed.mean()
    assert (report["rate_of"], sorted(report["groups"])) == ("1", ["lathe", "press"])
    assert all(near(group["rate"], rates[name]) for name, group in report["groups"].items())
    assert "lonelytype" not in json.dumps(report)
    show_statistics(report)
    assert "rate of 1" in (shown := capsys.readouterr().out)
    assert "type = press" in shown


@pytest.mark.parametrize(
    ("column", "options", "code"),
    [
        ("heat", {"epsilon": 0.01}, "too_few_rows"),
        ("haet", {}, "unknown_target"),
        ("heat", {"by": "tpye"}, "unknown_feature"),
        ("heat", {"by": "pressure"}, "bad_feature"),
        ("type", {"by": "type"}, "bad_feature"),
        ("heat", {"rounds": 3}, "malformed_request"),
    ],
)
def test_a_request_that_cannot_work_is_refused_for_free(client, first, column, options, code):
    before = client.allowances()
    with pytest.raises(AssayError) as refused:
        client.stats(column, **options)
    assert refused.value.code == code
    assert not getattr(refused.value, "epsilon_spent", 0)
    assert client.allowances() == before


@pytest.mark.parametrize(("key", "code"), [("targets", "target"), ("features", "feature")])
def test_an_owners_policy_covers_the_column_and_the_groups(network, client, key, code):
    file = min(network.home.rglob("policy.toml"))
    policy = file.read_text()
    file.write_text(re.sub(rf"(?m)^{key} = .*$", f'{key} = ["pressure"]', policy))
    try:
        preview = client.stats("power", by="type", epsilon=EPSILON, dry_run=True)
    finally:
        file.write_text(policy)
    assert len(preview.joining) == 2
    [left_out] = preview.passed_over
    assert code in left_out.why_not.code


def test_statistics_are_no_model(network, first):
    with network.http() as http:
        path = f"/v1/models/{first['model']['sha256']}/predict"
        assert http.post(path, json={"queries": [{"heat": 1}]}).is_client_error


def test_an_audit_replays_the_jobs_and_finds_their_share_records(network, first):
    audit = network.run("audit", "--replay")
    assert audit["ok"]
    assert (audit["replayed"], audit["not_replayed"]) == (True, [])
    records = [share for share in audit["shares"] if share["job"] == first["job"]]
    assert [(s["workflow"], s["target"], s["purpose"]) for s in records] == [
        ("statistics", "heat", "planning")
    ] * 3
