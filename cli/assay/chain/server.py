"""The gate's HTTP side.

Requests are answered on the event loop itself, one at a time. That is the lock which keeps readers
away from a block between its mining and its fsync.
"""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncIterator, Hashable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import uvicorn
from pydantic_core import from_json
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

import assay_core.chain.ethereum  # noqa: F401  (The first transaction need not wait for it.)
from assay.chain.gate import Gate, failure, id_of, is_public, is_transaction, is_write
from assay.chain.journaled import SNAPSHOT_EVERY, JournaledChain
from assay.chain.readers import Readers
from assay.deployment.listening import Listener
from assay_core.base.disk import sole_process
from assay_core.base.errors import (
    AssayError,
    InputError,
    LimitError,
    RateError,
    RefusedError,
    UnauthorisedError,
    UnavailableError,
)
from assay_core.base.frozen import Address
from assay_core.base.rates import RateLimit, caller_at
from assay_core.chain import access

MAX_BODY = 2 * 2**20
MAX_BATCH = 100
MAX_BATCH_REPLY = 64 * 2**20
"""Once a batch's replies have this many bytes, its other requests are refused."""
MEMBER_RATE = 500, 0.5
"""Requests a second and share of the time, for a member's key, and again for all its tokens."""
STRANGER_RATE = 50, 0.05
"""For each IP address, without a credential that holds."""
_QUIET_SECONDS = 10
_RESTARTING = UnavailableError("anvil_failed", "Anvil stopped, and is being restarted.")


def serve(
    folder: Path,
    admin: Address,
    host: str,
    port: int,
    certificate: Path | None = None,
    private_key: Path | None = None,
    read_only_port: int | None = None,
) -> None:
    """Run the chain that `folder` holds, or a new one, until the process is told to stop."""
    with sole_process(folder), ExitStack() as stack:
        chain = JournaledChain(folder)
        stack.callback(chain.close)
        config = uvicorn.Config(
            _Endpoints(chain, admin, read_only_port).app(),
            ssl_certfile=certificate,
            ssl_keyfile=private_key,
            ws="none",
            log_level="warning",
            server_header=False,
            headers=[(access.GATE_HEADER, "1")],
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        ports = [port, read_only_port] if read_only_port else [port]
        uvicorn.Server(config).run([stack.enter_context(Listener(host, p).bind()) for p in ports])


class _Endpoints:
    def __init__(self, chain: JournaledChain, admin: Address, read_only_port: int | None) -> None:
        self._chain, self._read_only_port = chain, read_only_port
        self._readers = Readers(chain, admin)
        self._gate = Gate(chain, self._readers)
        self._members, self._strangers = RateLimit(*MEMBER_RATE), RateLimit(*STRANGER_RATE)

    def app(self) -> Starlette:
        rpc = Route("/{path:path}", self._rpc, methods=["POST"])
        return Starlette(routes=[Route("/healthz", self._health), rpc], lifespan=self._lifespan)

    async def _rpc(self, request: Request) -> Response:
        shown = (
            request.headers.get(access.READER_HEADER),
            access.token_in(request.path_params["path"]),
        )
        try:
            self._chain.reload_if_changed()
            try:
                reader = self._readers.admit(*shown)
            except UnauthorisedError as refusal:
                return await self._answer_stranger(request, refusal)
            caller = reader.signer, bool(reader.grant)
            return await self._answer_within(self._members, caller, request)
        except ClientDisconnect:
            return Response(status_code=400)
        except ConnectionError:
            return _refuse(_RESTARTING)
        except AssayError as error:
            return _refuse(error)

    async def _answer_stranger(self, request: Request, refusal: UnauthorisedError) -> Response:
        """Each refusal has the challenge, so a member that shares a stranger's address gets in."""
        try:
            return await self._answer_within(self._strangers, _address(request), request, refusal)
        except (UnauthorisedError, RateError) as error:
            response, challenge = _refuse(error), self._readers.challenges()[0]
            response.headers[access.CHALLENGE_HEADER] = access.CHALLENGE_SCHEME + challenge
            return response

    async def _answer_within(
        self,
        limit: RateLimit,
        caller: Hashable,
        request: Request,
        refusal: AssayError | None = None,
    ) -> Response:
        """With a `refusal`, only public calls are answered."""
        limit.check(caller)
        body = await _read(request)
        limit.check(caller)  # Its other requests may have been answered in the meantime.
        start, height = time.monotonic(), self._chain.height
        try:
            content = _parse(body)
            calls = content if isinstance(content, list) else [content]
            if request.scope["server"][1] == self._read_only_port and any(map(is_write, calls)):
                raise RefusedError("method_not_allowed", "This port of the gate only reads.")
            # Lost blocks may hold the caller's admission. It learns the height, and sends them.
            whole = self._chain.height >= self._chain.acknowledged
            if refusal and whole and not all(map(is_public, calls)):
                raise refusal
            if not refusal and any(map(is_transaction, calls)):
                while pause := self._chain.seconds_until_writable():
                    await asyncio.sleep(pause)
                    start = time.monotonic()  # The wait does not count against the caller's share.
                    limit.check(caller)
            return Response(self._answer(content, caller, refusal), media_type="application/json")
        finally:
            restored = refusal and self._chain.height > height
            limit.charge(caller, 0 if restored else time.monotonic() - start)

    def _answer(self, content: object, caller: Hashable, refusal: AssayError | None) -> str:
        if not isinstance(content, list):
            return json.dumps(self._gate.answer(content, caller, refusal))
        if not 0 < len(content) <= MAX_BATCH:
            raise LimitError("too_large", f"A batch has from 1 to {MAX_BATCH} requests.")
        replies, size = [], 0
        for request in content:
            if size > MAX_BATCH_REPLY:
                error = LimitError("too_large", "The replies are too large. Send smaller batches.")
                replies.append(json.dumps({**failure(error), "id": id_of(request)}))
                continue
            replies.append(json.dumps(self._gate.answer(request, caller, refusal)))
            size += len(replies[-1])
        return f"[{','.join(replies)}]"

    async def _health(self, request: Request) -> Response:
        try:
            self._strangers.check(_address(request))
        except RateError as error:
            return _refuse(error)
        self._strangers.charge(_address(request), 0)
        try:
            self._chain.reload_if_changed()
            height = int(self._chain.ask("eth_blockNumber"), 16)
        except (AssayError, ConnectionError) as error:
            return JSONResponse({"status": "down", "cause": str(error)}, 503)
        lost = self._chain.acknowledged - height
        found = {"chain_id": self._chain.chain_id, "height": height, "lost_blocks": lost}
        return JSONResponse({"status": "waiting" if lost else "ok", **found})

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


def _refuse(error: AssayError) -> Response:
    retry = {"Retry-After": "1"} if isinstance(error, RateError) else {}
    return JSONResponse(failure(error), error.status, retry)


def _address(request: Request) -> Hashable:
    return caller_at(request.client.host if request.client else "")


async def _read(request: Request) -> bytearray:
    too_large = LimitError("too_large", f"A request has at most {MAX_BODY} bytes.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            raise too_large
    return body


def _parse(body: bytearray) -> object:
    try:
        return from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise InputError("bad_json", f"The body is not JSON: {error}.") from None
