"""A token is a grant that the requester signed, and a secret that only its bearer knows.

Providers are shown the grant, so that they can check who asks. They never see the secret, so they
cannot use the token themselves. A token also holds a read token, which is all that the gate sees.

A supernode that has seen a token could invent tasks under it. So each token has a signing form: a
second grant with the same id and limit, which holds only for requests that one key has signed. That
key follows the token after a dot, and a client never sends it.
"""

from __future__ import annotations

import base64
import re
import secrets
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field

from assay_core.base.errors import UnauthorisedError
from assay_core.base.frozen import NO_HASH, Address, Frozen, Hash, Hex, sha256
from assay_core.chain.access import read_token
from assay_core.chain.records import Deployment, Member, Statement
from assay_core.chain.signing import Key, signer
from assay_core.privacy.accounting import Cost
from assay_core.protocol.orders import Order, unsigned

if TYPE_CHECKING:
    from assay_core.chain.client import Chain

_PREFIX = "assay1_"


class Grant(Frozen):
    """A member's signed leave to ask in its name."""

    """A requester's signed permission for the holder of a token to ask in its name."""

    id: Hash
    """The hash of the token's secret."""
    requester: Address
    expiry: int = Field(ge=0, lt=2**37)
    limit: Cost
    """The most that requests under this grant may spend at any one provider."""
    signature: Hex = ""
    signer: Hash | None = None
    """The public key that must sign each request under this grant, if any."""
    order: Order | None = None
    """The request in hand. It is `signer` that signs this, and not the member."""

    def statement(self) -> Statement:
        content = self.model_copy(update={"signature": "", "order": None}).digest()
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

    def verified_order(self) -> Order | None:
        """The signed request. None only if this grant needs none."""
        if self.signer is None:
            return None
        if self.order is None:
            raise unsigned("Its token holds only for signed requests.")
        self.order.verify(self.signer)
        return self.order

    def is_revoked(self, chain: Chain) -> bool:
        """Whether the token or its member is revoked. That ends a running job; expiry does not."""
        member = chain.member(self.requester)
        return not (member and member.active) or chain.grant_revoked(self.requester, self.id)


class _Token(Frozen):
    grant: Grant
    secret: Hex
    reader: str = ""


def issue(key: Key, deployment: Deployment, seconds: float, limit: Cost) -> str:
    secret = secrets.token_bytes(32)
    grant = Grant(
        id=sha256(secret), requester=key.address, expiry=int(time.time() + seconds), limit=limit
    )
    return _signed_token(key, deployment, grant, secret.hex())


def signing_form(key: Key, deployment: Deployment, token: str) -> str:
    found, own = _parsed(token), Ed25519PrivateKey.generate()
    grant = found.grant.model_copy(update={"signer": own.public_key().public_bytes_raw().hex()})
    return f"{_signed_token(key, deployment, grant, found.secret)}.{own.private_bytes_raw().hex()}"


def split(token: str) -> tuple[str, Ed25519PrivateKey | None]:
    """The part of a token that is sent, and the key of a signing token."""
    bearer, dot, key = token.partition(".")
    try:
        return bearer, Ed25519PrivateKey.from_private_bytes(bytes.fromhex(key)) if dot else None
    except ValueError:
        raise _malformed() from None


def _signed_token(key: Key, deployment: Deployment, grant: Grant, secret: str) -> str:
    signed = grant.model_copy(update={"signature": key.sign(deployment, grant.statement())})
    reader = read_token(key, deployment.chain_id, grant.id, grant.expiry)
    content = _Token(grant=signed, secret=secret, reader=reader)
    token = content.model_dump_json(exclude_none=True).encode()
    return _PREFIX + base64.urlsafe_b64encode(token).decode().rstrip("=")


def grant_in(token: str) -> Grant:
    if "." in token:
        raise UnauthorisedError(
            "bad_token",
            "The token is damaged, or is a signing token. Only the command and Python take those. "
            "Revoke one that was sent whole.",
        )
    return _parsed(token).grant


def read_token_in(token: str) -> str | None:
    """None for a token of Assay 0.1.0, and for text that is no token."""
    try:
        reader = _parsed(split(token.strip())[0]).reader
    except UnauthorisedError:
        return None
    return reader if re.fullmatch(r"[\w=-]+", reader, re.ASCII) else None


def _parsed(token: str) -> _Token:
    try:
        found = _Token.model_validate_json(
            base64.urlsafe_b64decode(token.removeprefix(_PREFIX) + "==")
        )
    except ValueError:
        raise _malformed() from None
    if sha256(bytes.fromhex(found.secret)) != found.grant.id:
        raise UnauthorisedError("bad_token", "The token's secret does not match its grant.")
    return found


def _malformed() -> UnauthorisedError:
    return UnauthorisedError(
        "bad_token", "The token is cut short or is none. `assay token` makes one."
    )
