"""What a finished job gives a requester: the model, its transcript and the result."""

from __future__ import annotations

import asyncio
import logging
from typing import Any

from assay_core.chain.history import History, JobRecord
from assay_core.chain.records import Member
from assay_core.errors import NotFoundError, ProtocolError, RefusedError, StorageError
from assay_core.frozen import NO_HASH, sha256
from assay_core.learning.model import Model
from assay_core.protocol.replay import Replay
from assay_core.protocol.requests import BlockReference, ModelReference, ProviderResult
from assay_core.protocol.sealing import privacy_note
from assay_core.protocol.transcript import Transcript
from assay_core.reports import block_report
from assay_supernode.services import Services
from assay_supernode.ticket import Ticket

log = logging.getLogger(__name__)


async def describe_answer(services: Services, ticket: Ticket) -> dict[str, Any]:
    """The fields of a `done` result. Who trained and who led is read from the chain."""
    history = await services.history()
    own = history.jobs[ticket.result.job or NO_HASH]
    job = history.origin(own)
    if (record := job.block) is None:
        raise ProtocolError("job_closed", f"The job was closed on the chain: {job.cause}.")
    model = Model.from_bytes(await model_of(services, job))
    block = block_report(history, record)
    ticket.report("block", f"Block {record.number}, sent by its leader {block['leader']}")
    answer = {
        "state": "done",
        "waiting_for": (),
        "cached": own is not job,
        "mode": block["mode"],
        "providers": tuple(ProviderResult(**provider) for provider in block["providers"]),
        "leader": block["leader"],
        "target": model.target.name,
        "features": tuple(column.name for column in model.features),
        "quality": model.about.get("quality"),
        "defence": model.about.get("defence"),
        "privacy": _privacy(history, job, model),
        "model": ModelReference(sha256=record.block.model),
        "block": BlockReference(
            number=record.number,
            transaction=record.transaction,
            opening=job.transaction,
            share=own.transaction,
        ),
    }
    if ticket.ask.queries:
        answer |= vars(await asyncio.to_thread(model.predict, ticket.ask.queries))
    elif ticket.ask.queries is not None:
        answer["predictions"] = []
    return answer


def _privacy(history: History, job: JobRecord, model: Model) -> dict[str, Any] | None:
    if not job.terms.sealed:
        return None
    members = (history.members[history.name_at(seat.provider)] for seat in job.terms.seats)
    organisations = len({member.organisation for member in members})
    return privacy_note(job.terms.cost, organisations) | dict(model.about["sealing"])


async def transcript_of(services: Services, job: str) -> Transcript:
    transcript = await asyncio.to_thread(services.store.transcript, job)
    if transcript is None:
        raise NotFoundError("no_transcript", f"This supernode holds no transcript of job {job}.")
    return transcript


async def model_of(services: Services, job: JobRecord) -> bytes:
    """The file that a job's block names. A damaged one is made again from the transcript."""
    digest = job.block.block.model if job.block else NO_HASH
    if content := await asyncio.to_thread(services.store.model, digest):
        return content
    log.warning("The model %s is missing or damaged here, and is made again", digest)
    transcript = await transcript_of(services, job.terms.job)
    content = await asyncio.to_thread(
        lambda: Replay.of(services.chain.deployment, transcript).model_file
    )
    if sha256(content) != digest:
        raise StorageError("model_lost", f"Neither file nor transcript gives the model {digest}.")
    await asyncio.to_thread(services.store.put_model, content)
    return content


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
