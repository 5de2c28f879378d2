"""What an auditor does, on a testbed with two supernodes and one hostile provider."""

import csv
import io
import json
import re
import socket
from datetime import date, timedelta
from pathlib import Path

import msgpack
import pytest
from typer.testing import CliRunner

from assay.main import app
from assay_core.base.errors import AssayError
from assay_core.chain import abi
from assay_core.config.home import Home
from assay_requester.audit import audit
from assay_requester.bundle import gather, verify_bundle
from assay_requester.client import Client
from tests.network import plant_files, running

PURPOSE = '=HYPERLINK("x") prévoir'


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    """Block 1 from the first supernode, a cache hit of it, and block 2 from the second."""
    folder = tmp_path_factory.mktemp("audit")
    with running(folder / "home", plant_files(folder, 4), "--attack", "plant-4=scaling") as net:
        asks = [(0, "power", PURPOSE), (0, "power", "again"), (1, "heat", "elsewhere")]
        for supernode, target, purpose in asks:
            ask = {"target": target, "purpose": purpose}
            result = net.http(supernode=supernode).post("/v1/requests?wait=200", json=ask).json()
            assert result["state"] == "done", result
        yield net


@pytest.fixture(scope="module")
def fetch(net):
    return Client(Home(net.home).network, net.info["token"]).fetch


@pytest.fixture(scope="module")
def chain(net):
    return Home(net.home).network.chain()


@pytest.fixture(scope="module")
def model(chain, fetch):
    return fetch(f"/v1/models/{chain.history().blocks[0].block.model}")


@pytest.fixture(scope="module")
def bundle(chain, fetch):
    return gather(chain, "1", fetch)


def run(*arguments, home, status=0, token=None):
    """In this process, which spares each test the imports."""
    arguments = [*map(str, arguments), "--home", str(home)]
    done = CliRunner().invoke(app, arguments, env={"ASSAY_TOKEN": token}, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def refusal(*arguments, home, **options):
    with pytest.raises(AssayError) as caught:
        run(*arguments, home=home, **options)
    return caught.value.code


def test_who_used_a_plant_as_csv(net):
    text = run("audit", "--provider", "plant-2", "--since", "2020-01-01", "--csv", home=net.home)
    rows = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
    assert [(r["provider"], r["purpose"], r["outcome"], r["target"], r["block"]) for r in rows] == [
        ("plant-2", "'" + PURPOSE, "done", "power", "1"),
        ("plant-2", "again", "cache hit", "power", "1"),
        ("plant-2", "elsewhere", "done", "heat", "2"),
    ]
    assert [0 < float(row["epsilon"]) <= 1 for row in rows] == [True, False, True]


def test_both_ends_of_a_period_count(net):
    def shares(*period):
        return run("audit", *period, "--json", home=net.home)["shares"]

    first = shares()[0]
    day = date.fromisoformat(first["time"][:10])
    assert first in shares("--since", day, "--until", day)
    assert shares("--until", day - timedelta(1)) == shares("--since", day + timedelta(2)) == []


def test_mistakes_are_named(net):
    assert refusal("audit", "--provider", "plant-9", home=net.home) == "unknown_member"
    assert refusal("bundle", "9", net.home / "none", home=net.home) == "unknown_job"
    assert refusal("bundle", "1", net.home / "token", home=net.home) == "file_exists"
    assert refusal("audit", "--replay", home=net.home, token="assay1_x") == "bad_token"
    run("audit", "--since", "2027-02-01", "--until", "2027-01-01", home=net.home, status=2)


def test_replay_gives_the_evidence_for_an_expulsion(net):
    plain = run("audit", "--json", home=net.home)
    replayed = run("audit", "--replay", "--json", home=net.home)
    assert replayed["ok"] and replayed["pinned"] and replayed["blocks"] == 2
    bare, shown = plain["expulsions"][0], replayed["expulsions"][0]
    assert (bare["provider"], bare["evidence"]) == ("plant-4", None)
    assert shown["provider"] == "plant-4" and shown["round"] >= 1
    assert shown["evidence"] in run("audit", "--replay", home=net.home)


def test_an_rpc_url_is_enough_and_nothing_is_created(net, model, tmp_path):
    home, rpc = tmp_path / "nowhere", ("--rpc", net.info["rpc"])
    report = run("audit", *rpc, "--json", home=home)
    assert report["ok"] and not report["pinned"] and len(report["shares"]) == 12
    assert report["deployment"] == Home(net.home).network.deployment.model_dump()
    assert report["shares"][0]["target"] is None
    assert "No network file pinned" in run("audit", *rpc, home=home)
    (tmp_path / "model").write_bytes(model)
    assert run("verify", tmp_path / "model", *rpc, "--json", home=home)["block"]["number"] == 1
    assert not home.exists()


def test_a_token_never_goes_to_a_url_from_an_unpinned_chain(net, tmp_path):
    command, token = ("audit", "--rpc", net.info["rpc"], "--replay"), net.info["token"]
    assert refusal(*command, home=tmp_path, token=token) == "no_supernode"
    named = [part for url in net.info["supernodes"] for part in ("--supernode", url)]
    assert "and transcripts" in run(*command, *named, home=tmp_path, token=token)


def test_a_changed_model_file_has_no_block(net, model, tmp_path):
    (tmp_path / "model").write_bytes(model[:-1] + bytes([model[-1] ^ 1]))
    assert refusal("verify", tmp_path / "model", home=net.home) == "no_block"


def flip_a_release(content):
    transcript = msgpack.unpackb(content)
    release = transcript["entries"][3]["releases"][0]
    release["payload"] = release["payload"][:-1] + bytes([release["payload"][-1] ^ 1])
    return msgpack.packb(transcript)


def cut_short(content):
    transcript = msgpack.unpackb(content)
    return msgpack.packb(transcript | {"entries": transcript["entries"][:-1]})


@pytest.mark.parametrize(
    ("path", "change", "code"),
    [
        ("/v1/blocks/1/", flip_a_release, "altered_release"),
        ("/v1/blocks/1/", cut_short, "unfinished_transcript"),
        ("/v1/models/", lambda content: content + b" ", "forged_model"),
    ],
    ids=["changed transcript", "shortened transcript", "changed model"],
)
def test_a_supernode_that_changed_its_files(chain, fetch, path, change, code):
    found = audit(chain, lambda at: change(fetch(at)) if at.startswith(path) else fetch(at))
    assert {problem.code for problem in found.problems} == {code}


def test_the_transcript_of_another_job(chain, fetch):
    found = audit(chain, lambda path: fetch(path.replace("/blocks/1/", "/blocks/2/")))
    assert [problem.code for problem in found.problems] == ["forked_transcript"]


def test_a_bundle_verifies_with_no_network_and_no_home(net, model, tmp_path, monkeypatch):
    file, home = tmp_path / "job.evidence", tmp_path / "nowhere"
    run("bundle", "1", file, home=net.home)
    (tmp_path / "model").write_bytes(model)
    monkeypatch.setattr(socket.socket, "connect", None)
    report = run("verify-bundle", file, "--model", tmp_path / "model", "--json", home=home)
    assert report["ok"] and report["replayed"] and report["expulsions"][0]["evidence"]
    assert {share["purpose"] for share in report["shares"]} == {PURPOSE}
    assert "your consortium" in run("verify-bundle", file, home=home)
    pinned = run("verify-bundle", file, "--network", net.home / "network.json", home=home)
    assert "your consortium" not in pinned and "it cannot be known" in pinned
    assert not home.exists() and b"elsewhere" not in file.read_bytes()


def test_the_bundle_of_a_cache_hit_holds_its_source(chain):
    hit = next(job for job, record in chain.history().jobs.items() if record.state == "reused")
    report = verify_bundle(gather(chain, hit, None))
    assert report["ok"] and report["block"]["number"] == 1
    assert {share["outcome"] for share in report["shares"]} == {"cache hit"}
    assert any("no transcript" in limit for limit in report["cannot_know"])


def test_the_bundle_of_a_later_block_needs_no_earlier_one(chain):
    assert verify_bundle(gather(chain, "2", None))["ok"]


def event(raw, kind):
    return next(fields for name, fields in raw["events"] if name == kind)


TAMPERINGS = {
    "bad_consent": lambda raw: event(raw, "JobOpened")["terms"].update(purpose="harmless"),
    "bad_signature": lambda raw: event(raw, "MemberAdmitted").update(name="someone else"),
    "no_quorum": lambda raw: event(raw, "BlockCommitted").update(votes=[]),
    "bad_settlement": lambda raw: event(raw, "JobSettled")["settlement"]["spent"].update(mu2=0),
    "altered_release": lambda raw: raw.update(transcript=flip_a_release(raw["transcript"])),
    "unknown_job": lambda raw: raw.update(job="0" * 64),
}


@pytest.mark.parametrize("code", TAMPERINGS)
def test_a_tampered_bundle(bundle, code, tmp_path):
    TAMPERINGS[code](raw := msgpack.unpackb(bundle))
    (tmp_path / "file").write_bytes(msgpack.packb(raw))
    report = run("verify-bundle", tmp_path / "file", "--json", home=tmp_path, status=1)
    assert code in {problem["code"] for problem in report["problems"]} and "shares" not in report


def test_a_bundle_of_another_model_or_network(bundle, chain):
    other = chain.deployment.model_copy(update={"id": "1" * 64})
    assert verify_bundle(bundle, b"model")["problems"][0]["code"] == "forged_model"
    assert verify_bundle(bundle, pinned=other)["problems"][0]["code"] == "wrong_chain"


def test_a_damaged_bundle(bundle, tmp_path):
    for content in (b"", b"a,b\n1,2\n", bundle[:-10]):
        (tmp_path / "file").write_bytes(content)
        assert refusal("verify-bundle", tmp_path / "file", home=tmp_path) == "bad_bundle"


def test_the_docs_read_share_records_with_plain_web3(net, capsys, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/auditor.md").read_text()
    (net.home / "Assay.json").write_text(json.dumps(abi.artifact()))
    monkeypatch.chdir(net.home)
    monkeypatch.setenv("ETH_RPC_URL", net.info["rpc"])
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 12 and sum("plant-2" in line and PURPOSE in line for line in lines) == 1
