"""What an owner decides, and what a requester is told, on a running network."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from assay import AssayError, Client
from assay.testbed import processes
from assay_core.config.home import Home
from assay_core.protocol.transcript import Transcript
from assay_core.protocol.wire import unpack
from assay_node.consent.policy import Policy
from tests.deployment.lab import until
from tests.network import plant_files, running

OPEN = {"requesters": ("*",), "purposes": ("*",), "targets": ("*",), "requester_quota": 100}
OPEN["auditors"] = ("requester",)
FRESH = (0.5 + number / 1_000 for number in count())
"""An ε that no request has had, and so no cache hit."""
NAMES = (f"buyer-{number}" for number in count())


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policy")
    with running(folder / "home", plant_files(folder, 1), "--supernodes", 1) as started:
        started.plant = started.home / "nodes/plant-1"
        yield started


@pytest.fixture(autouse=True)
def allow(net):
    """Writes the plant's policy, which starts out open."""

    def write(**changes):
        Policy(**OPEN | changes).save(net.plant / "policy.toml")

    write()
    return write


@pytest.fixture
def newcomer(assay, net, tmp_path):
    def make(role="requester"):
        home = tmp_path / next(NAMES)
        address = assay("init", home=home)["address"]
        assay(
            "admin",
            "admit",
            home.name,
            address,
            "--role",
            role,
            "--organisation",
            home.name,
            home=net.home / "admin",
        )
        assay("join", net.home / "network.json", home=home)
        assay("token", home=home)
        return home

    return make


def ask(epsilon=0.25):
    return "ask", "--target", "power", "--purpose", "Planning", "--rounds", 1, "--epsilon", epsilon


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"requesters": ("another",)}, "requester_refused", "does not answer requester"),
        ({"purposes": ("audit",)}, "purpose_refused", "the purpose 'Planning'"),
        ({"targets": ("state",)}, "target_refused", "the target 'power'"),
        ({"max_epsilon": 0.2}, "epsilon_refused", "ε = 0.2 a job"),
        ({"min_providers": 2}, "too_few_providers", "among 2 organisations"),
        ({"features": ()}, "feature_refused", "'heat', 'pressure'"),
    ],
)
def test_the_policy_binds_jobs_and_cache_hits(assay, net, allow, change, code, words):
    assay(*ask(), home=net.home)
    allow(**change)
    before = assay("node", "log", home=net.plant)
    for request in (ask(), ask(next(FRESH))):
        assert words in assay(*request, home=net.home, fails=code)
    assert assay("node", "log", home=net.plant) == before
    allow(requesters=("requester",), purposes=("planning",), targets=("POWER",))
    assert assay(*ask(), home=net.home)["cached"]


def test_a_request_goes_on_without_a_column_that_the_owner_withholds(assay, net, allow):
    allow(features=("heat",))
    preview = assay(*ask(), "--dry-run", home=net.home)
    assert (preview["features"], preview["refusal"]) == (["heat"], None)
    assert "policy of plant-1" in preview["unused"]["pressure"]
    assert assay(*ask(), home=net.home)["features"] == ["heat"]
    assay(*ask(), "--feature", "pressure", home=net.home, fails="feature_refused")


def test_an_owner_can_demand_signed_requests(assay, net, allow, newcomer):
    allow(signed_requests=True)
    home, body = newcomer(), {"target": "power", "epsilon": 0.25, "rounds": 1}
    assay(*ask(), home=home)
    with net.http((home / "token").read_text()) as http:
        assert http.post("/v1/requests?wait=60", json=body).json()["error"]["code"] == (
            "unsigned_request"
        )
        allow()
        assert http.post("/v1/requests?wait=60", json=body).json()["state"] == "done"
    allow(signed_requests=True)
    signing = assay("token", "--signing", "--no-save", home=home)["token"]
    assert Client(Home(home).network, signing).ask(**body).state == "done"
    for token, code in ((signing.partition(".")[0], "unsigned_request"), (signing, "bad_token")):
        with net.http(token) as http:
            assert http.post("/v1/requests", json=body).json()["code"] == code


def test_a_policy_that_is_missing_or_broken_refuses(assay, net):
    (net.plant / "policy.toml").write_text('requesters = ["*"]\nsecret_rival = 1')
    assert "secret_rival" not in assay(*ask(), home=net.home, fails="bad_policy")
    (net.plant / "policy.toml").unlink()
    assay(*ask(), home=net.home, fails="requester_refused")


def test_one_requester_cannot_drain_the_budget(assay, allow, newcomer):
    greedy, modest = newcomer(), newcomer()
    allow(requester_quota=0.6)
    assay(*ask(next(FRESH)), home=greedy)
    assay("token", home=greedy)
    assay("rotate", home=greedy)
    assay("token", home=greedy)
    assert "quota of ε = 0.6" in assay(*ask(next(FRESH)), home=greedy, fails="quota_exhausted")
    assay(*ask(next(FRESH)), home=modest)


def test_a_model_goes_only_to_those_whom_the_policy_let_have_it(assay, net, allow, newcomer):
    result, other = assay(*ask(), home=net.home), newcomer()
    allow(requesters=("requester",))
    assay(*ask(), home=other, fails="requester_refused")
    model = f"/v1/models/{result['model']['sha256']}"
    with net.http((other / "token").read_text()) as http:
        assert http.get(model).json()["code"] == "no_share_record"
        allow()
        assert assay(*ask(), home=other)["cached"]
        assert http.get(model).status_code == 200
        transcript = http.get(f"/v1/blocks/{result['block']['number']}/transcript")
        assert transcript.json()["code"] == "not_an_auditor"


def test_a_token_ends_by_limit_expiry_or_revocation(assay, net, newcomer):
    home = newcomer()
    assay("token", "--epsilon", 0.3, home=home)
    assert "limit of ε = 0.3" in assay(*ask(next(FRESH)), home=home, fails="token_limit")
    assay("token", "--days", 1e-9, home=home)
    assert "expired at" in assay(*ask(), home=home, fails="token_expired")
    assay("token", "revoke", assay("token", home=home)["id"], home=home)
    assay(*ask(), home=home, fails="token_revoked")
    assay("token", home=home)
    assay("admin", "revoke", home.name, home=net.home / "admin")
    for command in (ask(), ["search"], ["token"], ["rotate"]):
        assay(*command, home=home, fails="not_admitted")


def test_an_approval_lets_one_request_through(assay, net, allow):
    allow(approve_by_hand=True)
    client, epsilon = Client.from_home(net.home), next(FRESH)

    def decided(decision):
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(client.ask, "power", epsilon=epsilon, rounds=1)
            (waiting,) = until(lambda: assay("node", "requests", home=net.plant)["requests"], "it")
            assert (waiting["state"], waiting["epsilon"]) == ("waiting", epsilon)
            assert not answer.done()
            assay("node", decision, waiting["id"], home=net.plant)
        return answer.result()

    preview = client.preview("power", epsilon=epsilon)
    assert [candidate.provider for candidate in preview.joining] == ["plant-1"]
    assert (preview.waiting_for, preview.epsilon) == (("plant-1 (to approve)",), epsilon)
    assert assay("node", "requests", home=net.plant) == {"requests": []}
    assert not decided("approve").cached
    assert decided("approve").cached
    with pytest.raises(AssayError, match="has denied"):
        decided("deny")
    assay("node", "approve", "../key", home=net.plant, fails="unknown_approval")


def test_a_cancelled_request_leaves_the_owners_list(assay, net, allow):
    def waiting():
        listed = assay("node", "requests", home=net.plant)["requests"]
        return [line for line in listed if line["state"] == "waiting"]

    allow(approve_by_hand=True)
    assay(*ask(next(FRESH)), "--cached-only", home=net.home, fails="not_cached")
    assert not waiting(), "a request that cannot succeed does not trouble the owner"
    with net.http() as http:
        for owner_is_away in (False, True):
            body = {"target": "power", "epsilon": next(FRESH)}
            path = http.post("/v1/requests", json=body).headers["location"]
            until(waiting, "the request to be listed")
            if owner_is_away:
                processes.stop([net.plant])
            assert http.delete(path).json()["epsilon_spent"] == 0
            net.run("up", "--detach")
            until(lambda: not waiting(), "the request to leave the list")


@pytest.mark.parametrize("limit", ["budget", "quota", "token", "policy"])
def test_the_largest_epsilon_that_is_shown_is_the_largest_accepted(assay, allow, newcomer, limit):
    home = newcomer()
    allow(
        requester_quota=4 if limit == "quota" else 100, max_epsilon=2 if limit == "policy" else 64
    )
    assay("token", "--epsilon", 3 if limit == "token" else 100, home=home)
    assay(*ask(next(FRESH)), home=home)
    (budget,) = assay("budget", home=home)["datasets"]
    most = budget["epsilon_available"]
    assert budget["limited_by"] == limit
    if limit == "quota":
        assert (budget["jobs_left"], most) == (11, pytest.approx(3.95, abs=0.02))
    fits, beyond = (assay(*ask(e), "--dry-run", home=home) for e in (most, most + 0.01))
    assert (fits["refusal"], fits["epsilon"], fits["epsilon_available"]) == (None, most, most)
    assert (beyond["epsilon"], beyond["epsilon_available"]) == (0, most)
    assert f"{most:g}" in beyond["refusal"]["detail"]


def test_doctor_names_every_entry_that_matches_nothing(assay, net, allow):
    allow(
        requesters=("requester", "nobody", "plant-1"),
        targets=("Power", "powr", "torque"),
        features=("heat", "presure"),
        partners=("plant-1", "rival"),
        auditors=("plant-1",),
    )
    checks = assay("doctor", home=net.plant)["checks"]
    (policy,) = (check for check in checks if check["name"] == "policy")
    assert policy["state"] == "warning"
    assert "'nobody' or 'plant-1'" in policy["detail"]
    assert "target 'powr' or 'torque'. Did you mean 'power'?" in policy["detail"]
    assert "feature 'presure'. Did you mean 'pressure'?" in policy["detail"]
    assert "No provider or organisation is named 'rival'." in policy["detail"]
    assert "No auditor is named 'plant-1'." in policy["detail"]


def test_the_owner_is_told_what_the_policy_lets_leave(assay, net, allow):
    def told():
        return " ".join(map(" ".join, assay("node", home=net.plant)["sections"].values()))

    allow(targets=("power",), features=("heat",), partners=("acme",), auditors=())
    for words in ("describe 'power'.", "inputs 'heat'.", "providers: 'acme'.", "agree: none."):
        assert words in told()
    assert "No job may learn the values of 'pressure'" in told()
    allow(requesters=())
    assert "Nobody." in told() and "Its manifest is public" in told()
    assert "A job may" not in told()


def test_the_log_has_every_release_of_the_transcript_and_its_cost(assay, net, tmp_path):
    result = assay(*ask(next(FRESH)), home=net.home)
    use = assay("node", "log", home=net.plant)["uses"][-1]
    share = assay("audit", home=net.home)["shares"][-1]
    assert (use["id"], use["requester"], use["purpose"]) == (result["job"], "requester", "Planning")
    assert 0 < use["epsilon"] == pytest.approx(share["epsilon"], abs=1e-3)
    with net.http() as http:
        transcript = http.get(f"/v1/blocks/{result['block']['number']}/transcript").content
    sent = [r.sha256 for entry in unpack(Transcript, transcript).entries for r in entry.releases]
    assert sent and [release["sha256"] for release in use["releases"]] == sent
    assay("node", "log", home=tmp_path / "typo", fails="no_provider")


def test_only_parties_and_the_owners_auditors_read_the_details(assay, net, allow, newcomer):
    party, outsider, auditor = newcomer(), newcomer("auditor"), newcomer("auditor")
    allow(auditors=("requester", auditor.name))
    assay(*ask(), home=party)

    def reads(home):
        return "pressure" in json.dumps(assay("audit", home=home)["shares"][-1])

    assert [reads(home) for home in (party, net.plant, auditor, outsider)] == [1, 1, 1, 0]
    record = list(Home(party).network.chain().history().jobs.values())[-1]
    assert b"pressure".hex() not in record.terms.details
    assay("rotate", home=party)
    assert reads(party)


def test_a_provider_keeps_its_data_and_budget_under_a_new_key(assay, net):
    assay(*ask(), home=net.home)
    before = assay("budget", home=net.home)
    assay("rotate", home=net.plant, fails="home_in_use")
    processes.stop([net.plant])
    address = assay("rotate", home=net.plant)["address"]
    net.run("up", "--detach")
    assert assay("budget", home=net.home) == before
    assert assay(*ask(), home=net.home)["cached"]
    assert assay(*ask(next(FRESH)), home=net.home)["providers"][0]["address"] == address
    assert assay("audit", "--replay", home=net.home)["ok"]


def test_a_provider_that_lost_its_key_comes_back_with_what_it_had_spent(assay, net):
    assay(*ask(next(FRESH)), home=net.home)
    (before,) = assay("budget", home=net.home)["datasets"]
    processes.stop([net.plant])
    (net.plant / "key.json").unlink()
    address, admin = assay("init", home=net.plant)["address"], net.home / "admin"
    assay("admin", "revoke", "plant-1", home=admin)
    assay(
        "admin",
        "admit",
        "plant-1b",
        address,
        "--role",
        "provider",
        "--organisation",
        "plant-1",
        home=admin,
    )
    assay("node", "withdraw", "plant-1", home=net.plant)
    assay("node", "add", net.home.with_name("plant-1.csv"), "--yes", home=net.plant)
    net.run("up", "--detach")
    until(lambda: any(d["online"] for d in assay("search", home=net.home)["datasets"]), "its link")
    after = assay("budget", home=net.home)["datasets"][-1]
    assert (after["provider"], after["epsilon_spent"]) == ("plant-1b", before["epsilon_spent"])
    assert assay(*ask(next(FRESH)), home=net.home)["leader"] == "plant-1b"


def test_withdrawn_data_answers_nothing_and_keeps_its_history(assay, net):
    """It ends the network's only data set, so it comes last."""
    assay(*ask(), home=net.home)
    log, shares = assay("node", "log", home=net.plant), assay("audit", home=net.home)["shares"]
    assay("node", "withdraw", "plant-1", home=net.plant)
    assay(*ask(), home=net.home, status=1)
    until(lambda: not assay("search", home=net.home)["datasets"], "the catalogue")
    assert assay("node", "log", home=net.plant) == log
    assert assay("audit", home=net.home)["shares"] == shares
