"""The life of a request. It goes on from what the store, the chain and the providers hold.

So it can begin again at any point: after a retryable fault, a restart, or at another supernode.
"""

from __future__ import annotations

import asyncio
import random
import re
import time
from collections.abc import Callable
from contextlib import suppress

from assay_core.base.errors import (
    AssayError,
    ChainError,
    ChainUnreachableError,
    JobEndedError,
    OtherCoordinatorError,
    ProtocolError,
    WriteError,
)
from assay_core.chain.history import JobRecord
from assay_core.protocol.messages import is_retryable
from assay_core.protocol.replay import Replay
from assay_supernode.chain_view import ChainView
from assay_supernode.jobs import closing
from assay_supernode.jobs.duplicates import ABANDONED, can_be_replaced
from assay_supernode.jobs.links import Links
from assay_supernode.jobs.opening import Opening
from assay_supernode.jobs.quorum import LOST_SECONDS
from assay_supernode.jobs.recovery import ConsentsReleasedError, recover
from assay_supernode.jobs.rounds import Rounds
from assay_supernode.requests.answers import describe_answer
from assay_supernode.requests.new_rows import NewRowsWait
from assay_supernode.requests.running import CANCELLED, RunningRequest
from assay_supernode.storage.artifacts import Artifacts
from assay_supernode.storage.store import Store

SILENT_CHAIN = "the chain (it does not answer)"
_STAND_DOWN_SECONDS = 5.0
"""How long another supernode is left to carry the job on. It doubles, so that one of two wins."""
_LAST_LOOK_SECONDS = 10.0
_OWN_FAULTS = (ChainError, WriteError)
"""Without its chain or its disk a supernode cannot know the outcome, so it goes on waiting."""


def obstacle(supernode: str, error: AssayError) -> str:
    """What a request waits for after this error, in words that follow "Waiting for"."""
    if isinstance(error, OtherCoordinatorError):
        return error.message
    if isinstance(error, WriteError) and re.search("disk is full|No space left", error.message):
        return f"{supernode} (its disk is full)"
    if isinstance(error, ChainUnreachableError):
        return SILENT_CHAIN
    return f"{supernode} to try again ({error.message.rstrip('.')})"


class Coordinator:
    """Brings requests to their end, and waits out the faults that may pass."""

    def __init__(
        self,
        view: ChainView,
        store: Store,
        links: Links,
        artifacts: Artifacts,
        opening: Callable[[RunningRequest], Opening],
    ) -> None:
        self._view, self._store, self._links = view, store, links
        self._artifacts, self._opening = artifacts, opening

    async def answer(self, request: RunningRequest) -> None:
        """Bring a request to its end, or raise the cause."""
        try:
            async with asyncio.timeout(request.record.deadline - time.time()):
                return await self._run_with_retries(request)
        except TimeoutError:
            waiting = ", ".join(request.result.waiting_for) or "its next step"
        with suppress(AssayError, TimeoutError):  # The block may have come while nobody looked.
            async with asyncio.timeout(_LAST_LOOK_SECONDS):
                return await self._deliver(request)
        raise ProtocolError(
            "timeout",
            f"The request's {request.ask.timeout} s ran out while it waited for {waiting}.",
        )

    async def _run(self, request: RunningRequest) -> None:
        opening = self._opening(request)
        new_rows = NewRowsWait(self._view, self._store, self._links, request)
        while (job := await opening.job()) is None:
            plan = await opening.retrieve()
            if await new_rows.is_over(plan) and not await opening.wait_for_equal(plan):
                await opening.open(plan)
        if job.state == "open":
            await self._train_and_commit(request, job)
        await self._deliver(request)

    async def _train_and_commit(self, request: RunningRequest, job: JobRecord) -> None:
        transcript = await asyncio.to_thread(self._store.job, job.terms.job)
        assert transcript, "a request names no job that is not stored"
        replay = await asyncio.to_thread(Replay.of, self._view.chain.deployment, transcript)
        rounds = Rounds(self._view, self._links, self._store, request, replay)
        try:
            await recover(self._store, self._artifacts, rounds)
            await rounds.train()
            await closing.commit(self._view, self._links, request, rounds)
        except AssayError as error:
            # The chain decides. Another supernode may have ended the job meanwhile.
            if (await self._view.read()).jobs[job.terms.job].state != "open":
                return
            if not isinstance(error, ConsentsReleasedError):
                raise
            await closing.close(self._view, self._links, job.terms, ABANDONED)
            await self._view.read()

    async def _deliver(self, request: RunningRequest) -> None:
        job = self._view.latest.jobs.get(request.result.job or "")
        if job and job.cause == CANCELLED:
            return await request.save(state="cancelled", waiting_for=())
        answer = await describe_answer(self._view, self._artifacts, request.result, request.ask)
        request.report(
            "block", f"Block {answer['block'].number}, sent by its leader {answer['leader']}"
        )
        return await request.save(**answer)

    async def _run_with_retries(self, request: RunningRequest) -> None:
        """Retry after a fault, for as long as its kind allows."""
        stand_down, failing_since, failed = _STAND_DOWN_SECONDS, 0.0, 0.0
        while True:
            try:
                return await self._run(request)
            except AssayError as error:
                now, pause = time.time(), 1.0
                failing_since, failed = failing_since if now - failed < LOST_SECONDS else now, now
                job = self._view.latest.jobs.get(request.result.job or "")
                if isinstance(error, OtherCoordinatorError):
                    pause, stand_down = stand_down * random.uniform(1, 2), 2 * stand_down
                    failed = 0.0
                elif isinstance(error, _OWN_FAULTS) or (
                    isinstance(error, JobEndedError) and job and can_be_replaced(job)
                ):
                    failed = 0.0
                elif not is_retryable(error) or now - failing_since > LOST_SECONDS:
                    raise
                request.waiting_for([obstacle(self._view.name, error)])
            await self._pause(request, pause)

    async def _pause(self, request: RunningRequest, seconds: float) -> None:
        """At least a second, and after that no longer than the job is open."""
        until = time.monotonic() + seconds
        while True:
            await asyncio.sleep(1)
            job = self._view.latest.jobs.get(request.result.job or "")
            if time.monotonic() >= until or not job or job.state != "open":
                return
