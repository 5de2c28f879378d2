"""Checking the chain's history against the contract's rules, event by event. No I/O.

A chain's operator can write any state or event, so nothing here takes its word. With no problems:

- the admin's own key admitted every member, and both keys signed each change of key or admin;
- every owner signed the terms of each job and cache hit that used its data set;
- no batch ever passed its limit, and only an owner's signature freed a reservation;
- every block has a quorum's signatures, was sent by its leader's own key, and follows its parent.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from assay_core.audit.calls import Calls, Transactions
from assay_core.base.errors import UnauthorisedError
from assay_core.base.frozen import NO_HASH
from assay_core.chain import events
from assay_core.chain.history import History
from assay_core.chain.records import (
    CLOCK_SKEW,
    LEAD_DELAY,
    Deployment,
    Role,
    Rotation,
    Terms,
    committee,
    quorum,
    ranking,
)
from assay_core.chain.signing import Message, block_hash, digest, recover
from assay_core.privacy.accounting import FREE
from assay_core.protocol.requests import Problem

Faults = Iterator[tuple[str, str]]


class Auditor:
    def __init__(
        self, deployment: Deployment, transactions: Transactions, whole: bool = True
    ) -> None:
        """Unless the history is `whole`, a block's number and parent are taken as it gives them."""
        self.history = History()
        self.problems: list[Problem] = []
        self._deployment, self._whole = deployment, whole
        self._calls = Calls(deployment, transactions)

    def follow(self, event: events.Event, check: bool = True) -> None:
        try:
            for code, detail in self._faults(event) if check else ():
                self._note(event, code, detail)
            self.history.apply(event)
        except (LookupError, ValueError, OverflowError):
            self._note(event, "impossible_event", "It names what the history does not hold.")

    def _faults(self, event: events.Event) -> Faults:
        match event:
            case events.AdminChanged():
                yield from self._handover(event)
            case events.MemberAdmitted():
                yield from self._sent_by(event, self.history.admin, "the admin")
            case events.MemberRevoked():
                yield from self._sent_by(event, self.history.admin, "the admin")
                if self.history.name_at(event.member) != event.name:
                    yield "bad_signature", f"The admin revoked {event.name}, not {event.member}."
            case events.MemberAnnounced():
                yield from self._sent_by(event, event.member, "the member")
            case events.GrantRevoked():
                yield from self._sent_by(event, event.requester, "the requester")
            case events.MemberRotated():
                yield from self._sent_by(event, event.member, "the member")
                if not self._acts(event.member) or self.history.member_at(event.successor):
                    yield "not_admitted", "The old key was no member's, or the new one was taken."
                proof = Rotation(
                    member=event.member, successor=event.successor, expiry=event.expiry
                )
                if _signers(self._deployment, proof, [event.proof]) != [event.successor]:
                    yield "bad_signature", "The new key did not sign its rotation."
            case events.DatasetRegistered():
                yield from self._sent_by(event, event.provider, "the owner")
                if event.dataset in self.history.datasets or not self._acts(
                    event.provider, "provider"
                ):
                    yield "not_admitted", "The id was taken, or the owner was no provider."
                yield from self._spending(event)
            case events.DatasetAppended() | events.DatasetCharged() | events.DatasetWithdrawn():
                owner = self.history.members[self.history.datasets[event.dataset].provider]
                yield from self._sent_by(event, owner.address, "the owner")
                yield from self._spending(event)
            case events.JobOpened() | events.JobReused():
                yield from self._opening(event)
            case events.BlockCommitted():
                yield from self._block(event)
            case events.JobClosed() if self.history.jobs[event.job].state != "open":
                yield "job_not_open", f"Job {event.job} was closed, but was not open."
            case events.JobSettled():
                yield from self._settlement(event)

    def _handover(self, event: events.AdminChanged) -> Faults:
        if (admin := self.history.admin) is None:
            if not self._calls.created_by(event):
                yield "bad_signature", f"{event.admin} did not create this contract."
            return
        if not self._calls.offered(admin, event.admin):
            yield "bad_signature", f"The admin, {admin}, never offered its role to {event.admin}."
        yield from self._sent_by(event, event.admin, "the new admin")

    def _spending(self, event: events.Event) -> Faults:
        if isinstance(event, events.DatasetCharged):
            batch = self.history.datasets[event.dataset].budgets[event.batch]
            if not (batch.spent + event.cost).within(batch.limit):
                yield "budget_exceeded", "A charge took a batch past its limit."
        elif isinstance(event, events.DatasetRegistered | events.DatasetAppended) and (
            not event.spent.within(event.limit)
        ):
            yield "budget_exceeded", "A batch began past its limit."

    def _opening(self, event: events.JobOpened | events.JobReused) -> Faults:
        terms, history = event.terms, self.history
        if event.job != terms.job or terms.job in history.jobs or event.time > terms.expiry:
            yield "consent_used", f"The consents to job {terms.job} were used or had expired."
        if not (
            self._acts(event.supernode, "supernode") and self._acts(terms.requester, "requester")
        ):
            yield "not_admitted", "The supernode or the requester was not admitted."
        providers = [seat.provider for seat in terms.seats]
        if _signers(self._deployment, terms, event.consents) != providers or len(
            set(providers)
        ) != len(providers):
            yield "bad_consent", f"Not every owner signed the terms of job {terms.job}, once."
        for seat in terms.seats:
            dataset = history.datasets[seat.dataset]
            owns = history.name_at(seat.provider) == dataset.provider and not dataset.withdrawn
            if not (owns and self._acts(seat.provider, "provider")):
                yield "not_admitted", f"{seat.provider} did not offer {dataset.name}."
            batches = dataset.budgets[seat.first_batch : seat.version]
            if not seat.first_batch < seat.version <= dataset.version:
                yield "unknown_batch", f"Job {terms.job} names batches that {dataset.name} lacks."
            if not all((batch.spent + terms.cost).within(batch.limit) for batch in batches):
                yield "budget_exceeded", f"Job {terms.job} took {dataset.name} past its limit."
        if isinstance(event, events.JobReused):
            source = history.jobs[terms.source]
            if (
                source.block is None
                or _inputs(source.terms) != _inputs(terms)
                or terms.cost != FREE
            ):
                yield "bad_source", f"The cache hit {terms.job} does not match its block."
        elif terms.source != NO_HASH:
            yield "bad_source", f"Job {terms.job} trains, and yet names a source."

    def _block(self, event: events.BlockCommitted) -> Faults:
        job, block, history = self.history.jobs[event.job], event.block, self.history
        if job.state != "open" or block.job != event.job or event.time > block.expiry:
            yield "job_not_open", f"Block {event.number} is not for an open job."
        if not job.opened - CLOCK_SKEW <= block.time <= job.terms.deadline:
            yield "bad_block_time", f"Block {event.number} was not signed while its job was open."
        number, parent = event.number, event.parent
        if self._whole:
            number = len(history.blocks) + 1
            parent = history.blocks[-1].hash if history.blocks else NO_HASH
        linked = block_hash(parent, number, job.terms, block, event.leader)
        if (event.number, event.parent, event.hash) != (number, parent, linked):
            yield "broken_link", f"Block {event.number} does not follow {parent}."
        if cause := missing_votes(self._deployment, job.terms, event, self._voter, history.name_at):
            yield "no_quorum", cause
        order = [history.name_at(address) for address in ranking(job.terms, block)]
        leader = self._voter(event.leader) or event.leader
        if leader not in order or (
            (rank := order.index(leader)) and event.time < block.time + rank * LEAD_DELAY
        ):
            yield "not_leader", f"{leader} sent block {event.number} out of turn."
        yield from self._sent_by(event, event.leader, "the leader")

    def _settlement(self, event: events.JobSettled) -> Faults:
        job, settlement = self.history.jobs[event.job], event.settlement
        dataset = self.history.datasets[settlement.dataset]
        (signed,) = _signers(self._deployment, settlement, [event.signature])
        if (
            self._voter(signed) != dataset.provider
            or settlement.job != event.job
            or job.state == "open"
            or settlement.dataset in job.settled
            or not settlement.spent.within(job.terms.cost)
        ):
            yield "bad_settlement", f"The owner of {dataset.name} did not free this reservation."

    def _sent_by(self, event: events.Event, address: str | None, who: str) -> Faults:
        if not self._calls.signed_by(event, address):
            yield "bad_signature", f"No transaction that {who}, {address}, signed asks for this."

    def _acts(self, address: str, *roles: Role) -> bool:
        member = self.history.member_at(address)
        if not (member and member.active and member.address == address):
            return False
        return all(role in member.roles for role in roles)

    def _voter(self, address: str) -> str:
        """The provider that holds this address now. An old or revoked key stands for nobody."""
        return self.history.name_at(address) if self._acts(address, "provider") else ""

    def _note(self, event: events.Event, code: str, detail: str) -> None:
        where = f"{type(event).__name__} in {event.transaction}"
        self.problems.append(Problem(code=code, detail=f"{detail} ({where})"))


def missing_votes(
    deployment: Deployment,
    terms: Terms,
    event: events.BlockCommitted,
    voter: Callable[[str], str] = str,
    holder: Callable[[str], str] = str,
) -> str | None:
    """Why the block lacks a quorum, if it does.

    `voter` and `holder` name the member behind a signature and behind a seat, as keys can change.
    """
    members = {holder(seat.provider) for seat in committee(terms)}
    signed = {voter(address) for address in _signers(deployment, event.block, event.votes)}
    if (count := len(signed & members)) < (needed := quorum(len(committee(terms)))):
        return f"Block {event.number} has {count} of the {needed} signatures that it needs."
    return None


def _signers(deployment: Deployment, message: Message, signatures: Sequence[str]) -> list[str]:
    hashed, found = digest(deployment, message), []
    for signature in signatures:
        try:
            found.append(recover(hashed, bytes.fromhex(signature)))
        except UnauthorisedError:
            found.append("")
    return found


def _inputs(terms: Terms) -> tuple[str, set[tuple[str, int, int]]]:
    return terms.fingerprint, {(s.dataset, s.first_batch, s.version) for s in terms.seats}
