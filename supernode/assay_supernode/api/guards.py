"""What stands before every route: limits, the token, and errors as RFC 9457 problems."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from assay_core.chain.records import Member
from assay_core.errors import AssayError, LimitError, RateError, UnauthorisedError, describe
from assay_core.frozen import Frozen
from assay_core.protocol.grants import Grant, grant_in
from assay_supernode.desk import Desk
from assay_supernode.services import Services

MAX_BODY = 64 * 2**20
CALLS_A_SECOND = 200
"""For one member, with bursts of five seconds' worth."""

_bearer = HTTPBearer(auto_error=False, description="A token from `assay token` or `assay up`.")


class ProblemDocument(Frozen):
    type: str
    title: str
    status: int
    code: str
    detail: str


PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {
        "description": "A problem, with a stable `code`.",
        "content": {"application/problem+json": {"schema": ProblemDocument.model_json_schema()}},
    }
    for status in ("4XX", "5XX")
}


@dataclass(frozen=True)
class Caller:
    member: Member
    grant: Grant
    services: Services
    desk: Desk


async def _caller(
    request: Request, token: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Caller:
    if token is None:
        raise UnauthorisedError("no_token", "Send the header `Authorization: Bearer TOKEN`.")
    state, grant = request.app.state, grant_in(token.credentials)
    member = await asyncio.to_thread(grant.holder, state.services.chain)
    now = time.monotonic()
    busy_until = max(state.busy_until.get(member.name, now), now) + 1 / CALLS_A_SECOND
    if busy_until - now > 5:
        raise RateError("too_many_requests", f"The limit is {CALLS_A_SECOND} calls a second.")
    state.busy_until[member.name] = busy_until
    return Caller(member, grant, state.services, state.desk)


Authorised = Annotated[Caller, Depends(_caller)]


class _BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = int(dict(scope.get("headers", ())).get(b"content-length", 0))
        seen = 0

        async def counted() -> Message:
            nonlocal seen
            if size <= MAX_BODY:
                message = await receive()
                seen += len(message.get("body", b""))
            if max(size, seen) > MAX_BODY:
                raise LimitError("body_too_large", f"A body may take {MAX_BODY // 2**20} MiB.")
            return message

        await self._app(scope, counted if scope["type"] == "http" else receive, send)


def guard(app: FastAPI) -> None:
    app.state.busy_until = {}
    app.add_middleware(_BodyLimit)
    for kind in (AssayError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _problem)


async def _problem(_: Request, error: Exception) -> JSONResponse:
    headers = dict(getattr(error, "headers", None) or {})
    if isinstance(error, HTTPException) and isinstance(error.__cause__, AssayError):
        error = error.__cause__
    if isinstance(error, AssayError):
        status, code, detail = error.status, error.code, error.message
    elif isinstance(error, RequestValidationError):
        status, code, detail = 422, "malformed_request", describe(error)
    else:
        assert isinstance(error, HTTPException)
        status, detail = error.status_code, error.detail
        code = "malformed_request" if status == 400 else HTTPStatus(status).name.lower()
    headers |= {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(status, {})
    document = ProblemDocument(
        type=f"urn:assay:{code}",
        title=HTTPStatus(status).phrase,
        status=status,
        code=code,
        detail=detail.encode(errors="replace").decode(),
    )
    return JSONResponse(document.model_dump(), status, headers, "application/problem+json")
