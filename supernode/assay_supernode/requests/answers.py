"""What a finished job gives a requester."""

from __future__ import annotations

import asyncio
from typing import Any

from assay_core.audit.answers import answer_fields
from assay_core.base.errors import (
    JobEndedError,
    ProtocolError,
)
from assay_core.base.frozen import NO_HASH
from assay_core.protocol.requests import (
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
    if job.block is None:
        raise JobEndedError("job_closed", f"The job was closed on the chain: {job.cause}.")
    artifact = workflow_of(question).load(await artifacts.model(job))
    agreed = (await artifacts.job(own)).job
    fields = await asyncio.to_thread(answer_fields, history, own, question, artifact, result.unused)
    return fields | {"task": agreed.task, "salts": agreed.salts}
