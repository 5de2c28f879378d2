"""Keys, joining, tokens and the admin's commands, against a real chain that speaks TLS."""

import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
from eth_account import Account
from eth_utils import to_checksum_address

from assay.deployment import certificates
from assay.deployment.joining import found
from assay_core.config.home import Home
from assay_node.consent.policy import Policy
from tests.chain_fixtures import free_port, listening, rpc

NAMES = (f"member-{number}" for number in count())


@dataclass
class Consortium:
    admin: Path
    rpc: str
    tls: tuple
    """The options that serve the host's certificate."""

    @property
    def file(self):
        return self.admin / "network.json"


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    admin, port = Home(folder := tmp_path_factory.mktemp("admin")), free_port()
    admin.ensure_key()
    authority = certificates.make_authority(folder)
    request = certificates.make_request(folder, ["127.0.0.1"])
    certificates.sign_request(folder, request, ["127.0.0.1"], 365, folder / "host.pem")
    tls = ("--certificate", folder / "host.pem", "--private-key", folder / "host.key")
    with listening(
        [sys.executable, "-m", "assay", "chain", "--home", folder, "--port", port, *tls], port
    ):
        found(admin, rpc := f"https://127.0.0.1:{port}", authority=authority.read_text())
        yield Consortium(folder, rpc, tls)


@pytest.fixture
def member(assay, net, tmp_path):
    """Makes an admitted member, and returns its home, which has its name."""

    def make(role="requester"):
        home = tmp_path / next(NAMES)
        address = assay("init", "--role", role, home=home)["address"]
        assay(
            "admin",
            "admit",
            home.name,
            address,
            "--role",
            role,
            "--organisation",
            home.name,
            home=net.admin,
        )
        assert assay("join", net.file, home=home)["admitted"]
        return home

    return make


def complaints(assay, home, status):
    checks = assay("doctor", home=home, status=status)["checks"]
    return {check["name"]: check["code"] for check in checks if check["code"]}


def test_init_writes_a_policy_that_refuses_all_and_never_overwrites(assay, tmp_path):
    first = assay("init", "--role", "provider", home=tmp_path)
    assert "has no password" in assay.errors
    path = tmp_path / "policy.toml"
    assert Policy.load(path) == Policy() and Policy().closed and "# The highest" in path.read_text()
    path.write_text("max_epsilon = 0.5")
    assert assay("init", "--role", "provider", home=tmp_path)["address"] == first["address"]
    assert path.read_text() == "max_epsilon = 0.5"


def test_a_key_is_a_standard_keystore_and_a_wrong_password_is_named(assay, tmp_path, monkeypatch):
    monkeypatch.setenv("ASSAY_KEY_PASSWORD", "süß")
    address = assay("init", home=tmp_path)["address"]
    secret = Account.decrypt((tmp_path / "key.json").read_text(), "süß")
    assert Account.from_key(secret).address.lower() == address
    monkeypatch.delenv("ASSAY_KEY_PASSWORD")
    assert "is empty" in assay("init", home=tmp_path, fails="key_locked")
    (tmp_path / "key.json").write_text("[]")
    assay("init", home=tmp_path, fails="bad_key")


def test_a_provider_needs_an_organisation_and_one_spelling_counts(assay, net):
    first, second = (("admin", "admit", f"site-{n}", "0x" + f"{n}" * 40) for n in (3, 4))
    assay(*first, "--role", "provider", home=net.admin, fails="organisation_needed")
    for site, spelling in ((first, "Acme"), (second, "ACME")):
        assay(*site, "--role", "provider", "--organisation", spelling, home=net.admin)
    listed = assay("admin", "members", home=net.admin)["members"]
    assert [m["organisation"] for m in listed if m["name"].startswith("site-")] == ["Acme"] * 2
    done = assay("admin", "upgrade", home=net.admin)
    assert not done["took_over"] and "site-3" not in done["providers_without_organisation"]


def test_an_address_may_have_a_checksum_which_must_hold(assay, net):
    address = to_checksum_address("0x" + "abcdef1234" * 4)
    admit = ("admin", "admit", "--role", "auditor", "checked")
    assert "checksum" in assay(*admit, address.swapcase(), home=net.admin, fails="bad_address")
    assay(*admit, address[:-1], home=net.admin, fails="bad_address")
    assay(*admit, address, home=net.admin)
    listed = assay("admin", "members", home=net.admin)["members"]
    assert [m["address"] for m in listed if m["name"] == "checked"] == [address.lower()]
    assay(*admit[:-1], "*", "0x" + "12" * 20, home=net.admin, fails="bad_name")
    assay("admin", "revoke", "nobody", home=net.admin, fails="unknown_member")


@pytest.mark.parametrize(
    ("rpc", "code", "words"),
    [
        ("https://localhost:{port}", "bad_certificate", "Hostname mismatch"),
        ("http://127.0.0.1:{port}", "chain_unreachable", "It may speak TLS"),
        ("https://me:secret@127.0.0.1:{closed}/secret", "chain_unreachable", "refused"),
        ("127.0.0.1:{port}", "bad_url", "https://HOST:PORT"),
        ("https://127.0.0.1:99999", "bad_url", "65535"),
        ("https://[::1", "bad_url", "https://HOST:PORT"),
        ("http://chain.invalid", "plain_http", "--plain-http"),
    ],
)
def test_a_wrong_endpoint_is_named_and_nothing_is_stored(assay, net, tmp_path, rpc, code, words):
    rpc = rpc.format(port=net.rpc.rpartition(":")[2], closed=free_port())
    cause = assay("join", net.file, "--rpc", rpc, home=tmp_path, fails=code)
    assert words in cause and "secret" not in cause
    assert not (tmp_path / "network.json").exists()


def test_a_certificate_from_another_authority_is_refused(assay, net, tmp_path):
    other = Path(assay("tls", "authority", home=tmp_path)["authority"])
    network = json.loads(net.file.read_text()) | {"authority": other.read_text()}
    (file := tmp_path / "given.json").write_text(json.dumps(network))
    assert "not trusted" in assay("join", file, home=tmp_path, fails="bad_certificate")
    # A file that also holds the authority's key must not spread it.
    both = "".join(path.read_text() for path in net.admin.glob("authority.*"))
    (bundle := tmp_path / "bundle.pem").write_text(both)
    assay("join", file, "--authority", bundle, home=tmp_path)
    assert "PRIVATE" in both and "PRIVATE" not in (tmp_path / "network.json").read_text()


def test_a_network_file_cannot_allow_plain_http(assay, net, tmp_path):
    lax = json.loads(net.file.read_text()) | {"rpc": "http://chain.invalid", "plain_http": True}
    (file := tmp_path / "given.json").write_text(json.dumps(lax))
    assay("join", file, home=tmp_path, fails="plain_http")


def test_a_home_does_not_slip_into_another_network(assay, net, member, tmp_path):
    other = json.loads(net.file.read_text())
    other["deployment"]["id"] = "0" * 64
    (file := tmp_path / "other.json").write_text(json.dumps(other))
    assay("join", file, home=member(), fails="home_in_use")
    assay("join", file, home=tmp_path / "new", fails="wrong_chain")
    assay("admin", "deploy", "--rpc", net.rpc, home=net.admin, fails="home_in_use")
    assay("join", net.admin / "host.pem", home=tmp_path / "new", fails="bad_network_file")


@pytest.mark.parametrize("command", ["chain", "supernode"])
def test_a_server_names_what_stops_it(assay, net, member, command):
    home, (_, certificate, _, key) = member("supernode"), net.tls
    assay(command, "--host", "0.0.0.0", home=home, fails="plain_http")
    assay(command, "--certificate", certificate, home=home, fails="bad_certificate")
    swapped = ("--certificate", key, "--private-key", certificate)
    assay(command, *swapped, home=home, fails="bad_certificate")
    missing = ("--certificate", certificate, "--private-key", "lost.key")
    assert "lost.key" in assay(command, *missing, home=home, fails="file_error")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "in use" in assay(command, "--port", port, home=home, fails="cannot_listen")
    assay(command, "--port", 70_000, home=home, status=2)
    assert not any(m["url"] for m in assay("admin", "members", home=home)["members"])


def test_a_supernode_needs_its_role_and_a_url_that_others_can_use(assay, net, member):
    home, start = member("supernode"), ("supernode", "--port", free_port())
    assay(*start, "--url", "http://hub.invalid", home=home, fails="plain_http")
    assay(*start, "--url", "https://0.0.0.0:8000", home=home, fails="bad_url")
    assay(*start, "--url", "http://127.0.0.1", *net.tls, home=home, fails="bad_url")
    assert "as a supernode" in assay(*start, home=member(), fails="not_admitted")


def test_an_unadmitted_key_is_named(assay, net, tmp_path):
    address = assay("init", home=tmp_path)["address"]
    assert not assay("join", net.file, home=tmp_path)["admitted"]
    assert address in assay("token", home=tmp_path, fails="not_admitted")
    assert complaints(assay, tmp_path, 1)["admission"] == "not_admitted"
    assay("admin", "admit", "late", address, "--role", "auditor", home=net.admin)
    assert complaints(assay, tmp_path, 0)["admission"] == "not_announced"
    assert assay("join", home=tmp_path)["admitted"]
    assert "admission" not in complaints(assay, tmp_path, 0)


def test_doctor_sees_a_wrong_clock_and_a_wrong_policy(assay, member, tmp_path, monkeypatch):
    assert complaints(assay, tmp_path / "empty", 1) == {"key": "no_key", "chain": "no_network"}
    home = member("provider")
    assert complaints(assay, home, 0)["policy"] == "policy_closed"
    Policy(requesters=("typo",), purposes=("*",), targets=("*",)).save(home / "policy.toml")
    assert complaints(assay, home, 0)["policy"] == "unknown_member"
    (home / "policy.toml").write_text("max_epsilom = 2")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 340 * 86_400)
    found = complaints(assay, home, 1)
    assert (found["policy"], found["clock"]) == ("bad_policy", "clock_skew")
    assert found["chain"] == "certificate_ending"


def test_tokens_are_listed_and_revoked_by_their_issuer(assay, member):
    home = member()
    own = assay("token", "--epsilon", 2, home=home)
    lent = assay("token", "--no-save", "--days", 1e-9, home=home)
    assert (home / "token").read_text() == own["token"] and own["epsilon"] == 2
    assay("token", "revoke", own["token"], home=member(), fails="bad_token")
    assay("token", "revoke", "abc", home=home, fails="unknown_token")
    assay("token", "revoke", own["id"], home=home)
    states = {token["id"]: token["state"] for token in assay("token", "list", home=home)["tokens"]}
    assert states == {own["id"]: "token_revoked", lent["id"]: "token_expired"}
    assay("token", "--days", "nan", home=home, status=2)
    assay("token", "--days", 1, "list", home=home, status=2)


def test_a_read_only_token_is_a_url_that_reads_the_chain(assay, net, member):
    home = member("auditor")
    url = assay("token", "--read-only", home=home)["rpc"]
    assert "result" in rpc(url, "eth_getLogs", {}) and "error" in rpc(net.rpc, "eth_getLogs", {})
    assert not (home / "token").exists()
    assert [token["epsilon"] for token in assay("token", "list", home=home)["tokens"]] == [0]


def test_the_admins_role_moves_only_when_it_is_accepted(assay, net, member):
    heir, stranger = member(), member()
    assay("admin", "offer", Home(heir).key.address, home=net.admin)
    assay("admin", "accept", home=stranger, fails="admin_not_offered")
    assay("admin", "revoke", stranger.name, home=heir, fails="not_admin")
    assay("admin", "accept", home=heir)
    assay("admin", "revoke", stranger.name, home=net.admin, fails="not_admin")
    assay("admin", "revoke", stranger.name, home=heir)
    assay("rotate", home=heir, fails="admin_key")
    assay("admin", "offer", Home(net.admin).key.address, home=heir)
    assay("admin", "accept", home=net.admin)


KILLED = """
import os, sys
from assay.main import main
from assay_core.chain.client import Chain
def rotate(chain, key, send=Chain.rotate):
    if os.environ["SENT"]:
        send(chain, key)
    os.kill(os.getpid(), 9)
Chain.rotate = rotate
main()
"""


@pytest.mark.parametrize("sent", ["", "yes"])
def test_a_rotation_that_is_killed_loses_no_key(assay, net, member, sent):
    home = member()
    old = Home(home).key.address
    command = [sys.executable, "-c", KILLED, "rotate", "--home", home]
    assert subprocess.run(command, env={**os.environ, "SENT": sent}).returncode == -9
    assay("token", home=home)
    now = assay("join", net.file, home=home)["member"]
    assert (now["name"], now["address"] != old) == (home.name, bool(sent))
    rotated = assay("rotate", home=home)
    assert rotated["address"] == Home(home).key.address != now["address"]
    assert old in [key.address for key in Home(home).keys]
    assert complaints(assay, home, 0).keys() == {"key", "supernodes", "token"}
