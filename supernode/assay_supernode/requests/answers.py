"""What a finished job gives a requester: the model, its transcript and the result."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from assay_core.audit.reports import block_report
from assay_core.base.errors import (
    NotFoundError,
    ProtocolError,
    RefusedError,
    StorageError,
    UnavailableError,
)
from assay_core.base.frozen import NO_HASH, sha256
from assay_core.chain.history import History, JobRecord
from assay_core.chain.records import Member, Terms, committee
from assay_core.models.model import Model
from assay_core.models.prediction import Prediction, answers_of
from assay_core.protocol.messages import Recall, Recalled, heads_of
from assay_core.protocol.replay import Replay
from assay_core.protocol.requests import (
    BlockReference,
    ModelReference,
    ProviderResult,
    Records,
    Result,
    check_answers,
)
from assay_core.protocol.transcript import Transcript
from assay_supernode.cluster.messages import Fetch
from assay_supernode.services import Services

log = logging.getLogger(__name__)

_FETCH_SECONDS = 60.0


async def describe_answer(
    services: Services, result: Result, queries: Records | None
) -> dict[str, Any]:
    """The fields of a `done` result. Who trained and who led is read from the chain."""
    history, job_id = services.latest, result.job
    if (own := history.jobs.get(job_id or NO_HASH)) is None or own.state == "open":
        history = await services.history()
    if (own := history.jobs.get(job_id or NO_HASH)) is None or own.state == "open":
        raise ProtocolError("no_block", "The chain has no block for this request.")
    job = history.origin(own)
    if (record := job.block) is None:
        raise ProtocolError("job_closed", f"The job was closed on the chain: {job.cause}.")
    model = Model.from_bytes(await model_of(services, job))
    block = block_report(history, record)
    set_aside = (model.about.get("defence") or {}).get("set_aside", ())
    answer = {
        "state": "done",
        "waiting_for": (),
        "cached": own is not job,
        "mode": block["mode"],
        "providers": tuple(
            ProviderResult(**provider, set_aside=provider["name"] in set_aside)
            for provider in block["providers"]
        ),
        "leader": block["leader"],
        "target": model.target.name,
        "features": tuple(column.name for column in model.features),
        "unused": result.unused | model.about.get("unused", {}),
        "quality": model.about.get("quality"),
        "defence": model.about.get("defence"),
        "privacy": block["privacy"] and block["privacy"] | model.about["sealing"],
        "model": ModelReference(sha256=record.block.model),
        "block": BlockReference(
            number=record.number,
            transaction=record.transaction,
            opening=job.transaction,
            share=own.transaction,
        ),
    }
    if queries:
        answer |= vars(await asyncio.to_thread(answer_queries, model, queries))
    elif queries is not None:
        answer |= {"predictions": [], "lines": [], "warnings": []}
    return answer


def answer_queries(model: Model, queries: Records) -> Prediction:
    check_answers(len(queries), len(model.labels))
    return answers_of(model, queries).prediction(for_json=True)


async def transcript_of(services: Services, job: str) -> Transcript:
    """The transcript that a job's block names: from the store, a supernode or a provider."""
    record = services.latest.jobs.get(job) or (await services.history()).jobs.get(job)
    if record is None or record.block is None:
        raise NotFoundError("no_transcript", f"No block names a transcript of job {job}.")
    store, root = services.store, record.block.block.root
    with suppress(ProtocolError):
        own = await asyncio.to_thread(store.transcript, job)
        if own is not None and await asyncio.to_thread(_is_whole, own, job, root):
            with suppress(StorageError):
                await asyncio.to_thread(store.mark_whole, job, root)
            return own
    if await asyncio.to_thread(store.root, job):
        log.warning("transcript_damaged: The transcript of job %s is fetched again", job)
    async for found in transcripts_elsewhere(services, record.terms):
        if await asyncio.to_thread(_is_whole, found, job, root):
            with suppress(StorageError):
                await asyncio.to_thread(store.put_transcript, found, root)
            return found
    raise UnavailableError(
        "no_transcript", f"No supernode or provider at hand holds the transcript of job {job}."
    )


async def model_of(services: Services, job: JobRecord) -> bytes:
    """The file that a job's block names: from the store, a supernode or the transcript."""
    store, digest = services.store, job.block.block.model if job.block else NO_HASH
    if content := await asyncio.to_thread(store.model, digest):
        return content
    if store.has_model(digest):
        log.warning("model_damaged: The file of the model %s is damaged, and is replaced", digest)
    if (content := await _model_elsewhere(services, digest)) is None:
        transcript = await transcript_of(services, job.terms.job)
        content = await asyncio.to_thread(
            lambda: Replay.of(services.chain.deployment, transcript).model_file
        )
    if sha256(content) != digest:
        raise StorageError("model_lost", f"Neither file nor transcript gives the model {digest}.")
    with suppress(StorageError):
        await asyncio.to_thread(store.put_model, content)
    return content


async def hold_block(services: Services, job: JobRecord) -> None:
    """Make sure that this supernode's own disk has a block's model and transcript."""
    assert job.block
    store, block = services.store, job.block.block
    if not store.has_model(block.model):
        await asyncio.to_thread(store.put_model, await model_of(services, job))
    if not await asyncio.to_thread(store.root, block.job):
        await transcript_of(services, block.job)
        if not await asyncio.to_thread(store.root, block.job):
            raise StorageError("write_failed", f"Cannot keep the transcript of job {block.job}.")


async def remembered(services: Services, terms: Terms) -> AsyncIterator[Transcript]:
    """What the members of a job's committee still hold of its transcript."""
    for seat in committee(terms):
        if found := await remembered_by(services, services.address_now(seat.provider), terms.job):
            yield found


async def remembered_by(services: Services, provider: str, job: str) -> Transcript | None:
    question = Recall(id=job, whole=True)
    answer = await services.links.ask(provider, question, _FETCH_SECONDS, patience=0)
    found = answer.transcript if isinstance(answer, Recalled) else None
    return found if found and found.job.id == job else None


async def _model_elsewhere(services: Services, digest: str) -> bytes | None:
    for name in services.peers.present:
        reply = await services.peers.call(name, Fetch(kind="model", name=digest), _FETCH_SECONDS)
        if reply and reply.model and sha256(reply.model) == digest:
            return reply.model
    return None


async def transcripts_elsewhere(services: Services, terms: Terms) -> AsyncIterator[Transcript]:
    for name in services.peers.present:
        call = Fetch(kind="transcript", name=terms.job)
        if (reply := await services.peers.call(name, call, _FETCH_SECONDS)) and reply.transcript:
            yield reply.transcript
    async for found in remembered(services, terms):
        yield found


def _is_whole(transcript: Transcript, job: str, root: str) -> bool:
    """The root covers the job and every byte of every entry, and the job covers the rest."""
    ends = transcript.job.id, heads_of(transcript)[-1:]
    return ends == (job, (root,)) and transcript.has_its_validation


def entitled_job(history: History, member: Member, model: str) -> JobRecord:
    """The job that made a model, for an auditor or for a requester whom its owners consented to."""
    made = [
        job
        for job in history.jobs.values()
        if (record := history.origin(job).block) and record.block.model == model
    ]
    if not made:
        raise NotFoundError("unknown_model", f"No block names the model {model}.")
    if "auditor" not in member.roles and all(
        history.name_at(job.terms.requester) != member.name for job in made
    ):
        raise RefusedError(
            "no_share_record",
            f"The owners have not shared this model with {member.name}. Ask for it in a request.",
        )
    return history.origin(made[0])
