"""`assay supernode`: the REST API, the providers' links and the janitor, in one process."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from assay_core.base.disk import sole_process
from assay_core.config.home import Home
from assay_core.protocol.messages import LINK_PATH
from assay_supernode import console, metrics
from assay_supernode.api import network, peering, records, requests, uploads, verification
from assay_supernode.api.middleware import MAX_BODY, PROBLEMS, guard
from assay_supernode.cluster.reconciler import Reconciler
from assay_supernode.requests.service import RequestService
from assay_supernode.services import Services

_THREADS = 128
"""Most of them only wait for the chain or the disk."""


def create_app(services: Services) -> FastAPI:
    desk = RequestService(services)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        services.restock(await services.history())
        janitor = asyncio.create_task(Reconciler(services, desk).run())
        yield
        janitor.cancel()

    app = FastAPI(
        title="Assay",
        version=version("assay"),
        lifespan=lifespan,
        responses=PROBLEMS,
        docs_url=None,
        redoc_url=None,
    )
    app.state.services, app.state.desk = services, desk
    guard(app)
    for routes in (requests, uploads, network, records, verification):
        app.include_router(routes.router)
    console.mount(app)
    metrics.mount(app)
    app.add_middleware(peering.PeerRoute, services, desk)
    app.router.add_websocket_route(LINK_PATH, services.links.serve)

    @app.get("/healthz")
    async def health() -> dict[str, bool | int]:
        """The providers that are linked, and the other supernodes that answer. Needs no token."""
        others = len(services.peers.present)
        return {"ok": True, "providers": services.links.count, "supernodes": others}

    return app


def serve(
    home: Home,
    host: str,
    port: int,
    url: str,
    certificate: Path | None = None,
    private_key: Path | None = None,
) -> None:
    """`url` is where providers reach this supernode."""
    home.network.tls(url)
    with sole_process(home.folder):
        home.announce(chain := home.chain(), url)
        chain.disconnect()
        services = Services(home)
        uvicorn.run(
            create_app(services),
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
