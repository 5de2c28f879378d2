"""One test for each way in which a supernode can lie."""

import pytest

from assay_core.base.errors import AssayError
from assay_core.chain.signing import Key
from assay_core.privacy.accounting import cost_of
from assay_core.protocol.messages import Lead, Led, Vote
from assay_core.protocol.replay import Replay
from assay_core.protocol.transcript import Entry, Release
from assay_requester.audit import audit
from tests.protocol.table import TASK, refused
from tests.unit.core.chain.consortium import refused as reverts


def test_an_honest_job_ends_in_a_block_and_a_clean_audit(table):
    replay = table.open()
    block = table.train(replay)
    votes = tuple(vote.signature for vote in table.votes(replay, block))
    lead = Lead(job=replay.job, block=block, votes=votes, settlements=table.settle(replay.job))
    leader = table.ranked(replay.job, block)[0]
    assert leader.answer(lead) == Led()
    found = audit(table.chain)
    assert found.problems == []
    assert found.history.jobs[replay.job.id].block.leader == leader.key.address


def test_a_forged_model_gets_no_vote(table):
    replay = table.open()
    forged = table.train(replay).model_copy(update={"model": "ab" * 32})
    for answer in table.votes(replay, forged):
        refused(answer, "forged_model")


def test_a_forged_election_gets_no_vote(table):
    replay = table.open()
    block = table.train(replay)
    shares = (block.shares[0].model_copy(update={"score": 0}), *block.shares[1:])
    for answer in table.votes(replay, block.model_copy(update={"shares": shares})):
        refused(answer, "forged_election")


def test_a_member_whose_update_was_dropped_does_not_sign(table):
    replay = table.open()
    while not replay.call.round:
        table.step(replay)
    table.step(replay, without=[2])
    answers = table.votes(replay, table.train(replay))
    refused(answers.pop(2), "dropped_release")
    assert all(isinstance(answer, Vote) for answer in answers)


def test_an_entry_without_a_quorum_is_refused(table):
    replay = table.open()
    refused(table.show(0, replay, [Entry(releases=table.releases(replay)[:2])]), "no_quorum")


def test_a_release_counts_once(table):
    replay = table.open()
    first = table.releases(replay)[0]
    refused(table.show(0, replay, [Entry(releases=[first] * 4)]), "repeated_release")


def test_an_altered_update_is_refused(table):
    replay = table.open()
    own, other, *rest = table.releases(replay)
    changed = other.payload[:-1] + bytes([other.payload[-1] ^ 1])
    altered = Release(seat=other.seat, payload=changed, signature=other.signature)
    refused(table.show(0, replay, [Entry(releases=(own, altered, *rest))]), "altered_release")


def test_a_release_of_another_job_is_refused(table):
    foreign = Entry(releases=table.releases(table.open()))
    refused(table.show(0, table.open(), [foreign]), "altered_release")


@pytest.mark.parametrize("restarted", [False, True])
def test_a_forked_transcript_gets_no_second_release(table, restarted):
    replay = table.open()
    releases = table.releases(replay)
    assert table.show(0, replay, [Entry(releases=releases)]).release
    used = table.used()
    if restarted:
        table.restart(0)
    refused(table.show(0, replay, [Entry(releases=releases[:3])]), "forked_transcript")
    assert table.used() == used


def test_a_step_asked_twice_gives_the_same_bytes_at_no_cost(table):
    replay = table.open()
    table.step(replay)
    first, used = table.show(0, replay), table.used()
    assert table.show(0, replay) == first
    table.restart(0)
    assert table.show(0, replay) == first
    assert table.show(0, replay, entries=[]).release == replay.entries[0].releases[0]
    assert table.used() == used


def test_less_noise_than_the_task_calls_for_is_refused(table):
    for answer in table.propose(table.job(cost=cost_of(8.0))):
        refused(answer, "wrong_cost")


def test_another_task_cannot_take_a_fingerprint(table):
    other = table.job(TASK.model_copy(update={"rounds": 4}))
    refused(table.propose(table.job(salts=other.salts))[0], "wrong_fingerprint")


def test_another_version_of_the_program_is_refused_before_anything_is_held(table):
    refused(table.propose(table.job(program=0))[0], "other_version")


def test_sealed_mode_cannot_be_imposed(table):
    refused(table.propose(table.job(sealed=True))[0], "sealed_refused")


def test_details_cannot_be_kept_from_a_party(table):
    refused(table.propose(table.job(readers=table.job().readers[1:]))[0], "wrong_readers")


def test_nothing_is_released_without_consent_or_before_the_opening(table):
    replay, used = Replay(table.deployment, table.job()), table.used()
    refused(table.show(0, replay), "no_consent")
    table.propose(replay.job)
    refused(table.show(0, replay), "job_not_open")
    assert table.used() == used


def test_a_consent_opens_one_job(table):
    refused(table.propose(table.open().job)[0], "consent_used")


def test_nothing_is_released_after_the_settlement(table):
    replay = table.open()
    table.step(replay)
    spent = table.settle(replay.job)[0].settlement.spent
    assert 0 < spent.mu2 < replay.job.cost.mu2 / 10
    refused(table.show(0, replay), "job_ended")


def test_only_the_winner_can_send_the_block(table):
    replay = table.open()
    block = table.train(replay)
    votes = tuple(vote.signature for vote in table.votes(replay, block))
    loser = table.ranked(replay.job, block)[-1]
    lead = Lead(job=replay.job, block=block, votes=votes, settlements=())
    refused(loser.answer(lead), "not_proposed")
    with reverts("not_leader"):
        table.chain.commit(replay.job.terms, block, votes, ())


def test_the_winner_sends_a_proposed_block_that_the_supernode_kept_from_it(table):
    replay = table.open()
    block = table.train(replay)
    winner, *losers = table.ranked(replay.job, block)
    table.chain.propose(replay.job.terms, block, [v.signature for v in table.votes(replay, block)])
    for provider in (*losers, winner):
        provider.turns.take()
    assert table.chain.history().jobs[replay.job.id].block.leader == winner.key.address


def test_a_stranger_can_neither_ask_nor_register(table):
    stranger = Key.generate()
    refused(table.enquire(grant=table.grant_of(stranger)), "not_admitted")
    chain = type(table.chain)(table.url, table.deployment, stranger)
    with pytest.raises(AssayError, match=f"(?i){stranger.address}"):
        chain.register("11" * 32, "stolen", "22" * 32, cost_of(8.0), cost_of(1.0))
    assert table.chain.dataset("11" * 32) is None


def test_a_grant_cannot_be_widened_or_outlive_its_end(table):
    refused(table.enquire(grant=table.grant.model_copy(update={"expiry": 2**36})), "bad_token")
    refused(table.enquire(grant=table.grant_of(table.requester, seconds=-5)), "token_expired")
    small = table.grant_of(table.requester, epsilon=0.5)
    refused(table.enquire(grant=small).shortfall, "token_limit")
