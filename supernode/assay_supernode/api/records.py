"""Routes for looking: the catalogue, share records, blocks and transcripts."""

from __future__ import annotations

import asyncio
from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from assay_core.chain.history import BlockRecord, History
from assay_core.errors import NotFoundError
from assay_core.frozen import Frozen
from assay_core.profiles import Probe
from assay_core.protocol.wire import pack
from assay_core.reports import ShareRecord, block_report, budget_report, share_records
from assay_supernode.answers import entitled_job, transcript_of
from assay_supernode.api.guards import Authorised
from assay_supernode.api.requests import BYTES

router = APIRouter(prefix="/v1")


class Search(Frozen):
    q: str = Field("", max_length=2_000)
    like: Probe | None = None
    limit: int = Field(10, ge=1, le=1_000)


class Shares(Frozen):
    shares: list[ShareRecord]


@router.get("/datasets")
async def datasets(
    caller: Authorised,
    q: Annotated[str, Query(max_length=2_000)] = "",
    limit: Annotated[int, Query(ge=1, le=1_000)] = 10,
) -> dict[str, Any]:
    """The data sets that match a phrase, best first and with the reasons. Without one, all."""
    return await search(Search(q=q, limit=limit), caller)


@router.post("/datasets/search")
async def search(body: Search, caller: Authorised) -> dict[str, Any]:
    """Search by a phrase, or by the sketch of a file that `assay search --like` makes."""
    services, history = caller.services, await caller.services.history()

    def find() -> list[dict[str, Any]]:
        found = []
        for hit in services.catalogue.search(body.q, body.like, limit=body.limit):
            entry, record = services.catalogue.get(hit.dataset), history.datasets.get(hit.dataset)
            if entry and record:
                online = services.links.online(history.members[record.provider].address)
                manifest = entry.listing.manifest.model_dump(mode="json")
                found.append(manifest | budget_report(record) | dict(hit) | {"online": online})
        return found

    return {"datasets": await asyncio.to_thread(find)}


@router.get("/shares")
async def shares(
    caller: Authorised,
    provider: str | None = None,
    since: date | None = None,
    until: date | None = None,
) -> Shares:
    """Who used whose data, when, why and at what cost. Failed jobs and cache hits are included."""
    history = await caller.services.history()
    return Shares(shares=await asyncio.to_thread(share_records, history, provider, since, until))


@router.get("/blocks/{number}")
async def block(number: int, caller: Authorised) -> dict[str, Any]:
    history = await caller.services.history()
    return block_report(history, _block(history, number))


@router.get("/blocks/{number}/transcript", response_class=Response, responses=BYTES)
async def transcript(number: int, caller: Authorised) -> Response:
    """The transcript gives the model, so it goes only to those who may have the model."""
    history = await caller.services.history()
    record = _block(history, number)
    entitled_job(history, caller.member, record.block.model)
    content = await asyncio.to_thread(pack, await transcript_of(caller.services, record.block.job))
    return Response(content, media_type="application/octet-stream")


def _block(history: History, number: int) -> BlockRecord:
    if not 1 <= number <= len(history.blocks):
        raise NotFoundError("unknown_block", f"The blocks are 1 to {len(history.blocks)}.")
    return history.blocks[number - 1]
