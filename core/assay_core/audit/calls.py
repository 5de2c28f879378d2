"""Whether a member's own key asked for what an event says was done.

A chain's operator can attach any event to any transaction, and name anyone as its sender. So the
transaction's signature is checked, and then its call is compared with the event.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import rlp
from eth_abi.exceptions import DecodingError

from assay_core.chain import abi, events
from assay_core.chain.records import ROLES, Deployment
from assay_core.chain.signing import keccak
from assay_core.chain.transactions import true_sender

Transactions = Mapping[str, dict[str, Any] | None]
"""By hash, as `eth_getTransactionByHash` gives them."""

_SENT_BY_ANYONE = (events.JobOpened, events.JobReused, events.JobClosed, events.JobSettled)
"""These events carry the owners' own signatures or free nothing, so their sender does not count."""
_FUNCTIONS = {
    events.AdminChanged: ("acceptOwnership", ()),
    events.MemberAdmitted: ("admit", ("member", "name", "roles", "organisation")),
    events.MemberRevoked: ("revoke", ("name",)),
    events.MemberAnnounced: ("announce", ("exchange_key", "url")),
    events.MemberRotated: ("rotate", ("successor", "expiry", "proof")),
    events.GrantRevoked: ("revokeGrant", ("grant",)),
    events.DatasetRegistered: ("register", ("dataset", "name", "listing", "limit", "spent")),
    events.DatasetAppended: ("append", ("dataset", "listing", "limit", "spent")),
    events.DatasetCharged: ("charge", ("dataset", "batch", "cost")),
    events.DatasetWithdrawn: ("withdraw", ("dataset",)),
}
"""The function behind each event, and the event's fields that are its arguments."""


def needed(found: Iterable[events.Event]) -> list[str]:
    """The transactions that a check of these events reads."""
    return sorted({e.transaction for e in found if not isinstance(e, _SENT_BY_ANYONE)})


class Calls:
    def __init__(self, deployment: Deployment, transactions: Transactions) -> None:
        self._deployment, self._transactions = deployment, transactions
        self._nonces: dict[str, int] = {}
        self._offers: set[tuple[str, int]] = set()

    def signed_by(self, event: events.Event, address: str | None) -> bool:
        """Events come in order, and one transaction stands for one event only."""
        sent = self._transactions.get(event.transaction)
        if not (sent and address and self._signer(sent) == address and _asks_for(event, sent)):
            return False
        if (nonce := int(sent["nonce"], 16)) <= self._nonces.get(address, -1):
            return False
        self._nonces[address] = nonce
        return True

    def created_by(self, event: events.AdminChanged) -> bool:
        """A contract's address follows from its creator's, so the deployment fixes the admin."""
        sent = self._transactions.get(event.transaction)
        if not sent or true_sender(sent, self._deployment.chain_id) != event.admin:
            return False
        origin = rlp.encode([bytes.fromhex(event.admin[2:]), int(sent["nonce"], 16)])
        created = "0x" + keccak(origin)[12:].hex()
        named = sent["input"].endswith(self._deployment.id)
        return bool(named and not sent["to"] and created == self._deployment.contract)

    def offered(self, admin: str, successor: str) -> bool:
        """Whether the admin's own key offered its role to `successor`. An offer counts once."""
        call = "0x" + abi.encode_call("transferOwnership", successor).hex()
        for sent in self._transactions.values():
            if sent and sent.get("input") == call and self._signer(sent) == admin:
                offer = admin, int(sent["nonce"], 16)
                if offer not in self._offers:
                    self._offers.add(offer)
                    return True
        return False

    def _signer(self, sent: dict[str, Any]) -> str | None:
        """Who signed a call of this contract."""
        signer = true_sender(sent, self._deployment.chain_id)
        return signer if signer and str(sent["to"]).lower() == self._deployment.contract else None


def _asks_for(event: events.Event, sent: dict[str, Any]) -> bool:
    data = bytes.fromhex(sent["input"][2:])
    if isinstance(event, events.BlockCommitted):
        # The votes cover the whole block. The leader only has to have sent this one.
        named = bytes.fromhex(event.block.job + event.block.model + event.block.root)
        return named in data
    function, fields = _FUNCTIONS[type(event)]
    said = event.model_dump()
    if isinstance(event, events.MemberAdmitted):
        said["roles"] = sum(1 << ROLES.index(role) for role in event.roles)
    try:
        arguments = abi.decode_call(function, data)
    except (DecodingError, OverflowError):
        return False
    return arguments is not None and [*arguments.values()] == [said[name] for name in fields]
