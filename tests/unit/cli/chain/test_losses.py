"""A journal that lost its end, and a clock that was wrong."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from assay.chain.journaled import JournaledChain
from assay.deployment.repair import restore_from
from assay_core.chain.client import Chain
from assay_core.config.home import Home
from assay_requester.audit import audit
from benchmarks.chaos_cluster import until
from tests.chain_fixtures import gate, rpc
from tests.unit.cli.chain.hosted import Hosted, complaints
from tests.unit.core.chain.consortium import Consortium, random_hash, refused


@pytest.fixture
def net(tmp_path):
    with Hosted(tmp_path) as hosted:
        yield hosted


def go_back(net, backup):
    """Restart the chain from an older copy of its folder."""
    net.close()
    shutil.copytree(backup, net.journal.parent, dirs_exist_ok=True)
    net.start()


def test_a_journal_cut_by_seven_bytes_takes_nothing_until_a_member_repairs_it(net):
    witness, other = net.member("witness"), net.member("other")
    sent = witness.chain().revoke_grant(grant := random_hash())
    net.close()
    whole = net.journal.read_bytes()
    net.journal.write_bytes(whole[:-7])
    net.start()
    with refused("chain_rewound", f"had reached {sent.chain_block}"):
        other.chain().revoke_grant(random_hash())
    with refused("chain_rewound"):
        audit(other.chain())
    assert "had lost 1 block" in complaints(Home(witness.folder))["chain"][1]
    assert net.journal.read_bytes() == whole
    assert other.chain().grant_revoked(witness.key.address, grant)
    assert other.chain().revoke_grant(random_hash()).chain_block == sent.chain_block + 1

    # The same while the gate runs, and with the loss of the only witness's own admission.
    early = net.journal.read_bytes()
    (late := net.member("late")).chain().revoke_grant(random_hash())
    whole = net.journal.read_bytes()
    net.journal.write_bytes(early)
    assert late.member(late.chain()).name == "late"
    assert net.journal.read_bytes() == whole


def test_a_folder_from_a_backup_is_repaired_or_else_named(net, tmp_path):
    witness, other = net.member("witness"), net.member("other")
    height = other.chain().height()
    shutil.copytree(net.journal.parent, tmp_path / "backup")
    for _ in range(3):
        witness.chain().revoke_grant(random_hash())
    whole = net.journal.read_bytes()
    (copy, *_) = witness.chain()._rpc.call("assay_getBlocks", height + 1)
    go_back(net, tmp_path / "backup")
    changed = rpc(net.url, "assay_restoreBlocks", [copy | {"time": copy["time"] - 1}])
    assert changed["error"]["data"]["assay"] == "chain_rewound"
    restore_from([other, witness], height)
    assert net.journal.read_bytes() == whole

    go_back(net, tmp_path / "backup")
    for _ in range(
        4
    ):  # Nobody who knows better is connected, so the chain grows past its old head.
        Chain(net.url, other.network.deployment, other.key).revoke_grant(random_hash())
    with refused("chain_rewound", f"block {height + 3}, which this member saw"):
        audit(Home(witness.folder).network.chain())


def test_a_member_with_only_some_lost_blocks_does_not_write_over_the_rest(net, tmp_path):
    witness, other = net.member("witness"), net.member("other")
    shutil.copytree(net.journal.parent, tmp_path / "backup")
    other.chain().revoke_grant(random_hash())
    part = net.journal.read_bytes()
    last = witness.chain().revoke_grant(random_hash())
    whole = net.journal.read_bytes()
    go_back(net, tmp_path / "backup")
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(other.chain().revoke_grant, random_hash())
        until(lambda: net.journal.read_bytes().startswith(part))
        wait([writing], timeout=1)  # The witness reconnects a second later.
        assert witness.chain().height() >= last.chain_block
        assert writing.result().chain_block == last.chain_block + 1
    assert net.journal.read_bytes().startswith(whole)


def test_a_journal_behind_its_snapshot_is_repaired(net):
    home = net.member("witness")
    home.chain().revoke_grant(random_hash())
    net.close()
    with closing(JournaledChain(net.journal.parent)) as chain:
        chain.take_snapshot()
    whole = net.journal.read_bytes()
    net.journal.write_bytes(whole[:-7])
    net.journal.with_name("height").unlink()
    net.start()
    assert not audit(home.chain()).problems
    assert net.journal.read_bytes() == whole


def test_the_network_recovers_from_a_clock_that_was_two_hours_ahead(net):
    group, home = Consortium(net.url, 2, net.admin.key), net.member("member")
    now = int(time.time())
    times = {"expiry": now + 600, "deadline": now + 3600}
    net.set_clock(7200)
    home.announce(home.chain())
    with refused("signature_expired"):
        group.open(**times)
    net.set_clock(0)
    assert group.admin.now() <= time.time()
    group.commit(group.open(**times))
    time.sleep(1.2)  # The server renews its Date header once a second.
    assert complaints(home) == {}

    net.set_clock(7200)
    home.chain().revoke_grant(random_hash())
    net.close()
    net.set_clock(0)
    with closing(JournaledChain(net.journal.parent)) as chain:  # It replays the step back.
        chain.take_snapshot()
    net.start()
    group.commit(group.open(**times))
    assert not audit(group.admin).problems


def test_doctor_says_whose_clock_is_wrong(net, monkeypatch):
    hub = net.member("hub", "supernode")
    with gate(net.folder / "another", hub.key.address) as url:  # It stands in for a supernode.
        hub.announce(hub.chain(), url)
        with monkeypatch.context() as patch:  # Another kind of chain never goes back in time.
            patch.setattr(Chain, "now", lambda _: int(time.time()) + 7200)
            assert "newest block is dated" in complaints(hub)["clock"][1]
        net.set_clock(7200)
        time.sleep(1.2)
        code, detail = complaints(hub)["clock"]
    assert code == "clock_skew" and detail.startswith(f"The clock of the chain at {net.url} is 7")
