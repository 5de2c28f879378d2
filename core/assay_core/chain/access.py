"""What a caller shows the gate in order to read the chain.

A member signs the gate's challenge with its key, which works whatever the clocks say. Anyone else
shows a read token that a member signed. Both are EIP-191 messages, so neither can be taken for a
transaction or for anything that the contract accepts.
"""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from assay_core.base.errors import UnauthorisedError
from assay_core.base.frozen import Address, Hash
from assay_core.chain.signing import Key, keccak, recover

READER_HEADER = "Assay-Reader"
"""Holds a read token, or a signed challenge."""
GATE_HEADER = "Assay-Gate"
"""Is in every reply of the gate."""
CHALLENGE_HEADER, CHALLENGE_SCHEME = "WWW-Authenticate", "Assay "
REFUSALS = ("no_token", "bad_token", "not_admitted", "not_admin", "token_expired", "token_revoked")
"""The codes with which the gate refuses a caller."""
NEVER = 2**40 - 1
_TOKEN_PREFIX = "read1_"


@dataclass(frozen=True)
class Credentials:
    """The keys and read tokens to try, in order. They are loaded only if a gate asks for one."""

    load: Callable[[], Iterable[Key | str]] = field(default=tuple, compare=False)

    def after(self, first: Key | str | None) -> Credentials:
        """These, with `first` tried before them."""

        def load() -> Iterable[Key | str]:
            yield from [first] if first else []
            yield from self.load()

        return Credentials(load)


class Reader(NamedTuple):
    """Who signed a credential. A read token also has the grant that revokes it, and an expiry."""

    signer: Address
    grant: Hash | None = None
    expiry: int = NEVER


def read_token(key: Key, chain_id: int, grant: Hash, expiry: int) -> str:
    """Lets its bearer read the chain, and do nothing else in the signer's name."""
    signature = key.sign_digest(_token_digest(chain_id, grant, expiry))
    content = bytes.fromhex(grant) + expiry.to_bytes(5) + signature
    return _TOKEN_PREFIX + base64.urlsafe_b64encode(content).decode()


def read_url(rpc: str, token: str) -> str:
    """The endpoint's URL with a read token, for tools that can send no header."""
    return f"{rpc.partition('/' + _TOKEN_PREFIX)[0].rstrip('/')}/{token}"


def token_in(path: str) -> str | None:
    last = path.rstrip("/").rpartition("/")[2]
    return last if last.startswith(_TOKEN_PREFIX) else None


def answer(key: Key, challenge: str) -> str:
    return f"{challenge}.{key.sign_digest(_challenge_digest(challenge)).hex()}"


def reader_of(credential: str, chain_id: int, challenges: Iterable[str]) -> Reader:
    """A credential that was changed, or made for another chain, has a signer that nobody knows."""
    challenge, _, signature = credential.partition(".")
    try:
        if credential.startswith(_TOKEN_PREFIX):
            content = base64.urlsafe_b64decode(credential.removeprefix(_TOKEN_PREFIX))
            grant, expiry = content[:32].hex(), int.from_bytes(content[32:37])
            signer = recover(_token_digest(chain_id, grant, expiry), content[37:])
            return Reader(signer, grant, expiry)
        if challenge in challenges:
            return Reader(recover(_challenge_digest(challenge), bytes.fromhex(signature)))
    except (ValueError, UnauthorisedError):
        pass
    raise UnauthorisedError(
        "bad_token", "This is not a whole read token. `assay token --read-only` makes one."
    )


def _token_digest(chain_id: int, grant: Hash, expiry: int) -> bytes:
    return _digest(f"Assay: read chain {chain_id} until {expiry}, under grant {grant}")


def _challenge_digest(challenge: str) -> bytes:
    return _digest(f"Assay: answer challenge {challenge}")


def _digest(text: str) -> bytes:
    message = text.encode()
    return keccak(b"\x19Ethereum Signed Message:\n%d%s" % (len(message), message))
