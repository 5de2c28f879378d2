"""What a finished job gives a requester."""

from __future__ import annotations

import asyncio
from typing import Any

from assay_core.audit.reports import block_report
from assay_core.base.errors import (
    JobEndedError,
    ProtocolError,
)
from assay_core.base.frozen import NO_HASH
from assay_core.protocol.requests import (
    BlockReference,
    ModelReference,
    ProviderResult,
    Result,
)
from assay_core.workflows.question import Question
from assay_core.workflows.registry import workflow_of
from assay_supernode.chain_view import ChainView
from assay_supernode.storage.artifacts import Artifacts


async def describe_answer(
    view: ChainView, artifacts: Artifacts, result: Result, question: Question
) -> dict[str, Any]:
    """The fields of a `done` result. Who trained and who led is read from the chain."""
    history, job_id = view.latest, result.job
    if (own := history.jobs.get(job_id or NO_HASH)) is None or own.state == "open":
        history = await view.read()
    if (own := history.jobs.get(job_id or NO_HASH)) is None or own.state == "open":
        raise ProtocolError("no_block", "The chain has no block for this request.")
    job = history.origin(own)
    if (record := job.block) is None:
        raise JobEndedError("job_closed", f"The job was closed on the chain: {job.cause}.")
    workflow = workflow_of(question)
    model = workflow.load(await artifacts.model(job))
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
        "privacy": block["privacy"] and block["privacy"] | model.about.get("sealing", {}),
        "model": ModelReference(sha256=record.block.model),
        "block": BlockReference(
            number=record.number,
            transaction=record.transaction,
            opening=job.transaction,
            share=own.transaction,
        ),
    }
    return answer | await asyncio.to_thread(workflow.answers, question, model)
