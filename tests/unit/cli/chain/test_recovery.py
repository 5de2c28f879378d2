import datetime
import ipaddress
import resource
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from assay.chain import anvil, serve
from assay.chain.journaled import JournaledChain
from assay_core.chain.client import Chain, deploy
from assay_core.chain.signing import Key
from assay_core.privacy.accounting import Cost
from tests.chain_fixtures import free_port, gate, gate_process, rpc, with_token
from tests.unit.core.chain.consortium import Consortium, refused

ADMIN = Key.generate()
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def block_hashes(url):
    numbers = range(int(rpc(url, "eth_blockNumber")["result"], 16) + 1)
    return [rpc(url, "eth_getBlockByNumber", hex(n), False)["result"]["hash"] for n in numbers]


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def running(tmp_path):
    port = free_port()
    with gate_process(tmp_path, ADMIN.address, port) as process:
        net = Consortium(with_token(f"http://127.0.0.1:{port}", ADMIN), 2, ADMIN)
        net.commit(net.open())
        yield net, psutil.Process(process.pid), port


def test_kill_9_under_load_loses_and_repeats_nothing(running, tmp_path):
    net, process, port = running
    hashes, children, seat = block_hashes(net.url), process.children(recursive=True), net.seats[0]
    before = net.admin.dataset(seat.dataset).budgets[0].spent
    with ThreadPoolExecutor(4) as pool:
        charge = net.chains[seat.provider].charge
        sent = [pool.submit(charge, seat.dataset, 0, Cost(mu2=1)) for _ in range(40)]
        sent[10].result()
        process.kill()
        while not all(map(ended, [process, *children])):
            time.sleep(0.01)
        with gate(tmp_path, ADMIN.address, port):
            assert len({future.result().transaction for future in sent}) == 40
            assert block_hashes(net.url)[: len(hashes)] == hashes
            assert net.admin.dataset(seat.dataset).budgets[0].spent == before + Cost(mu2=40)


def test_a_dead_anvil_is_brought_back(running):
    net, process, _ = running
    hashes = block_hashes(net.url)
    process.children()[0].kill()
    assert block_hashes(net.url) == hashes
    net.commit(net.open())


@linux
def test_anvil_listens_where_nobody_can_connect(running):
    _, process, _ = running
    listeners = [c for child in process.children(recursive=True) for c in child.net_connections()]
    assert [listener.laddr.ip for listener in listeners] == ["127.255.255.255"]


@linux
def test_a_write_that_fails_is_named_and_never_seen(running, tmp_path):
    net, process, _ = running
    hashes, journal = block_hashes(net.url), (tmp_path / "journal").read_bytes()
    usual = process.rlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (len(journal) + 50, usual[1]))
    with refused("write_failed", "journal"):
        net.admin.revoke("hub")
    assert block_hashes(net.url) == hashes and (tmp_path / "journal").read_bytes() == journal
    process.rlimit(resource.RLIMIT_FSIZE, usual)
    net.admin.revoke("hub")


def test_one_gate_a_folder_and_one_a_port(running, tmp_path):
    _, _, port = running
    with refused("home_in_use"):
        serve(tmp_path, ADMIN.address, "127.0.0.1", free_port())
    with refused("cannot_listen"):
        serve(tmp_path / "other", ADMIN.address, "127.0.0.1", port)


def test_a_snapshot_changes_nothing_and_only_the_journal_is_needed(running, tmp_path):
    net, process, port = running
    process.kill()
    with closing(JournaledChain(tmp_path)) as ledger:
        ledger.take_snapshot()
    with gate(tmp_path, ADMIN.address, port):
        net.commit(net.open())
        hashes, events = block_hashes(net.url), net.client().events()
        assert rpc(net.url, "eth_getTransactionByHash", events[0][0].transaction)["result"]
    with closing(JournaledChain(tmp_path)) as ledger:
        assert ledger.snapshot_height == ledger.height - 2

    (snapshot,) = tmp_path.glob("snapshot*")
    snapshot.write_bytes(snapshot.read_bytes()[:-100])
    with gate(tmp_path, ADMIN.address, port):
        assert (block_hashes(net.url), net.client().events()) == (hashes, events)


def test_tls_with_a_private_certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, hour = x509.Name.from_rfc4514_string("CN=chain"), datetime.timedelta(hours=1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - hour, now + hour)
    certificate = draft.add_extension(host, critical=False).sign(key, hashes.SHA256())
    pem, path, port = serialization.Encoding.PEM, tmp_path / "tls.pem", free_port()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)
    with gate_process(tmp_path, ADMIN.address, port, path, path):
        url = f"https://127.0.0.1:{port}"
        deployment = deploy(url, ADMIN, ssl.create_default_context(cafile=path))
        with refused("bad_certificate"):
            Chain(url, deployment).admin()


def test_without_anvil_and_npm_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(anvil, "user_cache_path", lambda name: tmp_path)
    with refused("anvil_missing", "Install Foundry"):
        anvil.find_anvil()


@pytest.mark.parametrize(("version", "taken"), [(anvil.VERSION, True), ("0.2.0", False)])
def test_an_anvil_on_path_is_taken_only_in_the_pinned_version(
    tmp_path, monkeypatch, version, taken
):
    (program := tmp_path / "anvil").write_text(f"#!/bin/sh\necho anvil Version: {version}-stable")
    program.chmod(0o755)
    (cached := tmp_path / f"anvil-{anvil.VERSION}").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(anvil, "user_cache_path", lambda name: tmp_path)
    assert anvil.find_anvil() == (program if taken else cached)
