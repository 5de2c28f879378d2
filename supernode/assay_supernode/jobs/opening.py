"""From a request to a job on the chain: retrieval, the cache, consents and the opening."""

from __future__ import annotations

import asyncio
import random
import time
from collections import Counter
from contextlib import suppress
from weakref import WeakValueDictionary

from assay_core.base.errors import AssayError, RefusedError
from assay_core.base.frozen import NO_HASH
from assay_core.chain.history import History, JobRecord
from assay_core.chain.signing import signer
from assay_core.protocol.job import Job, fingerprint
from assay_core.protocol.messages import Consent, Proposal, Refusal, awaiting_approval
from assay_supernode.jobs import closing
from assay_supernode.jobs.duplicates import DuplicateJobs
from assay_supernode.jobs.quorum import LOST_SECONDS
from assay_supernode.requests import absence
from assay_supernode.requests.answers import model_of
from assay_supernode.requests.plan import Plan, to_approve
from assay_supernode.requests.planning import ANSWER_SECONDS, make_plan
from assay_supernode.requests.running import RunningRequest
from assay_supernode.services import Services

_RACES = 10
"""How often a request gives way to others that want the same budget or the same job."""
_PROMPT_SECONDS = 2.0
"""If an opening takes longer, another supernode may have taken over and given its consents back."""

Turns = WeakValueDictionary[str, asyncio.Lock]
"""By fingerprint: at one supernode, equal requests try to open one after the other."""


class Opening:
    def __init__(self, services: Services, ticket: RunningRequest, turns: Turns) -> None:
        self._services, self._ticket, self._turns = services, ticket, turns
        self._opened: str | None = None
        self._proposed = 0.0
        self._twins, self._races = DuplicateJobs(services, ticket), 0
        self._strikes: Counter[str] = Counter()
        self._barred: dict[str, Refusal] = {}
        """Data sets whose owners keep making an offer and then give no consent."""
        self._given_back: str | None = None

    async def job(self) -> JobRecord | None:
        """The request's job on the chain. Consents that opened none are given back."""
        services, named = self._services, self._ticket.result.job
        doubtful = named not in (None, self._given_back, self._opened)
        job = await self._twins.first(await services.history() if doubtful else services.latest)
        if doubtful and named and named not in services.latest.jobs:
            stored = await asyncio.to_thread(services.store.job, named)
            if stored:
                await self._give_back(stored.job)
        if job and job.terms.job != named:
            await self._ticket.save(state="running", job=job.terms.job, waiting_for=())
        return job

    def is_fresh(self, job: JobRecord) -> bool:
        """Whether it was opened here just now, so that no provider need be asked what it holds."""
        prompt = time.monotonic() - self._proposed < _PROMPT_SECONDS
        return prompt and job.terms.job == self._opened

    async def retrieve(self) -> Plan:
        """Who would join, once absent providers, racing jobs and owners have had their time."""
        services, ticket, began = self._services, self._ticket, time.monotonic()
        while True:
            plan = await make_plan(services, ticket.ask, ticket.record.grant, self._barred)
            expected = absence.expected(services, plan, time.monotonic() - began)
            racing = any(offer.shortfall and offer.shortfall.passing for _, offer in plan.willing)
            if expected and (self._has_time or plan.all_absent):
                ticket.waiting_for(expected)
                await services.links.await_any_link(1.0)
            elif racing and not plan.source and self._races < 2 * _RACES and self._has_time:
                ticket.waiting_for(["another request, which may not need its budget"])
                await self._give_way()
            elif plan.undecided and not plan.refusal:
                await self._await_approval(plan)
            else:
                break
        if plan.seated and not plan.refusal:
            names = ", ".join(entry.listing.manifest.name for entry, _ in plan.seated)
            ticket.report("retrieval", f"Found {names}")
        return plan

    async def _await_approval(self, plan: Plan) -> None:
        """List the request with its undecided owners, or go on without them once time is short."""
        owners = {e.listing.dataset: plan.history.members[e.provider] for e in plan.undecided}
        calls = (
            self._services.links.ask(
                owner.address, plan.enquiry(dataset, self._ticket.result.id), ANSWER_SECONDS
            )
            for dataset, owner in owners.items()
        )
        await asyncio.gather(*calls)
        if self._has_time:
            self._ticket.waiting_for(to_approve(plan.undecided))
            await asyncio.sleep(1)
        else:
            self._barred |= dict.fromkeys(owners, Refusal.of(awaiting_approval()))

    async def wait_for_equal(self, plan: Plan) -> bool:
        """Equal requests share one job: the later ones wait, and then find it in the cache."""
        if plan.source:
            return False
        history = self._services.latest
        if len(plan.joining) < len(plan.willing):  # An equal job may hold the missing budget.
            history = await self._services.history()
        waited = _cached_since(plan, history)
        while self._equal_job(plan, history):
            if await self._twins.first(history):
                return True
            self._ticket.waiting_for(["an equal request"])
            await asyncio.sleep(0.1)
            waited, history = True, await self._services.history()
        return waited

    async def open(self, plan: Plan) -> None:
        """Gather every owner's consent, and reserve every budget in one transaction.

        Where another request comes between, nothing is opened, and the caller plans anew.
        """
        if await self._twins.first(self._services.latest):
            return
        if refusal := plan.refusal:
            await self._ticket.save(passed_over=plan.passed_over, unused=plan.unused)
            raise refusal
        if source := plan.source:
            await model_of(self._services, source)  # No share record for a model that is lost.
            lost = await self._open(plan)
        else:
            async with self._turns.setdefault(plan.fingerprint, asyncio.Lock()):
                lost = not self._overtaken(plan, self._services.latest) and await self._open(plan)
        if lost:
            await self._give_way()

    async def _open(self, plan: Plan) -> bool:
        """Returns whether it lost a race."""
        services, ticket = self._services, self._ticket
        job = ticket.record.marked(plan.job(ticket.record.deadline))
        await asyncio.to_thread(services.store.add_job, job, plan.validation)
        await ticket.save(
            state="running",
            job=job.id,
            passed_over=plan.passed_over,
            unused=plan.unused,
            waiting_for=(),
        )
        if ticket.result.ended:
            raise asyncio.CancelledError
        self._proposed = time.monotonic()
        signatures, _ = await asyncio.gather(self._consents(job), ticket.share())
        new = job.source == NO_HASH
        try:
            if signatures and not (new and self._overtaken(plan, await services.history())):
                write = services.chain.open if new else services.chain.reuse
                await asyncio.to_thread(write, job.terms, signatures)
                self._opened = job.id
        except RefusedError:
            if self._races >= _RACES:
                raise
        if self._opened != job.id:
            await self._give_back(job)
            return True
        await services.history()
        if new:
            ticket.report("opening", f"Reserved ε = {job.task.epsilon:g} on each data set")
        else:
            ticket.report("cache", "The cache holds this model, and its owners consent")
        return False

    async def _consents(self, job: Job) -> list[str] | None:
        """None if an owner refuses, or if an equal job is about to open."""
        seats = job.terms.seats
        answers = await asyncio.gather(*(self._consent(job, seat.provider) for seat in seats))
        for seat, answer in zip(seats, answers, strict=True):
            if isinstance(answer, Refusal):
                # Most refusals come from a race, so the owner is asked anew. Silence costs time.
                self._strikes[seat.dataset] += _RACES if answer.code == "no_answer" else 1
                if self._strikes[seat.dataset] >= _RACES:
                    self._barred[seat.dataset] = answer
        consents = [answer for answer in answers if isinstance(answer, Consent)]
        if len(consents) < len(seats) or (
            self._races < _RACES and any(consent.rival for consent in consents)
        ):
            return None
        return [consent.signature for consent in consents]

    async def _consent(self, job: Job, provider: str) -> Consent | Refusal:
        answer = await self._services.links.ask(provider, Proposal(job=job), ANSWER_SECONDS)
        if isinstance(answer, Refusal):
            return answer
        with suppress(AssayError):
            deployment = self._services.chain.deployment
            if isinstance(answer, Consent) and (
                signer(deployment, job.terms, answer.signature) == provider
            ):
                return answer
        return Refusal(code="bad_signature", message="Its answer is no consent to this job.")

    async def _give_back(self, job: Job) -> None:
        await closing.settlements(self._services, job.id, job.terms.seats)
        self._given_back = job.id

    async def _give_way(self) -> None:
        self._races += 1
        await asyncio.sleep(random.uniform(0, min(0.05 * 2**self._races, 3)))

    def _overtaken(self, plan: Plan, history: History) -> bool:
        return _cached_since(plan, history) or self._equal_job(plan, history) is not None

    def _equal_job(self, plan: Plan, history: History) -> JobRecord | None:
        """One that is worth waiting for."""
        fingerprints = _fingerprints(plan)
        equal = (
            job
            for job in history.jobs.values()
            if job.state == "open"
            and job.terms.fingerprint in fingerprints
            and job.terms.deadline > time.time()
            and self._opener_away_for(job) < LOST_SECONDS
        )
        return next(equal, None) if self._has_time else None

    def _opener_away_for(self, job: JobRecord) -> float:
        opener = self._services.latest.name_at(job.supernode)
        return 0.0 if opener == self._services.name else self._services.peers.away_for(opener)

    @property
    def _has_time(self) -> bool:
        """Others are waited for until half of the request's time is gone."""
        record = self._ticket.record
        return time.time() < (record.received + record.deadline) / 2


def _fingerprints(plan: Plan) -> set[str]:
    """Where budgets are short, the job that holds them may be of either mode."""
    if len(plan.joining) == len(plan.willing):
        return {plan.fingerprint}
    return {fingerprint(plan.task, sealed, plan.salts) for sealed in (False, True)}


def _cached_since(plan: Plan, history: History) -> bool:
    return any(history.cached.get(f) != plan.history.cached.get(f) for f in _fingerprints(plan))
