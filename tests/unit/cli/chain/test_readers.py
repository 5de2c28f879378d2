"""Only members, and those to whom they gave a token, read the chain."""

import json

import httpx
import pytest

from assay.chain.gate import READS
from assay.deployment import containers
from assay.deployment.joining import join
from assay.deployment.tokens import issue_token, reading_url, revoke_token
from assay_core.base import rates
from assay_core.base.frozen import NO_HASH
from assay_core.chain import abi, access
from assay_core.config.home import Home
from assay_core.protocol.grants import grant_in
from assay_requester.client import Client
from tests.chain_fixtures import rpc, with_token
from tests.unit.cli.chain.hosted import Hosted, complaints
from tests.unit.core.chain.consortium import refused


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    with Hosted(tmp_path_factory.mktemp("closed")) as hosted:
        yield hosted


def refusal(url, method="eth_getLogs", params=({"fromBlock": "0x0"},)):
    return rpc(url, method, *params).get("error", {}).get("data", {}).get("assay")


def test_a_stranger_learns_only_the_ids_and_the_height(net):
    call = {
        "to": net.admin.network.deployment.contract,
        "data": "0x" + abi.encode_call("members").hex(),
    }
    others = {"eth_getLogs", "eth_sendRawTransaction", "eth_newBlockFilter", "assay_getBlocks"}
    for method in (READS | others) - {"eth_chainId", "eth_blockNumber"}:
        assert refusal(net.url, method, ()) == "no_token"
    assert refusal(net.url, "eth_call", (call, "latest")) == "no_token"
    batch = [{"method": "eth_chainId"}, {"method": "eth_getLogs", "params": [{}]}]
    assert httpx.post(net.url, json=batch, trust_env=False).status_code == 401
    assert net.admin.network.anonymous().chain().height() == net.admin.chain().height()


def test_a_key_reads_from_its_admission_to_its_revocation(net):
    home = net.member("late", role=None)
    chain = home.chain()
    with refused("not_admitted", "is not admitted"):
        chain.members()
    assert join(home, None, None, None, False) is None
    assert complaints(home).keys() == {"admission"}
    net.admin.chain().admit(home.key.address, "late", ["provider"], "late")
    assert home.member(chain).name == "late"
    url = with_token(net.url, home.key)
    assert refusal(url) is None
    net.admin.chain().revoke("late")
    with refused("not_admitted", "has revoked late"):
        chain.members()
    assert refusal(url) == "not_admitted"


def test_a_read_token_holds_until_it_is_revoked_or_expires_and_cannot_ask(net):
    home = net.member("reader")
    token, expired = (issue_token(home, home.chain(), seconds, 0) for seconds in (600, -1))
    url = reading_url(home, token)
    assert refusal(url) is None
    with refused("bad_token"):
        grant_in(url.rpartition("/")[2])
    assert refusal(url[:-9]) == "bad_token"
    assert refusal(reading_url(home, expired)) == "token_expired"
    foreign = access.read_token(home.key, 1, NO_HASH, access.NEVER)
    assert refusal(access.read_url(net.url, foreign)) == "not_admitted"
    revoke_token(home, token)
    assert refusal(url) == "token_revoked"


def test_a_token_is_enough_on_a_host_without_a_key(net, tmp_path, monkeypatch):
    home, keyless = net.member("issuer"), Home(tmp_path)
    token = issue_token(home, home.chain(), 600, 1)
    assert join(keyless, net.admin.network_file, None, None, False) is None
    with refused("no_token", "members only"):
        keyless.network.chain().members()
    network = keyless.network.anonymous().model_copy(update={"supernodes": (net.url,)})
    assert Client(network, token).chain.member(home.key.address).name == "issuer"
    monkeypatch.setenv("ASSAY_TOKEN", token)
    assert keyless.network.chain().member(home.key.address).name == "issuer"
    assert json.loads(keyless.network_file.read_text())["rpc"] == net.url


def test_a_member_reads_with_its_new_key_and_no_longer_with_its_old(net):
    home = net.member("rotating")
    old = with_token(net.url, home.key)
    assert home.rotate().name == "rotating"
    assert Home(home.folder).network.chain().members()
    assert refusal(old) == "not_admitted"


@pytest.mark.parametrize(("seconds", "allowed"), [(0, 41), (0.25, 11)])
def test_a_limit_counts_requests_and_their_time_for_each_caller(monkeypatch, seconds, allowed):
    monkeypatch.setattr(rates.time, "monotonic", lambda: 1000.0 + later)
    limit, later, served = rates.RateLimit(8, 0.5), 0, 0
    with refused("too_many_requests"):
        while served < 100:
            limit.check("busy")
            limit.charge("busy", seconds)
            served += 1
    assert served == allowed
    limit.check("other")
    later = 1
    limit.check("busy")


def test_an_admin_that_handed_its_role_over_reads_no_more(net):
    successor = net.member("successor", role=None)
    net.admin.chain().offer_admin(successor.key.address)
    successor.chain().accept_admin()
    assert refusal(with_token(net.url, net.admin.key)) == "not_admin"
    successor.chain().offer_admin(net.admin.key.address)
    net.admin.chain().accept_admin()


def test_a_container_is_admitted_only_with_the_join_secret(net, tmp_path, monkeypatch):
    def enrol(name, folder, secret):
        containers.JOIN_SECRET.write_text(secret)
        containers.enrol(Home(tmp_path / folder), name, ("provider",))

    def let_the_admin_answer(what, ready):
        if not ready():
            containers.JOIN_SECRET.write_text("right")
            containers._answer_all(net.admin.chain(), set())

    monkeypatch.setattr(containers, "ADDRESSES", tmp_path / "addresses")
    monkeypatch.setattr(containers, "PUBLISHED", net.admin.folder)
    monkeypatch.setattr(containers, "JOIN_SECRET", tmp_path / "secret")
    monkeypatch.setattr(containers, "_await", let_the_admin_answer)
    with refused("no_join_secret", "Mount"):
        containers.enrol(Home(tmp_path / "stranger"), "plant", ("provider",))
    with refused("no_join_secret"):
        enrol("plant", "stranger", "wrong")
    assert "plant" not in net.admin.chain().roster().members
    enrol("plant", "plant", "right")
    with refused("name_taken"):
        enrol("plant", "second", "right")
    assert net.admin.chain().member(Home(tmp_path / "plant").key.address).name == "plant"


def test_a_busy_stranger_is_slowed_and_a_member_at_its_address_is_not(net):
    """It comes last, because strangers at this address are refused for a while after it."""
    home = net.member("patient")
    batch = [{"method": "eth_chainId"}] * 100
    with httpx.Client(trust_env=False) as http:
        replies = (http.post(net.url, json=batch) for _ in range(2000))
        refused_one = next(reply for reply in replies if reply.status_code != 200)
    assert (refused_one.status_code, refused_one.headers["Retry-After"]) == (429, "1")
    assert home.member(home.chain()).name == "patient"
