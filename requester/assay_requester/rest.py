"""Calls to the supernodes' REST API. Where one does not answer, the next is tried."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import httpx

from assay_core import errors
from assay_core.errors import AssayError, InputError, UnavailableError
from assay_core.home import Network

_KINDS = {kind.status: kind for kind in errors.AssayError.__subclasses__()}
_RETURN_SECONDS = 60.0


class Rest:
    def __init__(self, network: Network, token: str) -> None:
        if not network.supernodes:
            raise InputError("bad_network_file", "The network file names no supernode.")
        if not (token.isascii() and token.isprintable()):
            raise errors.UnauthorisedError("bad_token", "The token holds foreign characters.")
        self._clients = [
            httpx.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {token}".strip()},
                verify=network.tls(url) or False,  # Plain HTTP need not load any certificates.
                timeout=httpx.Timeout(300, connect=5),
            )
            for url in network.supernodes
        ]

    def call(self, method: str, path: str, body: Any = None, **query: Any) -> bytes:
        with closing(self._send(method, path, body, query)) as response:
            try:
                return response.read()
            except httpx.TransportError as error:
                raise _unreachable([f"{response.url}: {error}"]) from None

    def events(self, path: str) -> Iterator[tuple[str, str]]:
        """Server-sent events, as (name, data). A broken stream is taken up again from its start."""
        heard = time.monotonic()
        while True:
            try:
                with closing(self._send("GET", path, None, {})) as response:
                    for line in _lines(response):
                        heard = time.monotonic()
                        if line.startswith("event: "):
                            name = line.removeprefix("event: ")
                        elif line.startswith("data: "):
                            yield name, line.removeprefix("data: ")
            except httpx.TransportError:
                heard = time.monotonic()
            except UnavailableError:
                if time.monotonic() - heard > _RETURN_SECONDS:
                    raise
            time.sleep(0.5)

    def close(self) -> None:
        for client in self._clients:
            client.close()

    def _send(self, method: str, path: str, body: Any, query: dict[str, Any]) -> httpx.Response:
        causes = []
        for client in list(self._clients):
            request = client.build_request(method, path, json=body, params=query)
            try:
                response = client.send(request, stream=True)
            except httpx.TransportError as error:
                causes.append(f"{client.base_url}: {error or type(error).__name__}")
                continue
            self._clients.sort(key=lambda other: other is not client)
            if response.is_error:
                with closing(response):
                    raise _problem(response)
            return response
        raise _unreachable(causes)


def _lines(response: httpx.Response) -> Iterator[str]:
    """Only a line feed ends a line. Users' text may hold Unicode's other line ends."""
    rest = b""
    for chunk in response.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        yield from (line.decode() for line in lines)


def _problem(response: httpx.Response) -> AssayError:
    try:
        problem = json.loads(response.read())
        return _KINDS.get(response.status_code, AssayError)(problem["code"], problem["detail"])
    except (ValueError, KeyError, TypeError):
        return _unreachable([f"{response.url} answered with HTTP {response.status_code}"])


def _unreachable(causes: list[str]) -> UnavailableError:
    if any("CERTIFICATE_VERIFY_FAILED" in cause for cause in causes):
        return UnavailableError(
            "bad_certificate",
            f"A supernode's certificate is not trusted ({'; '.join(causes)}). "
            "Check its host name and the consortium's authority in network.json.",
        )
    return UnavailableError(
        "supernode_unreachable",
        f"No supernode answers ({'; '.join(causes)}). For a testbed, run `assay up`.",
    )
