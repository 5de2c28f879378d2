"""The route that other supernodes call. It takes no token: each call is signed."""

from __future__ import annotations

import asyncio

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from assay_core.base.errors import AssayError, UnauthorisedError
from assay_core.base.frozen import sha256
from assay_core.protocol.wire import pack, unpack
from assay_supernode.cluster.messages import Call, Cancel, Envelope, Fetch, Find, Keep, Reply, Since
from assay_supernode.cluster.peers import PEER_PATH, Peers, read_all
from assay_supernode.requests.service import RequestService
from assay_supernode.storage.store import Store


class PeerRoute:
    """It stands before the REST API's guards, and like them reads no stranger's body."""

    def __init__(self, app: ASGIApp, peers: Peers, store: Store, requests: RequestService) -> None:
        self._app, self._peers, self._store, self._requests = app, peers, store, requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] != PEER_PATH:
            return await self._app(scope, receive, send)
        try:
            response = await self._respond(Request(scope, receive))
        except AssayError as error:
            response = PlainTextResponse(f"{error.code}: {error}", error.status)
        except ClientDisconnect:
            return None
        return await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        sender, content = self._peers.caller(request.headers)
        if sha256(body := await read_all(request.stream())) != content:
            raise UnauthorisedError("bad_signature", "The body is not the one that was signed.")
        reply = await _answer(self._store, self._requests, sender, unpack(Envelope, body).body)

        def signed() -> Response:
            packed = pack(reply)
            return Response(packed, headers=self._peers.prove_reply(request.headers, packed))

        return await asyncio.to_thread(signed)


async def _answer(store: Store, requests: RequestService, sender: str, call: Call) -> Reply:
    match call:
        case Keep():
            await requests.replication.accept(sender, call.replica)
        case Since():
            return await asyncio.to_thread(requests.replication.since, call.changed)
        case Cancel():
            await requests.end_as_cancelled(call.request)
        case Find():
            return await asyncio.to_thread(requests.replication.find, call)
        case Fetch(kind="model"):
            return Reply(model=await asyncio.to_thread(store.model, call.name))
        case Fetch(kind="job"):
            return Reply(transcript=await asyncio.to_thread(store.job, call.name))
        case Fetch():
            return Reply(transcript=await asyncio.to_thread(store.transcript, call.name))
    return Reply()
