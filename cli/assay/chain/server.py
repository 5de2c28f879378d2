"""The gate's HTTP side.

Requests are answered on the event loop itself, one at a time. That is the lock which keeps readers
away from a block between its mining and its fsync.
"""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import uvicorn
from pydantic_core import from_json
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

import assay_core.chain.ethereum  # noqa: F401  (The first transaction need not wait for it.)
from assay.chain.gate import Gate, failure, id_of
from assay.chain.journaled import SNAPSHOT_EVERY, JournaledChain
from assay.deployment.listening import Listener
from assay_core.base.disk import sole_process
from assay_core.base.errors import AssayError, InputError, LimitError, UnavailableError
from assay_core.base.frozen import Address

MAX_BODY = 2 * 2**20
MAX_BATCH = 100
MAX_BATCH_REPLY = 64 * 2**20
"""Once a batch's replies have this many bytes, its other requests are refused."""
_QUIET_SECONDS = 10
_RESTARTING = UnavailableError("anvil_failed", "Anvil stopped, and is being restarted.")


def serve(
    folder: Path,
    admin: Address,
    host: str,
    port: int,
    certificate: Path | None = None,
    private_key: Path | None = None,
) -> None:
    """Run the chain that `folder` holds, or a new one, until the process is told to stop."""
    with sole_process(folder), ExitStack() as stack:
        chain = JournaledChain(folder)
        stack.callback(chain.close)
        config = uvicorn.Config(
            _Endpoints(chain, admin).app(),
            ssl_certfile=certificate,
            ssl_keyfile=private_key,
            ws="none",
            log_level="warning",
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        uvicorn.Server(config).run([stack.enter_context(Listener(host, port).bind())])


class _Endpoints:
    def __init__(self, chain: JournaledChain, admin: Address) -> None:
        self._chain = chain
        self._gate = Gate(chain, admin)

    def app(self) -> Starlette:
        routes = [Route("/", self._rpc, methods=["POST"]), Route("/healthz", self._health)]
        return Starlette(routes=routes, lifespan=self._lifespan)

    async def _rpc(self, request: Request) -> Response:
        try:
            return Response(self._answer(await _read(request)), media_type="application/json")
        except ClientDisconnect:
            return Response(status_code=400)
        except ConnectionError:
            return JSONResponse(failure(_RESTARTING), _RESTARTING.status)
        except AssayError as error:
            return JSONResponse(failure(error), error.status)

    def _answer(self, content: object) -> str:
        if not isinstance(content, list):
            return json.dumps(self._gate.answer(content))
        if not 0 < len(content) <= MAX_BATCH:
            raise LimitError("too_large", f"A batch has from 1 to {MAX_BATCH} requests.")
        replies, size = [], 0
        for request in content:
            if size > MAX_BATCH_REPLY:
                error = LimitError("too_large", "The replies are too large. Send smaller batches.")
                replies.append(json.dumps({**failure(error), "id": id_of(request)}))
                continue
            replies.append(json.dumps(self._gate.answer(request)))
            size += len(replies[-1])
        return f"[{','.join(replies)}]"

    async def _health(self, request: Request) -> Response:
        try:
            height = int(self._chain.ask("eth_blockNumber"), 16)
        except (AssayError, ConnectionError) as error:
            return JSONResponse({"status": "down", "cause": str(error)}, 503)
        return JSONResponse({"status": "ok", "chain_id": self._chain.chain_id, "height": height})

    @asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        snapshots = asyncio.create_task(self._keep_snapshots())
        yield
        snapshots.cancel()

    async def _keep_snapshots(self) -> None:
        """A snapshot holds up all requests, so it waits for a quiet moment, up to a limit."""
        height, changed = self._chain.height, time.monotonic()
        while True:
            await asyncio.sleep(1)
            if height != self._chain.height:
                height, changed = self._chain.height, time.monotonic()
            quiet = time.monotonic() - changed > _QUIET_SECONDS
            if height - self._chain.snapshot_height >= SNAPSHOT_EVERY * (1 if quiet else 4):
                self._chain.take_snapshot()


async def _read(request: Request) -> object:
    too_large = LimitError("too_large", f"A request has at most {MAX_BODY} bytes.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            raise too_large
    try:
        return from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise InputError("bad_json", f"The body is not JSON: {error}.") from None
