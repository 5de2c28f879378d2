"""Keeping every request at every supernode, without taking another supernode's word for much.

- A replica cannot change what was asked: the id commits to it.
- A replica counts only if it comes from the request's holder, or if the holder does not answer.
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

from assay_core.base.errors import AssayError, NoTranscriptError, ProtocolError
from assay_core.base.frozen import sha256
from assay_core.chain.signing import signed_by
from assay_core.models.prediction import Prediction
from assay_core.protocol.messages import is_retryable
from assay_core.protocol.requests import Result
from assay_core.workflows.registry import QUESTIONS
from assay_supernode.chain_view import ChainView
from assay_supernode.cluster.messages import Find, Keep, Replica, Reply, Since
from assay_supernode.cluster.peers import Peers
from assay_supernode.requests.answers import describe_answer
from assay_supernode.requests.running import RunningRequest
from assay_supernode.storage.artifacts import Artifacts
from assay_supernode.storage.store import Store
from assay_supernode.storage.stored_request import StoredRequest

log = logging.getLogger(__name__)

_SHARE_SECONDS = 2.0
"""A supernode that takes longer over a replica fetches it later."""
_BATCH, _BATCH_BYTES = 50, 16 * 2**20
_BATCH_SECONDS = 30.0
_REPORTED = {"id", "state", "error", "waiting_for", "progress", "job", "passed_over", "unused"}
"""The fields of a result that only its holder knows."""


class Replication:
    """Sends this supernode's requests to the others, and checks and keeps theirs."""

    def __init__(
        self,
        view: ChainView,
        store: Store,
        peers: Peers,
        artifacts: Artifacts,
        running: Mapping[str, RunningRequest],
        cancel: Callable[[str], Awaitable[None]],
    ) -> None:
        self._view, self._store, self._peers, self._artifacts = view, store, peers, artifacts
        self._running, self._cancel = running, cancel
        self._sending: set[asyncio.Task[Reply | None]] = set()

    async def share(self, record: StoredRequest) -> None:
        """Hand a record to the supernodes that are up."""
        if not (present := self._peers.present):
            return
        call = Keep(replica=await asyncio.to_thread(self._replica, record))
        tasks = [asyncio.create_task(self._peers.call(name, call)) for name in present]
        for task in tasks:
            self._sending.add(task)
            task.add_done_callback(self._sending.discard)
        await asyncio.wait(tasks, timeout=_SHARE_SECONDS)

    async def catch_up(self, name: str) -> bool:
        """Take in the next of another supernode's changes. Returns whether there were any."""
        since = await asyncio.to_thread(self._store.cursor, name)
        reply = await self._peers.call(name, Since(changed=since), _BATCH_SECONDS)
        if reply is None or not reply.replicas:
            return False
        for replica in reply.replicas:
            await self.accept(name, replica)
        await asyncio.to_thread(self._store.move_cursor, name, reply.changed)
        return True

    async def look_for(self, request: str, among: list[str] | None = None) -> StoredRequest | None:
        """Ask the others for a request, by its id or its key. Returns what then stands here."""
        names = self._peers.present if among is None else among
        calls = (self._peers.call(name, Find(request=request)) for name in names)
        for name, reply in zip(names, await asyncio.gather(*calls), strict=True):
            for replica in reply.replicas[:1] if reply else ():
                await self.accept(name, replica)
        return await asyncio.to_thread(self._store.request, request)

    async def refresh(self, record: StoredRequest) -> StoredRequest:
        """A request that another supernode holds, with its progress as of now."""
        request, holder = record.result.id, record.holder
        reply = None
        if holder in self._peers.present:
            reply = await self._peers.call(holder, Find(request=request, whole=False))
        if reply is None or not reply.replicas:
            return record.changed(waiting_for=(f"{holder} (offline)",))
        told = reply.replicas[0].record
        if told.result.ended or told.holder != holder:
            return await self.look_for(request, [holder]) or record
        shown = {"state", "waiting_for", "progress"}
        return record.changed(**{name: getattr(told.result, name) for name in shown})

    def since(self, changed: int) -> Reply:
        replicas, size = [], 0
        for changed, record in self._store.changes(changed, _BATCH):  # noqa: B020, B007
            replicas.append(replica := self._replica(record))
            size += len(replica.ask or "") + len(replica.job.validation if replica.job else b"")
            if (size := size + 32 * len(record.result.predictions or ())) > _BATCH_BYTES:
                break
        return Reply(replicas=tuple(replicas), changed=changed)

    def find(self, call: Find) -> Reply:
        running = self._running.get(call.request)
        record = running.record if running else self._store.request(call.request)
        if record is None:
            return Reply()
        return Reply(replicas=(self._replica(record) if call.whole else Replica(record=record),))

    async def accept(self, sender: str, replica: Replica) -> None:
        """Keep what can be believed of it. Only a fault of the chain or the disk is raised."""
        try:
            await self._accept(sender, replica)
        except AssayError as error:
            if is_retryable(error) and not isinstance(error, NoTranscriptError):
                raise
            log.warning("Refused a replica from %s: %s: %s", sender, error.code, error)

    async def _accept(self, sender: str, replica: Replica) -> None:
        told, request = replica.record, replica.record.result.id
        known = await asyncio.to_thread(self._store.request, request)
        if known and known.result.ended:
            return
        self._check(replica)
        if known and told.result.state == "cancelled":
            await self._cancel(request)
        elif request not in self._running and await self._may_tell(sender, told, known):
            if replica.job:
                await asyncio.to_thread(
                    self._store.add_job, replica.job.job, replica.job.validation
                )
            record = await self._believed(sender, replica)
            if request not in self._running:
                await asyncio.to_thread(self._store.put_request, record, replica.ask)

    def _check(self, replica: Replica) -> None:
        told, job, grant = replica.record, replica.job, replica.record.grant
        signed = signed_by(
            self._view.chain.deployment, grant.statement(), grant.signature, grant.requester
        )
        if told.result.id != told.due_id or not signed:
            raise ProtocolError("forged_request", "Its id or its grant is not the request's.")
        if (replica.ask is not None or not told.result.ended) and (
            sha256((replica.ask or "").encode()) != told.content
        ):
            raise ProtocolError("forged_request", "This is not what the requester asked.")
        if told.result.job != (job and job.job.id) or (
            job and not (told.made(job.job) and job.has_its_validation)
        ):
            raise ProtocolError("forged_result", "Its job was not made for this request.")

    async def _may_tell(
        self, sender: str, told: StoredRequest, known: StoredRequest | None
    ) -> bool:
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
        if holder == self._view.name:  # Not running here, so this supernode was away.
            return known is None or told.term > known.term
        return sender == holder or not await self._peers.answers(holder)

    async def _believed(self, sender: str, replica: Replica) -> StoredRequest:
        told = replica.record
        history = self._view.latest
        if history.name_at(told.grant.requester) != told.requester:
            history = await self._view.read()
        if history.name_at(told.grant.requester) != told.requester:
            raise ProtocolError("forged_request", f"The grant is not {told.requester}'s.")
        reported = {name: getattr(told.result, name) for name in _REPORTED}
        result = Result(**reported, epsilon=told.question.epsilon, target=told.question.target_name)
        record = told.model_copy(update={"result": result})
        if result.state != "done":
            return record
        ask = await asyncio.to_thread(self._store.ask, result.id)
        question = told.question
        with suppress(ValueError):
            question = QUESTIONS.validate_json(ask) if ask else question
        answer = await describe_answer(self._view, self._artifacts, result, question)
        if ask is None and sender == told.origin:
            # The queries are deleted. The requester sent them there, and would have had its word.
            answer |= told.result.model_dump(include={field.name for field in fields(Prediction)})
        return record.changed(**answer)

    def _replica(self, record: StoredRequest) -> Replica:
        job = self._store.job(record.result.job) if record.result.job else None
        ask = None if record.result.ended else self._store.ask(record.result.id)
        if ask is None and not record.result.ended:  # It has ended since the record was read.
            return self._replica(self._store.request(record.result.id) or record)
        return Replica(record=record, ask=ask, job=job)
