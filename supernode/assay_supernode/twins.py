"""One request has one job, even where two supernodes that cannot reach each other both run it.

The chain decides: of the jobs that were made for a request, the first that it holds is the one.
"""

from __future__ import annotations

import asyncio
import time

from assay_core.chain.history import History, JobRecord
from assay_core.frozen import sha256
from assay_core.protocol.transcript import Transcript
from assay_supernode.answers import transcripts_elsewhere
from assay_supernode.gathering import LOST_SECONDS
from assay_supernode.services import Services
from assay_supernode.ticket import Ticket

ABANDONED = "abandoned"
"""The cause with which a job is closed that its request no longer wants."""


class Twins:
    def __init__(self, services: Services, ticket: Ticket) -> None:
        self._services, self._ticket = services, ticket
        self._unrelated: set[str] = set()

    async def first(self, history: History) -> JobRecord | None:
        """The request's first job on the chain, whichever supernode opened it."""
        record = self._ticket.record
        marks = record.deadline, record.grant.requester, record.question.purpose
        for job in history.jobs.values():
            terms = job.terms
            if (terms.deadline, terms.requester, terms.purpose) != marks or job.cause == ABANDONED:
                continue
            if terms.job == record.result.job or await self._made_elsewhere(job):
                return job
        return None

    async def _made_elsewhere(self, job: JobRecord) -> bool:
        services, record = self._services, self._ticket.record
        opener = services.latest.name_at(job.supernode)
        if opener == services.name or job.terms.job in self._unrelated:
            return False
        # The chain does not say which request a job is for. Whoever holds the job can.
        while (found := await self._find(job)) is None:
            away = services.peers.away_for(opener)
            if not 0 < away < LOST_SECONDS or time.time() > (record.received + record.deadline) / 2:
                break
            self._ticket.waiting_for([f"{opener} (offline, and may have opened this job)"])
            await asyncio.sleep(0.5)
        if found is None or not record.made(found.job):
            self._unrelated.add(job.terms.job)
            return False
        await asyncio.to_thread(services.store.add_job, found.job, found.validation)
        return True

    async def _find(self, job: JobRecord) -> Transcript | None:
        if stored := await asyncio.to_thread(self._services.store.job, job.terms.job):
            return stored
        async for found in transcripts_elsewhere(self._services, job.terms):
            if found.job.id == job.terms.job and found.job.task.validation == (
                sha256(found.validation) if found.validation else None
            ):
                return found
        return None
