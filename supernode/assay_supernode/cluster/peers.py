"""Calls to the other supernodes, at the URLs that they announce. Calls and replies are signed."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping

import httpx

from assay_core.base.errors import AssayError, LimitError, ProtocolError, UnauthorisedError
from assay_core.base.frozen import NO_HASH, canonical, sha256
from assay_core.chain.history import History
from assay_core.chain.records import Member, Statement
from assay_core.chain.signing import Key, signer
from assay_core.config.home import Network, host_of, is_loopback, serving
from assay_core.protocol.job import MAX_SKEW
from assay_core.protocol.wire import MAX_MESSAGE, pack, unpack
from assay_supernode.cluster.messages import Call, Envelope, Ping, Reply

log = logging.getLogger(__name__)

PEER_PATH = "/v1/peer"
PROOF = "Assay-Proof"
"""The header that holds a body's hash, an expiry and the signature over both."""
CALL_SECONDS = 10.0


class Peers:
    """The other supernodes, and since when each has been silent."""

    def __init__(self, network: Network, key: Key, latest: Callable[[], History]) -> None:
        self._network, self._key, self._latest = network, key, latest
        self._clients: dict[str, httpx.AsyncClient] = {}
        self._lost: dict[str, float] = {}

    @property
    def others(self) -> dict[str, Member]:
        members = serving(self._latest().members.values())
        return {m.name: m for m in members if m.address != self._key.address}

    @property
    def present(self) -> list[str]:
        """Those whose last call did not fail."""
        return [name for name in self.others if name not in self._lost]

    def away_for(self, name: str) -> float:
        if name not in self.others:
            self._lost.setdefault(name, time.monotonic())
        return time.monotonic() - self._lost[name] if name in self._lost else 0.0

    async def answers(self, name: str) -> bool:
        return name in self.present and await self.call(name, Ping()) is not None

    async def call(self, name: str, call: Call, seconds: float = CALL_SECONDS) -> Reply | None:
        """None if no sound reply comes in time."""
        if (member := self.others.get(name)) is None:
            return None
        try:
            async with asyncio.timeout(seconds):
                reply = await self._post(member, call)
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError, AssayError) as error:
            if name not in self._lost:
                cause = str(error) or type(error).__name__
                log.warning("%s at %s does not answer: %s", name, member.url, cause)
                self._lost[name] = time.monotonic()
            return None
        self._found(name)
        return reply

    def caller(self, headers: Mapping[str, str]) -> tuple[str, str]:
        """The supernode that signed a call to this one, and the hash of the body that it sent."""
        address, content = self._check(headers, "call", self._key.address)
        history = self._latest()
        member = history.member_at(address)
        if not (
            member and member.address == address and member.active and "supernode" in member.roles
        ):
            raise UnauthorisedError("not_admitted", "The call is no admitted supernode's.")
        self._found(member.name)
        return member.name, content

    def prove_reply(self, call: Mapping[str, str], body: bytes) -> dict[str, str]:
        return self._prove("reply", call[PROOF], body)

    def _found(self, name: str) -> None:
        if self._lost.pop(name, None):
            log.info("%s is back", name)

    async def _post(self, member: Member, call: Call) -> Reply:
        body = pack(Envelope(body=call))
        headers, client = self._prove("call", member.address, body), self._client(member.url)
        async with client.stream("POST", PEER_PATH, content=body, headers=headers) as response:
            content = await read_all(response.aiter_raw())
        if response.is_error:
            raise ProtocolError("refused", f"HTTP {response.status_code}: {content[:300]!r}")
        signed = self._check(response.headers, "reply", headers[PROOF])
        if signed != (member.address, await asyncio.to_thread(sha256, content)):
            raise ProtocolError("wrong_supernode", f"The reply is not signed by {member.name}.")
        return unpack(Reply, content)

    def _client(self, url: str) -> httpx.AsyncClient:
        if url not in self._clients:
            self._clients[url] = httpx.AsyncClient(
                base_url=url,
                verify=self._network.tls(url) or False,  # Plain HTTP has nothing to verify.
                trust_env=not is_loopback(host_of(url)),
                timeout=None,
                limits=httpx.Limits(max_connections=None, keepalive_expiry=3),
            )
        return self._clients[url]

    def _prove(self, kind: str, context: str, body: bytes) -> dict[str, str]:
        content, expiry = sha256(body), int(time.time()) + MAX_SKEW
        statement = _statement(kind, context, content, expiry)
        return {PROOF: f"{content} {expiry} {self._key.sign(self._network.deployment, statement)}"}

    def _check(self, headers: Mapping[str, str], kind: str, context: str) -> tuple[str, str]:
        try:
            content, expiry, signature = headers[PROOF].split(" ")
            statement = _statement(kind, context, content, int(expiry))
        except (KeyError, ValueError):
            raise UnauthorisedError("bad_signature", f"The {kind} is not signed.") from None
        if kind == "call" and abs(skew := statement.expiry - MAX_SKEW - time.time()) > MAX_SKEW:
            raise UnauthorisedError(
                "clock_skew", f"The caller's clock is {skew:+.0f} s off. Check both clocks."
            )
        return signer(self._network.deployment, statement, signature), content


async def read_all(chunks: AsyncIterator[bytes]) -> bytes:
    content = bytearray()
    async for chunk in chunks:
        content += chunk
        if len(content) > MAX_MESSAGE:
            raise LimitError("too_large", f"A message may take {MAX_MESSAGE // 2**20} MiB.")
    return bytes(content)


def _statement(kind: str, context: str, content: str, expiry: int) -> Statement:
    """A call names the supernode that it is for, and a reply names its call."""
    bound = sha256(canonical([context, content]))
    return Statement(kind=f"peer {kind}", job=NO_HASH, content=bound, expiry=expiry)
