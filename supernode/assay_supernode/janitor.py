"""Work that belongs to no request: jobs that nobody runs, and reservations never freed."""

from __future__ import annotations

import asyncio
import logging
import time

from assay_core.chain.history import History, JobRecord
from assay_core.errors import AssayError
from assay_supernode import closing
from assay_supernode.desk import Desk
from assay_supernode.services import Services

log = logging.getLogger(__name__)

_PAUSE = 2.0


class Janitor:
    def __init__(self, services: Services, desk: Desk) -> None:
        self._services, self._desk = services, desk
        self._asked: dict[tuple[str, str], float] = {}
        """When to ask next for a settlement that a provider has not given."""

    async def run(self) -> None:
        last = ""
        while True:
            await asyncio.sleep(_PAUSE)
            try:
                await self._sweep()
                last = ""
            except AssayError as error:
                if str(error) != last:
                    log.warning("%s: %s", error.code, error)
                last = str(error)

    async def _sweep(self) -> None:
        running = self._desk.jobs
        history = await self._services.history()
        running |= self._desk.jobs
        await asyncio.to_thread(self._services.restock, history)
        for job in history.jobs.values():
            if job.terms.job in running or job.state == "reused":
                continue
            if job.state != "open":
                if len(job.settled) < len(job.terms.seats):
                    await self._settle(history, job)
            elif job.terms.deadline < time.time():
                await closing.close(self._services, job.terms, "timeout")
            elif job.supernode == self._services.key.address:
                await closing.close(self._services, job.terms, "abandoned")

    async def _settle(self, history: History, job: JobRecord) -> None:
        for seat in job.terms.seats:
            key, owner = (
                (job.terms.job, seat.dataset),
                history.members[history.name_at(seat.provider)],
            )
            if (
                seat.dataset not in job.settled
                and self._services.links.online(owner.address)
                and self._asked.get(key, 0) < time.monotonic()
            ):
                self._asked[key] = time.monotonic() + 600
                current = seat.model_copy(update={"provider": owner.address})
                for signed in await closing.settlements(self._services, job.terms.job, [current]):
                    await asyncio.to_thread(self._services.chain.settle, job.terms, signed)
                    del self._asked[key]
