"""The parts of the supernode that a route can name as parameters. `create_app` supplies them."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import Depends, Request

from assay_supernode.api.entitlements import Entitlements
from assay_supernode.chain_view import ChainView
from assay_supernode.jobs.links import Links
from assay_supernode.requests.allowances import AllowanceReader
from assay_supernode.requests.planning import Planner
from assay_supernode.requests.service import RequestService
from assay_supernode.retrieval.catalogue import Catalogue
from assay_supernode.storage.artifacts import Artifacts
from assay_supernode.storage.store import Store


def _supplied(name: str) -> Any:
    async def supply(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(supply)


AllowancesDep = Annotated[AllowanceReader, _supplied("allowances")]
ArtifactsDep = Annotated[Artifacts, _supplied("artifacts")]
CatalogueDep = Annotated[Catalogue, _supplied("catalogue")]
EntitlementsDep = Annotated[Entitlements, _supplied("entitlements")]
LinksDep = Annotated[Links, _supplied("links")]
PlannerDep = Annotated[Planner, _supplied("planner")]
RequestsDep = Annotated[RequestService, _supplied("requests")]
StoreDep = Annotated[Store, _supplied("store")]
ViewDep = Annotated[ChainView, _supplied("view")]
