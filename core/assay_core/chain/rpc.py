"""JSON-RPC over HTTP, patient with a chain that is restarting."""

from __future__ import annotations

import logging
import ssl
import time
from collections.abc import Iterator
from typing import Any

import httpx

from assay_core.chain import abi
from assay_core.errors import AssayError, InputError, RefusedError, UnavailableError

log = logging.getLogger(__name__)

PATIENCE = 20.0
"""Seconds for which an unreachable chain is tried again."""
_NOTICE_SECONDS = 1.0

Call = tuple[str, list[Any]]
"""A method and its parameters."""


class Rpc:
    def __init__(self, url: str, verify: ssl.SSLContext | bool = True) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InputError("bad_url", "The chain's address must be an http or https URL.")
        self.name = f"{self._url.scheme}://{self._url.netloc.decode()}"
        """The address without its password or path, either of which may be a secret."""
        self._outage_logged = False
        local = self._url.host in ("127.0.0.1", "::1", "localhost")
        self._http = httpx.Client(
            verify=verify if self._url.scheme == "https" else False,  # Loading CAs takes time.
            trust_env=not local,
            timeout=httpx.Timeout(60, connect=5),
        )

    def call(self, method: str, *params: Any) -> Any:
        return result_of(self.batch((method, list(params)))[0])

    def batch(self, *calls: Call) -> list[dict[str, Any]]:
        """The replies, in the order of the calls. Each call must be safe to repeat."""
        body = [
            {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            for number, (method, params) in enumerate(calls)
        ]
        response = self._post(body)
        try:
            replies = {reply["id"]: reply for reply in response.json()}
            return [replies[number] for number in range(len(calls))]
        except (ValueError, LookupError, TypeError):
            raise UnavailableError(
                "chain_error",
                f"{self.name} does not answer as an Ethereum endpoint does "
                f"(HTTP {response.status_code}: {response.text[:200]!r}). Check the address.",
            ) from None

    def close(self) -> None:
        self._http.close()

    def _post(self, body: object) -> httpx.Response:
        for elapsed in attempts(PATIENCE):
            if elapsed > _NOTICE_SECONDS and not self._outage_logged:
                self._outage_logged = True
                log.warning("Waiting for the chain at %s, which does not answer.", self.name)
            try:
                response = self._http.post(self._url, json=body)
            except httpx.TransportError as error:
                cause = str(error) or type(error).__name__
                if "CERTIFICATE_VERIFY_FAILED" in cause:
                    raise UnavailableError(
                        "bad_certificate",
                        f"The certificate of the chain at {self.name} is not trusted: {cause}. "
                        "Check the host name and the consortium's CA.",
                    ) from error
                continue
            if response.status_code not in (429, 502, 503, 504):
                self._outage_logged = False
                return response
            cause = f"HTTP {response.status_code}: {response.text[:200]}"
        raise UnavailableError(
            "chain_unreachable",
            f"The chain at {self.name} did not answer within {PATIENCE:.0f} s ({cause}). "
            "Check that it runs and that the address is right.",
        )


def attempts(seconds: float) -> Iterator[float]:
    """The time since the first attempt: at once, then after growing pauses of at most 0.1 s."""
    start, pause = time.monotonic(), 0.002
    yield 0.0
    while (elapsed := time.monotonic() - start) < seconds:
        time.sleep(pause)
        pause = min(2 * pause, 0.1)
        yield elapsed


def result_of(reply: dict[str, Any]) -> Any:
    if reply.get("error"):
        raise _named(reply["error"])
    return reply.get("result")


def _named(error: dict[str, Any]) -> AssayError:
    data, message = error.get("data"), str(error.get("message"))
    if isinstance(data, dict) and "assay" in data:  # The gate names its own causes.
        kind = UnavailableError if error.get("code") == -32603 else RefusedError
        return kind(str(data["assay"]), message)
    try:
        refusal = abi.decode_refusal(bytes.fromhex(str(data).removeprefix("0x")))
    except ValueError:
        refusal = None
    if refusal is None and "revert" in message.lower():
        refusal = RefusedError("reverted", f"The contract refused without a cause: {message}")
    return refusal or UnavailableError("chain_error", f"The chain answered: {message}")
