"""Taking requests in, and seeing each one to its end: done, failed with a cause, or cancelled."""

from __future__ import annotations

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from assay_core.errors import AssayError, NotFoundError, RateError
from assay_core.protocol.grants import Grant
from assay_core.protocol.requests import Ask, Problem, Result
from assay_supernode import closing
from assay_supernode.coordinator import Coordinator
from assay_supernode.services import Services
from assay_supernode.store import Record
from assay_supernode.ticket import Ticket

log = logging.getLogger(__name__)

MAX_OPEN_REQUESTS = 200
"""For one requester, at one supernode."""
_CLOSE_SECONDS = 10.0


class Desk:
    def __init__(self, services: Services) -> None:
        self._services, self._coordinator = services, Coordinator(services)
        self._open: dict[str, tuple[Ticket, asyncio.Task[None]]] = {}

    @property
    def jobs(self) -> set[str | None]:
        """The jobs that a request here is working on."""
        return {ticket.result.job for ticket, _ in self._open.values()}

    def resume(self) -> None:
        for record, ask in self._services.store.unended():
            self._start(record, ask)

    async def submit(self, requester: str, grant: Grant, ask: Ask) -> Result:
        if (
            sum(t.record.requester == requester for t, _ in self._open.values())
            >= MAX_OPEN_REQUESTS
        ):
            raise RateError(
                "too_many_requests", f"{requester} already has {MAX_OPEN_REQUESTS} open requests."
            )
        now = time.time()
        record = Record(
            requester=requester,
            grant=grant,
            received=now,
            deadline=int(now) + ask.timeout,
            result=Result(
                id=secrets.token_hex(16), state="queued", epsilon=ask.epsilon, target=ask.target
            ),
        )
        await asyncio.to_thread(self._services.store.add_request, record, ask)
        self._start(record, ask)
        return record.result

    async def result(self, requester: str, request: str) -> Result:
        """Another requester's request looks like one that does not exist."""
        if request in self._open:
            record: Record | None = self._open[request][0].record
        else:
            record = await asyncio.to_thread(self._services.store.request, request)
        if record is None or record.requester != requester:
            raise NotFoundError("unknown_request", f"{requester} has no request {request!r}.")
        return record.result

    async def watch(self, requester: str, request: str) -> AsyncIterator[Result]:
        """The result now, and after each change until it has ended."""
        while True:
            changed = self._open[request][0].changed if request in self._open else None
            yield (result := await self.result(requester, request))
            if result.ended:
                return
            await (changed.wait() if changed else asyncio.sleep(0.25))

    async def wait(self, requester: str, request: str, seconds: float) -> Result:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                async for _ in self.watch(requester, request):
                    pass
        return await self.result(requester, request)

    async def cancel(self, requester: str, request: str) -> Result:
        await self.result(requester, request)
        if request in self._open:
            ticket, task = self._open[request]
            task.cancel()
            await asyncio.wait([task])
            if not ticket.result.ended:
                await ticket.save(state="cancelled", waiting_for=())
                await self._close_job(ticket, "cancelled")
        return await self.result(requester, request)

    def _start(self, record: Record, ask: Ask) -> None:
        ticket = Ticket(self._services.store, record, ask)
        task = asyncio.create_task(self._see_through(ticket))
        self._open[record.result.id] = ticket, task
        task.add_done_callback(lambda _: self._open.pop(record.result.id))

    async def _see_through(self, ticket: Ticket) -> None:
        try:
            async with asyncio.timeout(ticket.record.deadline - time.time()):
                await self._coordinator.answer(ticket)
            return
        except AssayError as error:
            problem = Problem(code=error.code, detail=error.message)
        except TimeoutError:
            waiting = ", ".join(ticket.result.waiting_for) or "its next step"
            detail = f"The request's {ticket.ask.timeout} s ran out while it waited for {waiting}."
            problem = Problem(code="timeout", detail=detail)
        except Exception:
            log.exception("request %s: failed", ticket.result.id)
            problem = Problem(code="supernode_error", detail="The supernode's log has the cause.")
        log.info("request %s: failed: %s", ticket.result.id, problem.code)
        await self._close_job(ticket, problem.code)
        while not ticket.result.ended:
            try:
                await ticket.save(state="failed", error=problem, waiting_for=())
            except AssayError as error:  # A full disk: the request says so until there is room.
                ticket.waiting_for([error.message])
                await asyncio.sleep(1)

    async def _close_job(self, ticket: Ticket, cause: str) -> None:
        """What cannot be closed now is left to the janitor."""
        with suppress(AssayError, TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                job = ticket.result.job and self._services.store.job(ticket.result.job)
                if job:
                    await closing.close(self._services, job.terms, cause)
