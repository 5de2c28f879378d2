"""A real history is read from a chain, and each test corrupts one thing in it."""

from dataclasses import dataclass, replace

import pytest

from assay_core.audit.auditor import Auditor
from assay_core.chain import events
from assay_core.chain.records import UNSCORED, Share
from assay_core.chain.signing import Key, block_hash
from assay_core.privacy.accounting import FREE, Cost
from tests.chain_fixtures import bare_anvil
from tests.unit.core.chain.consortium import COST, LIMIT, Consortium, random_hash


@dataclass
class Past:
    consortium: Consortium
    events: list
    transactions: dict

    def find(self, kind, nth=0):
        return [event for event in self.events if type(event) is kind][nth]

    def swap(self, old, *new):
        at = next(at for at, event in enumerate(self.events) if event is old)
        self.events[at : at + 1] = new

    def change(self, kind, nth=0, **changes):
        old = self.find(kind, nth)
        self.swap(old, old.model_copy(update=changes))

    def change_terms(self, kind, **changes):
        """With every owner's consent, so that nothing else is wrong."""
        terms = self.find(kind, -1).terms.model_copy(update=changes)
        self.change(kind, -1, terms=terms, consents=self.consortium.signatures(terms.seats, terms))

    def change_last_block(self, **changes):
        """With a hash that fits, so that nothing else is wrong."""
        new = self.find(events.BlockCommitted, -1).model_copy(update=changes)
        terms = next(e.terms for e in self.events if getattr(e, "job", None) == new.job)
        linked = block_hash(new.parent, new.number, terms, new.block, new.leader)
        self.change(events.BlockCommitted, -1, hash=linked, **changes)

    def faults(self):
        auditor = Auditor(self.consortium.deployment, self.transactions)
        for event in self.events:
            auditor.follow(event)
        return {problem.code for problem in auditor.problems}


@pytest.fixture(scope="module")
def recorded():
    """Every kind of event, with two blocks, a cache hit, a failed job and a job that is open."""
    with bare_anvil() as url:
        group = Consortium(url, providers=4)
        first, _, third, _ = group.seats
        group.commit(source := group.open())
        hit = group.terms(source=source.job, fingerprint=source.fingerprint, cost=FREE)
        group.supernode.reuse(hit, group.signatures(hit.seats, hit))
        group.commit(group.open())
        failed = group.open()
        group.supernode.close(failed, "no_quorum", [group.settlement(failed, first)])
        owner = group.chains[first.provider]
        owner.announce("ab" * 32, "")
        owner.append(first.dataset, random_hash(), LIMIT, FREE)
        owner.charge(first.dataset, 1, COST)
        owner.relist(first.dataset, random_hash())
        block = group.block(waiting := group.open())
        group.supernode.propose(waiting, block, group.signatures(waiting.seats, block))
        group.chains[third.provider].withdraw(third.dataset)
        group.chains[group.requester].revoke_grant(random_hash())
        owner.rotate(Key.generate())
        group.admin.revoke("plant-3")
        group.admin.admit(group.seats[3].provider, "plant-3", ["provider"], "plant-3 Ltd")
        group.admin.offer_admin((successor := Key.generate()).address)
        group.client(successor).accept_admin()
        group.client(successor).revoke("plant-1")
        found, _ = group.admin.events()
        return Past(group, found, dict(group.admin.transactions(found)))


@pytest.fixture
def past(recorded):
    return replace(recorded, events=[*recorded.events], transactions={**recorded.transactions})


def test_the_real_history_is_clean(past):
    kinds = {type(event) for event in past.events} | {events.Upgraded, events.JobCarried}
    assert kinds == set(events.Event.__subclasses__())
    assert past.faults() == set()


def test_forged_consent(past):
    opening = past.find(events.JobOpened)
    forged = Key.generate().sign(past.consortium.deployment, opening.terms)
    past.change(events.JobOpened, consents=(forged, *opening.consents[1:]))
    assert past.faults() == {"bad_consent"}


def test_purpose_changed_after_consent(past):
    terms = past.find(events.JobReused).terms
    past.change(events.JobReused, terms=terms.model_copy(update={"purpose": "resale"}))
    assert past.faults() == {"bad_consent"}


def test_consent_used_twice(past):
    hit = past.find(events.JobReused)
    past.swap(hit, hit, hit)
    assert past.faults() == {"consent_used"}


def test_cache_hit_for_another_task(past):
    past.change_terms(events.JobReused, fingerprint=random_hash())
    assert past.faults() == {"bad_source"}


def test_job_of_a_stranger(past):
    past.change_terms(events.JobOpened, requester=Key.generate().address)
    assert past.faults() == {"not_admitted"}


def test_missing_vote(past):
    past.change(events.BlockCommitted, votes=past.find(events.BlockCommitted).votes[:2])
    assert past.faults() == {"no_quorum"}


def test_one_vote_counted_three_times(past):
    past.change(events.BlockCommitted, votes=past.find(events.BlockCommitted).votes[:1] * 3)
    assert past.faults() == {"no_quorum"}


def test_model_changed_after_the_vote(past):
    block = past.find(events.BlockCommitted, -1).block
    past.change_last_block(block=block.model_copy(update={"model": random_hash()}))
    assert "no_quorum" in past.faults()


@pytest.mark.parametrize(
    "share",
    [{"score": 999}, {"score": UNSCORED}, {"expelled": True}],
    ids=["lost", "unscored", "expelled"],
)
def test_wrong_leader(past, share):
    commit = past.find(events.BlockCommitted, -1)
    own, *others = commit.block.shares
    block = commit.block.model_copy(update={"shares": (Share(**dict(own) | share), *others)})
    votes = past.consortium.signatures(past.consortium.seats, block)
    past.change_last_block(block=block, votes=votes, time=block.time)
    assert past.faults() == {"not_leader"}


def test_a_back_dated_block_of_the_last_rank(past):
    commit = past.find(events.BlockCommitted, -1)
    own, *others = commit.block.shares
    shares = (own.model_copy(update={"score": 999}), *others)
    block = commit.block.model_copy(update={"shares": shares, "time": commit.time - 40})
    past.change_last_block(
        block=block, votes=past.consortium.signatures(past.consortium.seats, block)
    )
    assert past.faults() == {"not_leader"}


def test_job_that_claims_the_first_versions_rules(past):
    past.change_terms(events.JobOpened, workflow="", program=0, organisations=())
    assert past.faults() == {"outdated_program"}


def test_organisation_that_the_admin_never_set(past):
    past.change_terms(events.JobOpened, organisations=("a", "b", "c", "d"))
    assert past.faults() == {"wrong_organisation"}


def test_block_that_the_leader_never_sent(past):
    unrelated = past.find(events.DatasetCharged).transaction  # The leader did sign that one.
    past.change(events.BlockCommitted, -1, transaction=unrelated)
    assert past.faults() == {"bad_signature"}


def test_broken_link(past):
    past.change_last_block(parent=random_hash())
    assert past.faults() == {"broken_link"}


def test_erased_block(past):
    erased = past.find(events.BlockCommitted).job
    past.swap(past.find(events.JobReused))
    past.events = [event for event in past.events if getattr(event, "job", None) != erased]
    assert past.faults() == {"broken_link"}


def test_overspent_budget(past):
    past.change_terms(events.JobOpened, cost=LIMIT)
    assert past.faults() == {"budget_exceeded"}


def test_limit_that_the_owner_never_set(past):
    past.change(events.DatasetRegistered, limit=LIMIT + LIMIT)
    assert past.faults() == {"bad_signature"}


def test_forged_settlement(past):
    settlement = past.find(events.JobSettled).settlement
    past.change(events.JobSettled, settlement=settlement.model_copy(update={"spent": Cost()}))
    assert past.faults() == {"bad_settlement"}


def test_settlement_used_twice(past):
    settled = past.find(events.JobSettled)
    past.swap(settled, settled, settled)
    assert past.faults() == {"bad_settlement"}


def test_admission_attached_to_a_transaction_that_the_admin_did_sign(past):
    past.change(events.MemberAdmitted, 1, roles=("requester", "auditor"))
    assert past.faults() == {"bad_signature"}


def test_old_admission_replayed_to_undo_a_revocation(past):
    original = past.find(events.MemberAdmitted, -2).transaction
    past.change(events.MemberAdmitted, -1, transaction=original)
    assert past.faults() == {"bad_signature"}


def test_revocation_turned_on_another_member(past):
    past.change(events.MemberRevoked, -1, member=past.consortium.requester)
    assert past.faults() == {"bad_signature"}


def test_rotation_to_another_key(past):
    past.change(events.MemberRotated, successor=Key.generate().address)
    assert past.faults() == {"bad_signature"}


def test_admin_who_did_not_create_the_contract(past):
    past.change(events.AdminChanged, transaction=past.find(events.MemberAdmitted).transaction)
    assert past.faults() == {"bad_signature"}


def test_block_without_a_job(past):
    past.change(events.BlockCommitted, -1, job=random_hash())
    assert "impossible_event" in past.faults()
