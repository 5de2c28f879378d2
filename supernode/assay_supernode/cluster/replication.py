"""Keeping every request at every supernode, without taking another supernode's word for much.

- A copy cannot change what was asked: the id commits to it.
- A copy counts only if it comes from the request's holder, or if the holder does not answer.
- A `done` is never copied. It is worked out again from the chain and the model, for a job that
  names this request.
- Any supernode may cancel. The contract lets any supernode close a job anyway.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import fields

from assay_core.base.errors import AssayError, ProtocolError
from assay_core.base.frozen import sha256
from assay_core.chain.signing import signer
from assay_core.models.prediction import Prediction
from assay_core.protocol.messages import passes
from assay_core.protocol.requests import Ask, Result
from assay_supernode.cluster.messages import Copy, Find, Keep, Reply, Since
from assay_supernode.requests.answers import describe_answer
from assay_supernode.requests.running import RunningRequest
from assay_supernode.services import Services
from assay_supernode.storage.records import Record

log = logging.getLogger(__name__)

_SHARE_SECONDS = 2.0
"""A supernode that takes longer over a copy fetches it later."""
_BATCH, _BATCH_BYTES = 50, 16 * 2**20
_BATCH_SECONDS = 30.0
_REPORTED = {"id", "state", "error", "waiting_for", "progress", "job", "passed_over", "unused"}
"""The fields of a result that only its holder knows."""


class Replication:
    def __init__(
        self,
        services: Services,
        running: Mapping[str, RunningRequest],
        cancel: Callable[[str], Awaitable[None]],
    ) -> None:
        self._services, self._store, self._peers = services, services.store, services.peers
        self._running, self._cancel = running, cancel
        self._sending: set[asyncio.Task[Reply | None]] = set()

    async def share(self, record: Record) -> None:
        """Hand a record to the supernodes that are up."""
        if not (present := self._peers.present):
            return
        call = Keep(copy_=await asyncio.to_thread(self._copy, record))
        tasks = [asyncio.create_task(self._peers.call(name, call)) for name in present]
        for task in tasks:
            self._sending.add(task)
            task.add_done_callback(self._sending.discard)
        await asyncio.wait(tasks, timeout=_SHARE_SECONDS)

    async def catch_up(self, name: str) -> bool:
        """Take in the next of another supernode's changes. Returns whether there were any."""
        since = await asyncio.to_thread(self._store.cursor, name)
        reply = await self._peers.call(name, Since(changed=since), _BATCH_SECONDS)
        if reply is None or not reply.copies:
            return False
        for copy in reply.copies:
            await self.accept(name, copy)
        await asyncio.to_thread(self._store.move_cursor, name, reply.changed)
        return True

    async def look_for(self, request: str, among: list[str] | None = None) -> Record | None:
        """Ask the others for a request, by its id or its key. Returns what then stands here."""
        names = self._peers.present if among is None else among
        calls = (self._peers.call(name, Find(request=request)) for name in names)
        for name, reply in zip(names, await asyncio.gather(*calls), strict=True):
            for copy in reply.copies[:1] if reply else ():
                await self.accept(name, copy)
        return await asyncio.to_thread(self._store.request, request)

    async def refresh(self, record: Record) -> Record:
        """A request that another supernode holds, with its progress as of now."""
        request, holder = record.result.id, record.holder
        reply = None
        if holder in self._peers.present:
            reply = await self._peers.call(holder, Find(request=request, whole=False))
        if reply is None or not reply.copies:
            return record.changed(waiting_for=(f"{holder} (offline)",))
        told = reply.copies[0].record
        if told.result.ended or told.holder != holder:
            return await self.look_for(request, [holder]) or record
        shown = {"state", "waiting_for", "progress"}
        return record.changed(**{name: getattr(told.result, name) for name in shown})

    def since(self, changed: int) -> Reply:
        copies, size = [], 0
        for changed, record in self._store.changes(changed, _BATCH):  # noqa: B020, B007
            copies.append(copy := self._copy(record))
            size += len(copy.ask or "") + len(copy.job.validation if copy.job else b"")
            if (size := size + 32 * len(record.result.predictions or ())) > _BATCH_BYTES:
                break
        return Reply(copies=tuple(copies), changed=changed)

    def find(self, call: Find) -> Reply:
        ticket = self._running.get(call.request)
        record = ticket.record if ticket else self._store.request(call.request)
        if record is None:
            return Reply()
        return Reply(copies=(self._copy(record) if call.whole else Copy(record=record),))

    async def accept(self, sender: str, copy: Copy) -> None:
        """Keep what can be believed of a copy. Only a fault of the chain or the disk is raised."""
        try:
            await self._accept(sender, copy)
        except AssayError as error:
            if passes(error) and error.code != "no_transcript":
                raise
            log.warning("Refused a copy from %s: %s: %s", sender, error.code, error)

    async def _accept(self, sender: str, copy: Copy) -> None:
        told, request = copy.record, copy.record.result.id
        known = await asyncio.to_thread(self._store.request, request)
        if known and known.result.ended:
            return
        self._check(copy)
        if known and told.result.state == "cancelled":
            await self._cancel(request)
        elif request not in self._running and await self._may_tell(sender, told, known):
            record = await self._believed(sender, copy)
            if copy.job:
                await asyncio.to_thread(self._store.add_job, copy.job.job, copy.job.validation)
            if request not in self._running:
                await asyncio.to_thread(self._store.put_request, record, copy.ask)

    def _check(self, copy: Copy) -> None:
        told, job, grant = copy.record, copy.job, copy.record.grant
        signed = signer(self._services.chain.deployment, grant.statement(), grant.signature)
        if told.result.id != told.due_id or signed != grant.requester:
            raise ProtocolError("forged_request", "Its id or its grant is not the request's.")
        if (copy.ask is not None or not told.result.ended) and (
            sha256((copy.ask or "").encode()) != told.content
        ):
            raise ProtocolError("forged_request", "This is not what the requester asked.")
        if told.result.job != (job and job.job.id) or (
            job and not (told.made(job.job) and job.has_its_validation)
        ):
            raise ProtocolError("forged_result", "Its job was not made for this request.")

    async def _may_tell(self, sender: str, told: Record, known: Record | None) -> bool:
        holder = known.holder if known else told.origin
        if (
            known
            and not told.result.ended
            and (
                (told.term, told.holder) < (known.term, known.holder)
                # A holder's later word on one term is never an earlier state.
                or (told.term == known.term and (sender != holder or not told.result.job))
            )
        ):
            return False
        if holder == self._services.name:  # Not running here, so this supernode was away.
            return known is None or told.term > known.term
        return sender == holder or not await self._peers.answers(holder)

    async def _believed(self, sender: str, copy: Copy) -> Record:
        told = copy.record
        history = self._services.latest
        if history.name_at(told.grant.requester) != told.requester:
            history = await self._services.history()
        if history.name_at(told.grant.requester) != told.requester:
            raise ProtocolError("forged_request", f"The grant is not {told.requester}'s.")
        reported = {name: getattr(told.result, name) for name in _REPORTED}
        result = Result(**reported, epsilon=told.question.epsilon, target=told.question.target)
        record = told.model_copy(update={"result": result})
        if result.state != "done":
            return record
        ask = await asyncio.to_thread(self._store.ask, result.id)
        queries = None
        with suppress(ValueError):
            queries = Ask.model_validate_json(ask).queries if ask else None
        answer = await describe_answer(self._services, result, queries)
        if ask is None and sender == told.origin:
            # The queries are deleted. The requester sent them there, and would have had its word.
            answer |= told.result.model_dump(include={field.name for field in fields(Prediction)})
        return record.changed(**answer)

    def _copy(self, record: Record) -> Copy:
        job = self._store.job(record.result.job) if record.result.job else None
        ask = None if record.result.ended else self._store.ask(record.result.id)
        if ask is None and not record.result.ended:  # It has ended since the record was read.
            return self._copy(self._store.request(record.result.id) or record)
        return Copy(record=record, ask=ask, job=job)
