"""Sealed jobs, with members that are lost, lied about, shown different things, or hostile."""

import numpy as np
import pytest

from assay_core.aggregation.masked import unmask
from assay_core.base.frozen import sha256
from assay_core.models.model import Model
from assay_core.privacy.grid import pack_masked, unpack_values
from assay_core.protocol.job import Participant
from assay_core.protocol.messages import Vote
from assay_core.protocol.replay import Replay
from assay_core.protocol.transcript import Entry, Release, release_statement
from tests.network import plant
from tests.protocol.table import TASK, Table, refused

LONGER = TASK.model_copy(update={"rounds": 12, "epsilon": 3.0})


@pytest.fixture(scope="module")
def table(anvil, tmp_path_factory):
    return Table(anvil, tmp_path_factory.mktemp("sealed"), providers=5, trust="majority")


def until_round(table, replay, number):
    while not (replay.call.round >= number and replay.call.seal):
        table.step(replay)


def error(replay):
    rows = plant(99)
    return np.abs(Model.from_bytes(replay.model_file).predict(rows).predictions - rows.power).mean()


def typical(releases, size):
    """The median magnitude of the releases' sum. Under a mask it is about 2^30."""
    return np.median(np.abs(unmask((unpack_values(r.payload, size) for r in releases), size) / 1))


def test_a_sealed_job_learns_and_elects(table):
    replay = table.open(LONGER, sealed=True)
    block = table.train(replay)
    assert all(isinstance(vote, Vote) for vote in table.votes(replay, block))
    assert len(table.ranked(replay.job, block)) == 5
    assert replay.outcome.model.about["sealing"] == {"rounds": 12, "fell_back": None}
    assert error(replay) < 4


def test_only_the_whole_sum_shows(table):
    replay = table.open(LONGER, sealed=True)
    until_round(table, replay, 1)
    releases, size = table.releases(replay), replay.call.step.size
    assert typical(releases, size) < 2**20
    assert all(typical(releases[:count], size) > 2**24 for count in range(1, 5))


def test_a_round_that_is_said_to_have_lost_a_member_is_charged_again(table):
    replay = table.open(LONGER, sealed=True)
    until_round(table, replay, 2)
    cost, before = replay.call.step.cost, table.used()
    table.step(replay, without=[4])
    assert replay.call.seal.roster == (0, 1, 2, 3)
    assert replay.call.seal.honest == 2, "the member that left may have been an honest one"
    refused(table.show(4, replay), "not_called")
    table.step(replay)
    assert table.used() == before + cost + cost
    table.train(replay)
    assert table.settle(replay.job)[0].settlement.spent.within(replay.job.cost)
    assert error(replay) < 4


def test_members_that_were_shown_different_histories_reveal_nothing(table):
    replay = table.open(LONGER, sealed=True)
    counts, fork = table.releases(replay), Replay(table.deployment, replay.job)
    replay.append(Entry(releases=counts))
    fork.append(Entry(releases=counts[:4]))
    size = replay.call.step.size
    assert replay.call.seal == fork.call.seal is not None
    assert fork.call.step.size == size
    releases = [table.show(seat, replay if seat else fork).release for seat in range(5)]
    assert typical(releases, size) > 2**24


def test_a_wrecked_sum_is_noticed_and_the_job_goes_on_openly(table):
    replay = table.open(LONGER, sealed=True)
    until_round(table, replay, 3)
    *honest, _ = table.releases(replay)
    junk = np.random.default_rng(0).integers(-(2**31), 2**31, replay.call.step.size, np.int32)
    payload = pack_masked(junk)
    statement = release_statement(replay.job, replay.head, sha256(payload))
    signature = table.providers[4].key.sign(table.deployment, statement)
    replay.append(Entry(releases=(*honest, Release(seat=4, payload=payload, signature=signature))))
    assert replay.call.seal is None
    table.train(replay)
    assert "longer than honest" in replay.outcome.model.about["sealing"]["fell_back"]
    assert error(replay) < 4


def test_a_false_roster_is_refused(table):
    first, *rest = table.job().participants
    for lie in ({"organisation": "one more"}, {"exchange_key": rest[0].exchange_key}):
        roster = [Participant(**dict(first) | lie), *rest]
        refused(table.propose(table.job(sealed=True, participants=roster))[1], "wrong_roster")


def test_one_organisation_counts_once(anvil, tmp_path):
    table = Table(anvil, tmp_path, providers=4, trust="majority", organisations="aaab")
    refused(table.propose(table.job(sealed=True))[3], "sealed_refused")
