"""What is checked before a server starts, so that a mistake is named and nothing is announced."""

from __future__ import annotations

import socket
import ssl
from dataclasses import dataclass
from pathlib import Path

from assay_core.base.errors import InputError, RefusedError, UnavailableError
from assay_core.config.home import is_loopback


@dataclass(frozen=True)
class Listener:
    """Where a server listens, and with which certificate."""

    host: str
    port: int
    certificate: Path | None = None
    private_key: Path | None = None
    plain_http: bool = False

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.certificate else 'http'}://{host}:{self.port}"

    def check(self) -> None:
        if self.certificate and self.private_key:
            _check_pair(self.certificate, self.private_key)
        elif self.certificate or self.private_key:
            raise InputError("bad_certificate", "TLS needs both --certificate and --private-key.")
        elif not (self.plain_http or is_loopback(self.host)):
            raise RefusedError(
                "plain_http",
                f"Traffic to {self.host} would not be encrypted. Give --certificate and "
                "--private-key, or allow plain HTTP with --plain-http.",
            )
        self.bind().close()

    def bind(self) -> socket.socket:
        """The socket does not listen yet, so no client can connect to it."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            with socket.socket(family, proto=socket.IPPROTO_TCP) as bound:
                bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                bound.bind((self.host, self.port))
                return bound.dup()
        except (OSError, TypeError) as error:
            cause = str(error).rpartition("] ")[2]
            raise UnavailableError(
                "cannot_listen",
                f"Cannot listen on {self.host}:{self.port}: {cause}. Check --host and --port.",
            ) from None


def _check_pair(certificate: Path, private_key: Path) -> None:
    for path in (certificate, private_key):
        path.open("rb").close()  # Unlike the error from `ssl`, this one names the file.
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(certificate, private_key, password=b"")
    except ssl.SSLError:
        raise InputError(
            "bad_certificate",
            f"{certificate} and {private_key} are not a certificate and its own unencrypted key, "
            "both in PEM.",
        ) from None
