"""How the containers of compose.yaml become a network, sharing only what is public.

A member makes its key in its own volume and posts its address. The admin admits each name once,
and publishes the network file.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NoReturn

from assay.deployment.joining import found
from assay_core.base.disk import write_atomically
from assay_core.base.errors import AssayError, UnavailableError
from assay_core.base.frozen import Address, Frozen
from assay_core.chain.client import Chain
from assay_core.chain.records import Roles
from assay_core.chain.upgrade import upgrade
from assay_core.config.home import Home, Network

log = logging.getLogger(__name__)

ADDRESSES = Path("/shared/addresses")
PUBLISHED = Path("/shared/network")
"""Only the admin can write here."""
_TIMEOUT = 300


class _Application(Frozen):
    format: Literal[1] = 1
    address: Address
    roles: Roles


def administer(admin: Home, rpc: str) -> NoReturn:
    """The chain waits for the admin's address, and the members for its network file."""
    write_atomically(PUBLISHED / "admin", admin.ensure_key().address.encode())
    while not admin.network_file.exists():
        try:
            found(admin, rpc, plain_http=True)
        except UnavailableError:
            time.sleep(0.5)
    write_atomically(PUBLISHED / "network.json", admin.network_file.read_bytes())
    chain, seen = admin.chain(), set[Path]()
    _upgrade(chain, admin)
    while True:
        for path in sorted(set(ADDRESSES.glob("*.json")) - seen):
            try:
                _admit(chain, path)
            except UnavailableError as error:
                log.warning("%s", error)
                continue
            except (AssayError, ValueError) as error:
                log.warning("Did not admit %s: %s", path.stem, error)
            seen.add(path)
        time.sleep(0.2)


def _upgrade(chain: Chain, admin: Home) -> None:
    """The volumes may be an earlier release's, and the chain may still be starting."""
    while True:
        try:
            if upgrade(chain, admin.key.address).took_over:
                log.info("Moved the network to this release's contract.")
            return
        except UnavailableError as error:
            log.warning("%s", error)
            time.sleep(0.5)


def _admit(chain: Chain, path: Path) -> None:
    """A name that the chain knows is left alone, so that a revocation outlasts a restart."""
    if all(member.name != path.stem for member in chain.members()):
        applicant = _Application.model_validate_json(path.read_bytes())
        chain.admit(applicant.address, path.stem, applicant.roles, organisation=path.stem)
        log.info("Admitted %s", path.stem)


def enrol(home: Home, name: str, roles: Roles) -> None:
    """Return once this container's key is admitted."""
    application = _Application(address=home.ensure_key().address, roles=roles)
    write_atomically(ADDRESSES / f"{name}.json", application.model_dump_json().encode())
    _await("the admin's network file", (PUBLISHED / "network.json").exists)
    if not home.network_file.exists():
        home.join(Network.load(PUBLISHED / "network.json"))
    chain = home.chain()
    _await("admission", lambda: any(member.name == name for member in chain.members()))
    if chain.member(home.key.address) is None:
        raise UnavailableError(
            "name_taken",
            f"The chain knows {name} by another key. If its volume was lost, give it a new name, "
            "or start afresh with `docker compose down --volumes`.",
        )


def _await(what: str, ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _TIMEOUT
    while not ready():
        if time.monotonic() > deadline:
            raise UnavailableError(
                "start_failed", f"Gave up waiting for {what}. See `docker compose logs admin`."
            )
        time.sleep(0.2)
