"""A signed request, or order. With it, a provider need not take a supernode's word for a task.

It is signed with a key that belongs to one token, and that never leaves the requester's machine.
"""

from __future__ import annotations

import secrets
import time

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import Field

from assay_core.base.errors import UnauthorisedError
from assay_core.base.frozen import Frozen, Hash, Hex
from assay_core.workflows.question import Question
from assay_core.workflows.registry import AnyQuestion

HEADER = "Assay-Signature"
_DELIVERY_SECONDS = 180
"""An order outlives its request's timeout by this much, for repeated posts and skewed clocks."""


class Order(Frozen):
    """One request, as its requester signed it. It pays for one job at each provider."""

    question: AnyQuestion
    nonce: Hash
    expiry: int = Field(ge=0, lt=2**37)
    signature: Hex = ""

    @property
    def id(self) -> str:
        return self.model_copy(update={"signature": ""}).digest()

    @property
    def header(self) -> str:
        """What a supernode needs beside the request's body."""
        return f"{self.nonce}.{self.expiry}.{self.signature}"

    @classmethod
    def signed(cls, question: Question, key: Ed25519PrivateKey) -> Order:
        expiry = int(time.time()) + question.timeout + _DELIVERY_SECONDS
        order = cls(question=_for_owners(question), nonce=secrets.token_hex(32), expiry=expiry)
        return order.model_copy(update={"signature": key.sign(order.id.encode()).hex()})

    @classmethod
    def received(cls, question: Question, header: str) -> Order:
        try:
            nonce, expiry, signature = header.split(".")
            return cls(
                question=_for_owners(question), nonce=nonce, expiry=int(expiry), signature=signature
            )
        except ValueError:
            raise unsigned(f"Its header {HEADER} is missing or malformed.") from None

    def verify(self, signer: str) -> None:
        try:
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signer))
            key.verify(bytes.fromhex(self.signature), self.id.encode())
        except (InvalidSignature, ValueError):
            raise unsigned("The signature is of another request, or by another key.") from None
        if self.expiry < time.time():
            raise unsigned("Its signature has expired. Check the requester's clock.")


def unsigned(cause: str) -> UnauthorisedError:
    return UnauthorisedError("unsigned_request", f"The requester did not sign this. {cause}")


def _for_owners(question: Question) -> Question:
    """Owners need not learn the requester's rows, its own columns or its search."""
    return question.without_rows().with_query_columns(()).model_copy(update={"about": ""})
