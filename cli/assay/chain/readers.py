"""Who may use the gate: the admin, active members, and the bearers of their read tokens."""

from __future__ import annotations

import hmac
import secrets
import time
from contextlib import suppress
from typing import Any

from assay.chain.anvil import AnvilError
from assay.chain.journaled import JournaledChain
from assay_core.base.errors import AssayError, UnauthorisedError
from assay_core.base.frozen import Address
from assay_core.chain import abi
from assay_core.chain.access import Reader, reader_of
from assay_core.chain.events import MEMBERSHIP

CHALLENGE_SECONDS = 600
"""How often the challenge changes. The one before it is still accepted."""
_CHANGES = ["OwnershipTransferStarted", *(event.__name__ for event in MEMBERSHIP)]


class Readers:
    """Judges credentials by the contracts' present state, so a revocation counts at once."""

    def __init__(self, chain: JournaledChain, founder: Address) -> None:
        """`founder` creates the first contract. It reads until it has handed its role over."""
        self._chain, self._founder = chain, founder.lower()
        self._secret = secrets.token_bytes(32)
        self._height = -1
        self._created: dict[Address, None] = {}
        self._contracts: list[Address] = []
        self._all_admins: set[Address] = set()
        self._admins: set[Address] = set()
        self._allowed: set[Address] = set()
        self._revoked_names: dict[Address, str] = {}
        self._revoked_grants: dict[Reader, bool] = {}

    @property
    def admins(self) -> set[Address]:
        self._refresh()
        return self._admins

    def challenges(self) -> list[str]:
        """The present challenge, and the one before it."""
        period = int(time.monotonic() // CHALLENGE_SECONDS)
        periods = (b"%d" % period, b"%d" % (period - 1))
        return [hmac.digest(self._secret, each, "sha256")[:16].hex() for each in periods]

    def admit(self, *credentials: str | None) -> Reader:
        """The reader of the first credential that holds. If none does, the last one's fault."""
        refusal = UnauthorisedError(
            "no_token",
            "This chain is for members only. Use a member's home, a new token from `assay token`, "
            "or the URL that `assay token --read-only` prints.",
        )
        for credential in filter(None, credentials):
            try:
                return self._check(reader_of(credential, self._chain.chain_id, self.challenges()))
            except UnauthorisedError as error:
                refusal = error
        raise refusal

    def _check(self, reader: Reader) -> Reader:
        self._refresh()
        if reader.signer not in self._allowed:
            name = self._revoked_names.get(reader.signer)
            if not name and reader.signer in self._all_admins:
                raise UnauthorisedError(
                    "not_admin", "This key has handed the admin's role over, and is no member's."
                )
            raise UnauthorisedError(
                "not_admitted",
                f"The consortium's admin has revoked {name}. Ask it why."
                if name
                else f"The key {reader.signer} is not admitted. Ask the consortium's admin to run "
                "`assay admin admit`.",
            )
        if reader.expiry < time.time():
            raise UnauthorisedError("token_expired", "The token has expired. Ask for a new one.")
        if reader.grant and reader not in self._revoked_grants:
            self._revoked_grants[reader] = any(
                self._read(contract, "grantRevoked", reader.signer, reader.grant)
                for contract in self._contracts
            )
        if self._revoked_grants.get(reader):
            raise UnauthorisedError("token_revoked", "The token's issuer has revoked it.")
        return reader

    def _refresh(self) -> None:
        height = self._chain.height
        if height == self._height:
            return
        if height < self._height:
            self._height, self._created, self._all_admins = -1, {}, set()
        span = {"fromBlock": hex(self._height + 1), "toBlock": hex(height)}
        logs = self._chain.ask("eth_getLogs", {"topics": [list(map(abi.topic, _CHANGES))], **span})
        for log in logs:
            if log["topics"][0] == abi.topic("AdminChanged"):  # A contract's first event.
                self._created[log["address"].lower()] = None
                self._all_admins.add("0x" + log["topics"][-1][-40:])
        if logs or self._height < 0:
            self._read_members()
        self._height = height

    def _read_members(self) -> None:
        contracts, networks, members, admins, offered = [], set(), [], set(), set()
        for at in self._created:
            with suppress(AnvilError, AssayError, ValueError):  # It is not one of Assay's.
                network, own = self._read(at, "deploymentId"), self._read(at, "members")
                if network in networks and not own:  # A successor that has not taken over.
                    continue
                networks.add(network)
                admins.add(self._read(at, "owner"))
                offered.add(self._read(at, "pendingOwner"))
                members += own
                contracts.append(at)
        self._contracts, self._admins = contracts, admins or {self._founder}
        self._allowed = self._admins | offered | {m["address"] for m in members if m["active"]}
        if self._founder not in self._all_admins:
            self._allowed.add(self._founder)
        self._revoked_names = {m["address"]: m["name"] for m in members if not m["active"]}
        self._revoked_grants = {}

    def _read(self, contract: Address, function: str, *arguments: object) -> Any:
        call = {"to": contract, "data": "0x" + abi.encode_call(function, *arguments).hex()}
        return abi.decode_result(function, self._chain.ask("eth_call", call, "latest"))
