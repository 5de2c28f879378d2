"""A member's folder: its key, and the network file that says how to reach the others."""

from __future__ import annotations

import ipaddress
import json
import os
import ssl
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from pydantic import ValidationError

from assay_core.chain.records import Deployment, Member
from assay_core.chain.signing import Key
from assay_core.disk import write_atomically
from assay_core.errors import InputError, NotFoundError, RefusedError, StorageError, describe
from assay_core.frozen import Frozen

if TYPE_CHECKING:
    from assay_core.chain.client import Chain


class Network(Frozen):
    """All that a member needs to join. It holds no secret."""

    format: Literal[1] = 1
    rpc: str
    deployment: Deployment
    supernodes: tuple[str, ...] = ()
    """Where a requester asks. Providers take the supernodes' URLs from the chain."""
    authority: str | None = None
    """The consortium's own certificate authority, in PEM."""
    plain_http: bool = False
    """Allow unencrypted connections to addresses other than loopback."""

    @classmethod
    def load(cls, path: Path) -> Network:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise InputError("bad_network_file", f"{path}: {describe(error)}") from None

    def chain(self, key: Key | None = None, rpc: str | None = None) -> Chain:
        from assay_core.chain.client import Chain

        rpc = rpc or self.rpc
        # Plain HTTP has nothing to verify, and need not load any certificates.
        return Chain(rpc, self.deployment, key, verify=self.tls(rpc) or False)

    def tls(self, url: str) -> ssl.SSLContext | None:
        """How to secure a connection to `url`, or None where plain HTTP is allowed."""
        parts = urlsplit(url)
        if parts.scheme == "https":
            return ssl.create_default_context(cadata=self.authority)
        if self.plain_http or is_loopback(parts.hostname or ""):
            return None
        raise RefusedError(
            "plain_http",
            f"{url} is neither loopback nor https. Use TLS, or set plain_http in network.json.",
        )


class Home:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.key_file = folder / "key.json"
        self.network_file = folder / "network.json"
        self.token_file = folder / "token"

    @cached_property
    def key(self) -> Key:
        from eth_keyfile.keyfile import decode_keyfile_json

        if not self.key_file.exists():
            raise NotFoundError("no_key", f"{self.folder} has no key. Run `assay init`.")
        try:
            return Key(decode_keyfile_json(json.loads(self.key_file.read_bytes()), _password()))
        except (ValueError, KeyError) as error:
            raise StorageError(
                "key_locked", f"Cannot open {self.key_file} ({error}). Check ASSAY_KEY_PASSWORD."
            ) from None

    def ensure_key(self) -> Key:
        """Make a key, unless there is one."""
        if not self.key_file.exists():
            self.key = Key.generate()
            save_key(self.key_file, self.key)
        return self.key

    @cached_property
    def network(self) -> Network:
        if not self.network_file.exists():
            raise NotFoundError(
                "no_network",
                f"{self.folder} belongs to no network. Run `assay up` or `assay join`, "
                "or name another folder with --home.",
            )
        return Network.load(self.network_file)

    def join(self, network: Network) -> None:
        write_atomically(self.network_file, network.model_dump_json(indent=2).encode())
        self.network = network

    def chain(self) -> Chain:
        """A client that sends with this member's key."""
        return self.network.chain(self.key)

    def announce(self, chain: Chain, url: str = "") -> Member:
        """Put this member's exchange key and URL on the chain, unless they stand there."""
        from assay_core.protocol.details import exchange_key, public_hex

        member, public = chain.member(self.key.address), public_hex(exchange_key(self.key))
        if member is None or not member.active or member.address != self.key.address:
            raise RefusedError(
                "not_admitted",
                f"The key {self.key.address} is not admitted. Ask the consortium's admin to run "
                "`assay admin admit`.",
            )
        if (member.exchange_key, member.url) != (public, url):
            chain.announce(public, url)
        return member


def save_key(path: Path, key: Key) -> None:
    """Write a standard Ethereum keystore. Stretching an empty password would protect nothing."""
    from eth_keyfile.keyfile import create_keyfile_json

    password = _password()
    keystore = create_keyfile_json(
        key.secret, password, kdf="scrypt", iterations=2**18 if password else 2
    )
    write_atomically(path, json.dumps(keystore).encode())


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _password() -> bytes:
    return os.environ.get("ASSAY_KEY_PASSWORD", "").encode()
