"""Joins on a real testbed, through the command, REST and Python."""

import hashlib
import json
import struct
import time

import numpy as np
import psutil
import pytest

from assay import AssayError, Client
from assay_core.privacy.parcels import Parcel
from assay_core.protocol.transcript import Transcript
from assay_core.protocol.wire import unpack
from assay_core.workflows.joins.task import DISCLOSURE
from assay_node.consent.policy import Policy
from tests.joins import lots
from tests.network import running

LOTS, TEST = lots(2_400), lots(500, seed=1)
ASK = ("ask", "--target", "defects", "--join", "lot", "--epsilon", 6)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    LOTS[:-200][["lot", "moisture", "defects"]].to_csv(folder / "customer.csv", index=False)
    supplier = LOTS[200:][::-1].assign(Lot=" " + LOTS.lot.str.upper())
    supplier[["Lot", "heat", "speed", "line"]].to_csv(folder / "supplier.csv", index=False)
    options = "--trust", "partners", "--budget", 100
    with running(tmp_path_factory.mktemp("home"), sorted(folder.iterdir()), *options) as network:
        yield network


@pytest.fixture(scope="module")
def client(network):
    return Client.from_home(network.home)


@pytest.fixture(scope="module")
def first(network):
    return network.run(*ASK, "--out", network.home / "joined.model")


@pytest.fixture
def suppliers_policy(network):
    path = network.home / "nodes/supplier/policy.toml"
    before = Policy.load(path)
    yield lambda **changes: before.model_copy(update=changes).save(path)
    before.save(path)


def test_a_preview_says_what_each_owner_would_bring_and_learn(client):
    preview = client.preview("defects", join="lot")
    assert {one.provider: one.columns for one in preview.joining} == {
        "customer": ("defects", "moisture"),
        "supplier": ("heat", "speed", "line"),
    }
    assert (preview.disclosure, preview.refusal) == (DISCLOSURE, None)


def test_the_command_gives_a_model_whose_parts_can_be_used_alone(network, first, tmp_path):
    assert first["disclosure"] == DISCLOSURE and abs(first["join"]["shared_ids"] - 2_000) < 100
    assert 5.9 < first["epsilon_spent"] <= 6
    TEST.to_csv(tmp_path / "all.csv", index=False)
    TEST[["heat", "speed", "line"]].to_csv(tmp_path / "own.csv", index=False)
    model = network.home / "joined.model"
    assert network.run("evaluate", model, tmp_path / "all.csv")["mae"]["value"] < 2.5
    alone = network.run("predict", model, tmp_path / "own.csv", "--part", "supplier")
    assert np.abs(alone["predictions"] - TEST.defects).mean() < 3.5


def test_rest_gets_the_cached_model_without_naming_the_workflow(network, first):
    body = {"target": "defects", "join": "lot", "epsilon": 6}
    body["queries"] = TEST[:3][["moisture", "heat", "speed", "line"]].to_dict("records")
    result = network.http().post("/v1/requests?wait=100", json=body).json()
    assert (result["cached"], result["epsilon_spent"], result["model"]) == (True, 0, first["model"])
    assert result["disclosure"] == DISCLOSURE and len(result["predictions"]) == 3


def test_the_audit_replays_it_and_the_share_records_state_the_disclosure(network, client, first):
    assert not client.audit(replay=True).problems
    records = json.dumps(json.loads(client.fetch("/v1/shares")))
    assert records.count(DISCLOSURE) >= 2


def test_no_id_or_value_is_in_the_transcript_at_a_supernode_or_on_the_chain(network, client, first):
    """The transcript holds every byte that one owner sent to another."""
    content = client.fetch(f"/v1/blocks/{first['block']['number']}/transcript")
    releases = [r.payload for entry in unpack(Transcript, content).entries for r in entry.releases]
    assert sum(len(letter.body) for letter in Parcel.from_bytes(releases[2]).letters) > 32 * 2_200
    folders = [*network.home.glob("supernodes/*"), network.home / "chain"]
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert len(folders) == 3 and len(files) > 6
    seen = b"".join([content, *(path.read_bytes() for path in files)])
    assert b"lot-0x" not in seen.lower()
    secrets = [b"lot-0x".hex().encode(), b"Lot-0x".hex().encode(), b"LOT-0X".hex().encode()]
    for row in LOTS[300:306].itertuples():
        for salt in ("", first["job"]):
            secrets.append(hashlib.sha256((salt + row.lot.lower()).encode()).digest()[:12])
        for value in (row.heat, row.defects):
            secrets += [repr(value).encode(), struct.pack("<d", value), struct.pack(">d", value)]
    assert [secret for secret in secrets if secret in seen] == []


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"trust": "majority"}, "join_refused"),
        ({"partners": ("*",)}, "join_refused"),
        ({"partners": ("*", "another")}, "partner_refused"),
    ],
)
def test_an_owner_must_opt_in_and_name_its_partner(client, first, suppliers_policy, changes, code):
    suppliers_policy(**changes)
    with pytest.raises(AssayError) as refusal:
        client.ask("defects", join="lot", epsilon=6)
    assert (refusal.value.code, refusal.value.epsilon_spent) == (code, 0)
    assert "supplier" in refusal.value.message


def test_a_withheld_column_is_left_out(client, suppliers_policy):
    suppliers_policy(features=("heat",), targets=())
    preview = client.preview("defects", join="lot")
    assert (preview.features, preview.refusal) == (("moisture", "heat"), None)
    assert "policy of supplier" in preview.unused["speed"]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"join": "lott"}, "unknown_id"),
        ({"join": "moisture"}, "no_partner"),
        ({"join": "defects"}, "bad_join"),
        ({"join": "lot", "features": ["moisture"]}, "no_partner"),
        ({"join": "lot", "features": ["heat", "lot"]}, "bad_feature"),
        ({"join": "lot", "exclude": ["haet"]}, "unknown_feature"),
    ],
)
def test_a_join_that_cannot_be_made_says_why(client, options, code):
    with pytest.raises(AssayError) as refusal:
        client.preview("defects", **options)
    assert refusal.value.code == code


def test_a_join_goes_on_after_an_owner_and_its_supernode_are_killed(network, client):
    body = {"target": "defects", "join": "lot", "epsilon": 5}
    processes = {one["name"]: one["pid"] for one in network.run("status")["processes"]}
    path = f"/v1/requests/{network.http().post('/v1/requests', json=body).json()['id']}"
    with network.http().stream("GET", f"{path}/events") as events:
        next(line for line in events.iter_lines() if "shared ids" in line)
        for name in ("supplier", "supernode-1"):
            psutil.Process(processes[name]).kill()
    time.sleep(0.5)
    network.run("up", "--detach")
    result = network.http().get(f"{path}?wait=110").json()
    assert result["state"] == "done" and result["epsilon_spent"] <= 5
    assert not client.audit(replay=True).problems
