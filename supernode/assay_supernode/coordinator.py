"""The life of a request. After a restart it goes on from what the store and the chain hold."""

from __future__ import annotations

import asyncio
import math
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from assay_core.chain.signing import signer
from assay_core.errors import AssayError, ProtocolError, RefusedError, UnavailableError
from assay_core.frozen import NO_HASH
from assay_core.protocol.job import Job
from assay_core.protocol.messages import Consent, Proposal, Refusal
from assay_core.protocol.replay import Replay
from assay_supernode import closing
from assay_supernode.answers import describe_answer, transcript_of
from assay_supernode.planning import ANSWER_SECONDS, Plan, make_plan
from assay_supernode.rounds import LOST_SECONDS, Rounds
from assay_supernode.services import Services
from assay_supernode.ticket import Ticket

_OPENINGS = 20
"""How often a request tries to open a job, when others take the budget in between."""


class Coordinator:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def answer(self, ticket: Ticket) -> None:
        """Bring a request to `done`, or raise the cause. A passing fault is waited out."""
        failed = since = -math.inf
        while True:
            try:
                return await self._attempt(ticket)
            except UnavailableError as error:
                now = time.monotonic()
                failed, since = now, since if now - failed < LOST_SECONDS else now
                if now - since > LOST_SECONDS:
                    raise
                ticket.waiting_for([error.message])
                await asyncio.sleep(1)

    async def _attempt(self, ticket: Ticket) -> None:
        if not await self._on_chain(ticket):
            plan = await self._retrieve(ticket)
            async with self._turn(ticket, plan) as waited:
                await self._open(ticket, await self._retrieve(ticket) if waited else plan)
                await self._train_and_commit(ticket)
        else:
            await self._train_and_commit(ticket)
        await ticket.save(**await describe_answer(self._services, ticket))

    async def _on_chain(self, ticket: Ticket) -> bool:
        job, chain = ticket.result.job, self._services.chain
        return job is not None and await asyncio.to_thread(chain.job_state, job) != "unknown"

    async def _retrieve(self, ticket: Ticket) -> Plan:
        """Owners who approve by hand are waited for, until half of the request's time is gone."""
        record = ticket.record
        while True:
            plan = await make_plan(self._services, ticket.ask, record.grant)
            undecided = [e.provider for e, why in plan.refused if why.code == "awaiting_approval"]
            if not undecided or time.time() > (record.received + record.deadline) / 2:
                break
            ticket.waiting_for(f"{name} (to approve)" for name in undecided)
            await asyncio.sleep(1)
        for entry, why in plan.refused:
            if why.passing and not plan.seated and why.code != "awaiting_approval":
                raise UnavailableError(why.code, f"{entry.provider}: {why.message}")
        if plan.seated:
            names = ", ".join(entry.listing.manifest.name for entry, _ in plan.seated)
            ticket.report("retrieval", f"Found {names}")
        return plan

    @asynccontextmanager
    async def _turn(self, ticket: Ticket, plan: Plan) -> AsyncIterator[bool]:
        """Equal requests share one job: the later ones wait, and then find it in the cache."""
        if plan.source:
            yield False
            return
        fingerprint = plan.fingerprint
        turn = self._turns.setdefault(fingerprint, asyncio.Lock())
        if waited := turn.locked():
            ticket.waiting_for(["an equal request"])
        async with turn:
            history = await self._services.history()
            while any(
                job.state == "open"
                and job.terms.fingerprint == fingerprint
                and job.terms.deadline > time.time()
                for job in history.jobs.values()
            ):
                ticket.waiting_for(["an equal request"])
                await asyncio.sleep(0.25)
                history = await self._services.history()
            if history.cached.get(fingerprint) == plan.history.cached.get(fingerprint):
                yield waited
                return
        yield True

    async def _open(self, ticket: Ticket, plan: Plan) -> None:
        """Gather every owner's consent, and reserve every budget in one transaction."""
        services, attempts = self._services, 0
        while True:
            job = plan.job(ticket.record.deadline)
            await asyncio.to_thread(services.store.add_job, job, plan.validation)
            await ticket.save(
                state="running", job=job.id, passed_over=plan.passed_over, unused=plan.unused
            )
            consents = await self._consents(job)
            refusals = {d: why for d, why in consents.items() if isinstance(why, Refusal)}
            attempts += 1
            try:
                if not refusals:
                    write = services.chain.open if job.source == NO_HASH else services.chain.reuse
                    await asyncio.to_thread(write, job.terms, [str(c) for c in consents.values()])
                    break
            except RefusedError:
                if attempts >= _OPENINGS:
                    raise
            await closing.settlements(services, job.id, job.terms.seats)
            await asyncio.sleep(random.uniform(0, 0.05 * attempts))
            # Most refusals come from a race, so the owners are asked anew; in the end, left out.
            if attempts < _OPENINGS // 2 or not refusals:
                plan = await self._retrieve(ticket)
            else:
                plan.refuse(refusals)
        if job.source == NO_HASH:
            ticket.report("opening", f"Reserved ε = {job.task.epsilon:g} on each data set")
        else:
            ticket.report("cache", "The cache holds this model, and its owners consent")

    async def _consents(self, job: Job) -> dict[str, str | Refusal]:
        async def consent(provider: str) -> str | Refusal:
            answer = await self._services.links.ask(provider, Proposal(job=job), ANSWER_SECONDS)
            if isinstance(answer, Consent):
                with suppress(AssayError):
                    if (
                        signer(self._services.chain.deployment, job.terms, answer.signature)
                        == provider
                    ):
                        return answer.signature
            if isinstance(answer, Refusal):
                return answer
            return Refusal(code="bad_signature", message="Its answer is no consent to this job.")

        seats = job.terms.seats
        answers = await asyncio.gather(*(consent(seat.provider) for seat in seats))
        return {seat.dataset: answer for seat, answer in zip(seats, answers, strict=True)}

    async def _train_and_commit(self, ticket: Ticket) -> None:
        services, job = self._services, ticket.result.job or NO_HASH
        record = (await services.history()).jobs[job]
        if record.state == "closed":
            raise ProtocolError("job_closed", f"The job was closed on the chain: {record.cause}.")
        if record.state == "open":
            transcript = await transcript_of(services, job)
            replay = await asyncio.to_thread(Replay.of, services.chain.deployment, transcript)
            rounds = Rounds(services, ticket, replay)
            await rounds.train()
            await closing.commit(services, ticket, rounds)
