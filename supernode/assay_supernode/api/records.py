"""Routes for looking: the catalogue, share records, blocks and transcripts."""

from __future__ import annotations

import asyncio
from datetime import UTC, date, datetime
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import Query, Response
from pydantic import Field

from assay_core.audit.reports import (
    ShareRecord,
    block_report,
    budget_report,
    share_records,
    shares_csv,
)
from assay_core.base.errors import NotFoundError
from assay_core.base.frozen import Frozen
from assay_core.chain.history import BlockRecord, History
from assay_core.chain.signing import signer
from assay_core.features.profiles import Probe
from assay_core.protocol.wire import pack
from assay_supernode.api.middleware import Authorised, Caller, api_router
from assay_supernode.api.requests import BYTES
from assay_supernode.requests.answers import entitled_job, transcript_of
from assay_supernode.services import Services

router = api_router()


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
        hits = services.catalogue.search(body.q, body.like, limit=body.limit)
        described = ((_describe(services, history, hit.dataset), hit) for hit in hits)
        return [found | dict(hit) for found, hit in described if found]

    return {"datasets": await _for_caller(caller, history, await asyncio.to_thread(find))}


@router.get("/datasets/{id}")
async def dataset(id: str, caller: Authorised) -> dict[str, Any]:
    """A data set's manifest, its budget, and the heaviest part of its context graph."""
    services, history = caller.services, await caller.services.history()
    found = await asyncio.to_thread(_describe, services, history, id)
    if found is None:
        raise NotFoundError("unknown_dataset", "No data set is listed under this id.")
    (found,) = await _for_caller(caller, history, [found | {"dataset": id}])
    return found | {"graph": await asyncio.to_thread(services.catalogue.graph, id)}


@router.get("/shares", response_model=Shares, responses={200: {"content": {"text/csv": {}}}})
async def shares(
    caller: Authorised,
    provider: str | None = None,
    since: date | None = None,
    until: date | None = None,
    format: Literal["json", "csv"] = "json",
) -> Shares | Response:
    """Who used whose data, when, why and at what cost. Failed jobs and cache hits are included."""
    history = await caller.services.history()
    records = await asyncio.to_thread(share_records, history, provider, since, until)
    if format == "csv":
        return Response(await asyncio.to_thread(shares_csv, records), media_type="text/csv")
    return Shares(shares=records)


@router.get("/blocks")
async def blocks(
    caller: Authorised,
    provider: str | None = None,
    since: date | None = None,
    until: date | None = None,
    expulsions: Annotated[bool, Query(description="Only blocks that expel someone.")] = False,
    before: Annotated[int | None, Query(ge=1, description="Only lower numbers.")] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 25,
) -> dict[str, Any]:
    """The latest blocks, newest first. `more` says whether there are older ones."""
    history = await caller.services.history()

    def wanted(record: BlockRecord) -> bool:
        seats = zip(history.jobs[record.block.job].terms.seats, record.block.shares, strict=True)
        day = datetime.fromtimestamp(record.time, UTC).date()
        return (since or date.min) <= day <= (until or date.max) and any(
            provider in (None, history.name_at(seat.provider))
            and (share.expelled or not expulsions)
            for seat, share in seats
        )

    older = history.blocks[: before - 1] if before else history.blocks
    found = await asyncio.to_thread(lambda: [*islice(filter(wanted, reversed(older)), limit + 1)])
    return {"blocks": [block_report(history, r) for r in found[:limit]], "more": len(found) > limit}


@router.get("/blocks/{number}")
async def block(number: int, caller: Authorised) -> dict[str, Any]:
    """A block. `signers` names the key behind each of its `votes`."""
    history, deployment = await caller.services.history(), caller.services.chain.deployment
    record = block_numbered(history, number)
    signers = [history.name_at(signer(deployment, record.block, vote)) for vote in record.votes]
    return block_report(history, record) | {"signers": signers}


@router.get("/blocks/{number}/transcript", response_class=Response, responses=BYTES)
async def transcript(number: int, caller: Authorised) -> Response:
    """The transcript gives the model, so it goes only to those who may have the model."""
    history = await caller.services.history()
    record = block_numbered(history, number)
    entitled_job(history, caller.member, record.block.model)
    found = await transcript_of(caller.services, record.block.job)
    content = await asyncio.to_thread(pack, found, defaults=False)
    return Response(content, media_type="application/octet-stream")


def block_numbered(history: History, number: int) -> BlockRecord:
    if not 1 <= number <= len(history.blocks):
        known = f"The latest is {len(history.blocks)}." if history.blocks else "There is none yet."
        raise NotFoundError("unknown_block", f"There is no block {number}. {known}")
    return history.blocks[number - 1]


async def _for_caller(
    caller: Caller, history: History, datasets: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """A requester's own allowances replace what the budgets alone would allow."""
    if "requester" not in caller.member.roles:
        return datasets
    ids = [found["dataset"] for found in datasets]
    allowances = await caller.services.allowances.read(history, caller.grant, ids)
    return [found | dict(allowances.get(found["dataset"], ())) for found in datasets]


def _describe(services: Services, history: History, dataset: str) -> dict[str, Any] | None:
    entry, record = services.catalogue.get(dataset), history.datasets.get(dataset)
    if entry is None or record is None:
        return None
    online = services.links.online(history.members[record.provider].address)
    manifest = entry.listing.manifest.model_dump(mode="json")
    return manifest | budget_report(history, record) | {"online": online}
