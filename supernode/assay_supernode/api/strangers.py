"""The rate limit, by address, on all calls that no member has signed."""

from __future__ import annotations

import time
from contextlib import suppress

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from assay_core.base.errors import RateError, UnauthorisedError
from assay_core.base.rates import RateLimit, caller_at
from assay_core.chain.signing import signed_by
from assay_core.protocol.grants import grant_in
from assay_supernode.api.middleware import problem
from assay_supernode.chain_view import ChainView
from assay_supernode.cluster.peers import PEER_PATH, Peers

CALLS_A_SECOND = 100
"""For one address. Providers' links are counted apart, so that other calls cannot keep them out."""


class StrangerLimit:
    """It stands before all else. A member that shares a stranger's address still gets in."""

    def __init__(self, app: ASGIApp, view: ChainView, peers: Peers) -> None:
        self._app, self._view, self._peers = app, view, peers
        self._limit = RateLimit(CALLS_A_SECOND)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        call = HTTPConnection(scope)
        if not self._is_signed(call):
            caller = scope["type"], caller_at(call.client.host if call.client else "")
            try:
                self._limit.check(caller)
            except RateError as error:
                return await (await problem(call, error))(scope, receive, send)
            self._limit.charge(caller)
        return await self._app(scope, receive, send)

    def _is_signed(self, call: HTTPConnection) -> bool:
        """It asks the chain nothing. The routes decide what the caller may do."""
        with suppress(UnauthorisedError):
            if call.scope["path"] == PEER_PATH:
                return bool(self._peers.caller(call.headers))
            grant = grant_in(call.headers.get("Authorization", "").partition(" ")[2])
            member, deployment = (
                self._view.latest.member_at(grant.requester),
                self._view.chain.deployment,
            )
            return (
                member is not None
                and member.active
                and grant.expiry > time.time()
                and signed_by(deployment, grant.statement(), grant.signature, member.address)
            )
        return False
