"""The life of a request. It goes on from what the store, the chain and the providers hold.

So it can begin again at any point: after a passing fault, a restart, or at another supernode.
"""

from __future__ import annotations

import asyncio
import random
import re
import time
from contextlib import suppress

from assay_core.base.errors import AssayError, ProtocolError
from assay_core.chain.history import JobRecord
from assay_core.protocol.messages import passes
from assay_core.protocol.replay import Replay
from assay_supernode.jobs import closing
from assay_supernode.jobs.duplicates import ABANDONED
from assay_supernode.jobs.opening import Opening, Turns
from assay_supernode.jobs.quorum import LOST_SECONDS
from assay_supernode.jobs.recovery import recall
from assay_supernode.jobs.rounds import Rounds
from assay_supernode.requests.answers import describe_answer
from assay_supernode.requests.running import RunningRequest
from assay_supernode.services import Services

SILENT_CHAIN = "the chain (it does not answer)"
_STAND_DOWN_SECONDS = 5.0
"""How long another supernode is left to carry the job on. It doubles, so that one of two wins."""
_LAST_LOOK_SECONDS = 10.0
_OWN_FAULTS = ("chain_unreachable", "chain_error", "not_mined", "anvil_failed", "write_failed")
"""Without its chain or its disk a supernode cannot know the outcome, so it goes on waiting."""


def obstacle(supernode: str, error: AssayError) -> str:
    """What a request waits for after this error, in words that follow "Waiting for"."""
    if error.code == "other_coordinator":
        return error.message
    if error.code == "write_failed" and re.search("disk is full|No space left", error.message):
        return f"{supernode} (its disk is full)"
    if error.code == "chain_unreachable":
        return SILENT_CHAIN
    return f"{supernode} to try again ({error.message.rstrip('.')})"


class Coordinator:
    def __init__(self, services: Services) -> None:
        self._services, self._turns = services, Turns()

    async def answer(self, ticket: RunningRequest) -> None:
        """Bring a request to its end, or raise the cause."""
        try:
            async with asyncio.timeout(ticket.record.deadline - time.time()):
                return await self._persevere(ticket)
        except TimeoutError:
            waiting = ", ".join(ticket.result.waiting_for) or "its next step"
        with suppress(AssayError, TimeoutError):  # The block may have come while nobody looked.
            async with asyncio.timeout(_LAST_LOOK_SECONDS):
                return await self._deliver(ticket)
        raise ProtocolError(
            "timeout",
            f"The request's {ticket.ask.timeout} s ran out while it waited for {waiting}.",
        )

    async def _live(self, ticket: RunningRequest) -> None:
        opening = Opening(self._services, ticket, self._turns)
        while (job := await opening.job()) is None:
            plan = await opening.retrieve()
            if not await opening.wait_for_equal(plan):
                await opening.open(plan)
        if job.state == "open":
            await self._train_and_commit(ticket, job, fresh=opening.is_fresh(job))
        await self._deliver(ticket)

    async def _train_and_commit(self, ticket: RunningRequest, job: JobRecord, fresh: bool) -> None:
        services = self._services
        transcript = await asyncio.to_thread(services.store.job, job.terms.job)
        assert transcript, "a request names no job that is not stored"
        replay = await asyncio.to_thread(Replay.of, services.chain.deployment, transcript)
        rounds = Rounds(services, ticket, replay)
        try:
            if not fresh:
                await recall(services, rounds)
            await rounds.train()
            await closing.commit(services, ticket, rounds)
        except AssayError as error:
            # The chain decides. Another supernode may have ended the job meanwhile.
            if (await services.history()).jobs[job.terms.job].state != "open":
                return
            if error.code != "given_back" or rounds.replay.entries:
                raise
            await closing.close(services, job.terms, ABANDONED)
            await services.history()

    async def _deliver(self, ticket: RunningRequest) -> None:
        job = self._services.latest.jobs.get(ticket.result.job or "")
        if job and job.cause == "cancelled":
            return await ticket.save(state="cancelled", waiting_for=())
        answer = await describe_answer(self._services, ticket.result, ticket.ask.queries)
        ticket.report(
            "block", f"Block {answer['block'].number}, sent by its leader {answer['leader']}"
        )
        return await ticket.save(**answer)

    async def _persevere(self, ticket: RunningRequest) -> None:
        """Wait passing faults out, for as long as each deserves."""
        stand_down, failing_since, failed = _STAND_DOWN_SECONDS, 0.0, 0.0
        while True:
            try:
                return await self._live(ticket)
            except AssayError as error:
                now, pause = time.time(), 1.0
                failing_since, failed = failing_since if now - failed < LOST_SECONDS else now, now
                job = self._services.latest.jobs.get(ticket.result.job or "")
                if error.code == "other_coordinator":
                    pause, stand_down = stand_down * random.uniform(1, 2), 2 * stand_down
                    failed = 0.0
                elif error.code in _OWN_FAULTS or (
                    error.code == "job_closed" and job and job.cause == ABANDONED
                ):
                    failed = 0.0
                elif not passes(error) or now - failing_since > LOST_SECONDS:
                    raise
                ticket.waiting_for([obstacle(self._services.name, error)])
            await self._pause(ticket, pause)

    async def _pause(self, ticket: RunningRequest, seconds: float) -> None:
        """At least a second, and after that no longer than the job is open."""
        until = time.monotonic() + seconds
        while True:
            await asyncio.sleep(1)
            job = self._services.latest.jobs.get(ticket.result.job or "")
            if time.monotonic() >= until or not job or job.state != "open":
                return
