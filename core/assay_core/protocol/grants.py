"""A token is a grant that the requester signed, and a secret that only its bearer knows.

Providers are shown the grant, so that they can check who asks. They never see the secret, so they
cannot use the token themselves.
"""

from __future__ import annotations

import base64
import secrets
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from pydantic import Field

from assay_core.base.errors import UnauthorisedError
from assay_core.base.frozen import NO_HASH, Address, Frozen, Hash, Hex, sha256
from assay_core.chain.records import Deployment, Member, Statement
from assay_core.chain.signing import Key, signer
from assay_core.privacy.accounting import Cost

if TYPE_CHECKING:
    from assay_core.chain.client import Chain

_PREFIX = "assay1_"


class Grant(Frozen):
    """A requester's signed permission for the holder of a token to ask in its name."""

    id: Hash
    """The hash of the token's secret."""
    requester: Address
    expiry: int = Field(ge=0, lt=2**37)
    limit: Cost
    """The most that requests under this grant may spend at any one provider."""
    signature: Hex = ""

    def statement(self) -> Statement:
        content = self.model_copy(update={"signature": ""}).digest()
        return Statement(kind="grant", job=NO_HASH, content=content, expiry=self.expiry)

    def holder(self, chain: Chain) -> Member:
        """The admitted member who signed this grant, if the grant still holds."""
        if signer(chain.deployment, self.statement(), self.signature) != self.requester:
            raise UnauthorisedError(
                "bad_token", f"The token was not signed by {self.requester} for this network."
            )
        if self.expiry < time.time():
            ended = datetime.fromtimestamp(self.expiry, UTC)
            raise UnauthorisedError(
                "token_expired", f"The token expired at {ended:%F %T} UTC. Run `assay token`."
            )
        member = chain.member(self.requester)
        if member is None or not member.active or member.address != self.requester:
            raise UnauthorisedError(
                "not_admitted", f"The token's key {self.requester} is not an admitted member's."
            )
        if chain.grant_revoked(self.requester, self.id):
            raise UnauthorisedError("token_revoked", f"{member.name} has revoked this token.")
        return member

    def is_revoked(self, chain: Chain) -> bool:
        """Whether the token or its member is revoked. That ends a running job; expiry does not."""
        member = chain.member(self.requester)
        return not (member and member.active) or chain.grant_revoked(self.requester, self.id)


class _Token(Frozen):
    grant: Grant
    secret: Hex


def issue(key: Key, deployment: Deployment, seconds: float, limit: Cost) -> str:
    secret = secrets.token_bytes(32)
    grant = Grant(
        id=sha256(secret), requester=key.address, expiry=int(time.time() + seconds), limit=limit
    )
    signed = grant.model_copy(update={"signature": key.sign(deployment, grant.statement())})
    token = _Token(grant=signed, secret=secret.hex()).model_dump_json().encode()
    return _PREFIX + base64.urlsafe_b64encode(token).decode().rstrip("=")


def grant_in(token: str) -> Grant:
    try:
        found = _Token.model_validate_json(
            base64.urlsafe_b64decode(token.removeprefix(_PREFIX) + "==")
        )
    except ValueError:
        raise UnauthorisedError(
            "bad_token", "The token is cut short or is none. `assay token` makes one."
        ) from None
    if sha256(bytes.fromhex(found.secret)) != found.grant.id:
        raise UnauthorisedError("bad_token", "The token's secret does not match its grant.")
    return found.grant
