"""`assay supernode`: the REST API, the providers' links and the reconciler, in one process."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from assay_core.base.disk import sole_process
from assay_core.config.home import Home
from assay_core.protocol.messages import LINK_PATH, Presence
from assay_supernode import console, metrics, reference
from assay_supernode.api import (
    network,
    peering,
    predictions,
    records,
    requests,
    statistics,
    uploads,
    verification,
)
from assay_supernode.api.entitlements import Entitlements
from assay_supernode.api.middleware import MAX_BODY, PROBLEMS, guard
from assay_supernode.api.strangers import StrangerLimit
from assay_supernode.chain_view import ChainView
from assay_supernode.cluster.peers import Peers
from assay_supernode.cluster.reconciler import Reconciler
from assay_supernode.jobs.links import Links
from assay_supernode.jobs.opening import Opening, Turns
from assay_supernode.requests.allowances import AllowanceReader
from assay_supernode.requests.coordinator import Coordinator
from assay_supernode.requests.planning import Planner
from assay_supernode.requests.service import RequestService
from assay_supernode.retrieval.catalogue import Catalogue
from assay_supernode.retrieval.listings import Listings, is_on_chain
from assay_supernode.storage.artifacts import Artifacts
from assay_supernode.storage.retention import Retention
from assay_supernode.storage.store import Store

_THREADS = 128
"""Most of them only wait for the chain or the disk."""


def create_app(home: Home, keep_transcripts: int | None = None) -> FastAPI:
    """The one place where a supernode's parts are made and given to each other."""
    view = ChainView(home.chain(), home.key.address)
    store, catalogue = Store(home.folder), Catalogue()
    links, peers = Links(view.chain, home.key), Peers(home.network, home.key, lambda: view.latest)
    listings, allowances = Listings(store, catalogue), AllowanceReader(links)
    artifacts = Artifacts(view, store, peers, links)
    planner = Planner(view, store, catalogue, links, allowances)
    opening = partial(Opening, view, store, links, peers, planner, artifacts, Turns())
    coordinator = Coordinator(view, store, links, artifacts, opening)
    service = RequestService(view, store, links, peers, artifacts, coordinator)
    retention = Retention(view, store, artifacts, keep_transcripts)
    reconciler = Reconciler(view, store, links, peers, retention, listings, service)

    async def on_presence(provider: str, presence: Presence) -> None:
        history = await view.read_until(
            lambda history: all(is_on_chain(history, provider, each) for each in presence.listings)
        )
        for listing in presence.listings:
            await asyncio.to_thread(listings.accept, history, provider, listing)
        await service.tell_of_cancelled(provider, presence.undecided)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        listings.refresh(await view.read())
        reconciling = asyncio.create_task(reconciler.run())
        yield
        reconciling.cancel()

    # FastAPI hides this warning about its own fields, but not for a model that is built late.
    warnings.filterwarnings("ignore", "The 'alias' attribute with value 'ask'")
    app = FastAPI(
        title="Assay",
        version=version("assay"),
        lifespan=lifespan,
        responses=PROBLEMS,
        docs_url=None,
        redoc_url=None,
    )
    app.state.view, app.state.store, app.state.links = view, store, links
    app.state.catalogue, app.state.allowances = catalogue, allowances
    app.state.artifacts, app.state.planner, app.state.requests = artifacts, planner, service
    app.state.entitlements = Entitlements(view, artifacts, allowances)
    app.state.folder = home.folder
    guard(app)
    for routes in (requests, predictions, statistics, uploads, network, records, verification):
        app.include_router(routes.router)
    console.mount(app)
    reference.mount(app)
    metrics.mount(app, view, store, links, catalogue)
    app.add_middleware(peering.PeerRoute, peers, store, service)
    app.add_middleware(StrangerLimit, view, peers)
    app.router.add_websocket_route(LINK_PATH, partial(links.serve, on_presence=on_presence))

    @app.get("/healthz")
    async def health() -> dict[str, bool | int]:
        """The providers that are linked, and the other supernodes that answer. Needs no token."""
        others = len(peers.present)
        return {"ok": True, "providers": links.count, "supernodes": others}

    return app


def serve(
    home: Home,
    host: str,
    port: int,
    url: str,
    certificate: Path | None = None,
    private_key: Path | None = None,
    keep_transcripts: int | None = None,
) -> None:
    """`url` is where providers reach this supernode. `keep_transcripts` is in days."""
    home.network.tls(url)
    with sole_process(home.folder):
        home.announce(chain := home.chain(), url)
        chain.disconnect()
        uvicorn.run(
            create_app(home, keep_transcripts),
            host=host,
            port=port,
            ssl_certfile=certificate,
            ssl_keyfile=private_key,
            ws_max_size=MAX_BODY,
            ws_per_message_deflate=False,
            ws_ping_interval=10,
            ws_ping_timeout=30,
            timeout_graceful_shutdown=1,
            log_config=None,
            access_log=False,
        )
