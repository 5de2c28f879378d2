"""Who belongs to the network, as far as signatures prove it.

An endpoint can invent any reply. So the roster takes an event only together with the signed
transaction that asked for it, starting from the key that created the pinned deployment. An endpoint
can still hold news back, such as a revocation. It cannot take back what a member has seen.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from assay_core.base.disk import write_atomically
from assay_core.base.errors import ProtocolError, StorageError
from assay_core.base.frozen import Address, Frozen, Hash
from assay_core.chain import events
from assay_core.chain.calls import Calls, Transactions
from assay_core.chain.history import History
from assay_core.chain.membership import membership_faults
from assay_core.chain.records import Deployment

log = logging.getLogger(__name__)

_BY_THE_ADMIN = (events.MemberAdmitted, events.MemberRevoked, events.Upgraded, events.AdminChanged)


class Pin(Frozen):
    """What a member has verified, kept in its home so that a restart does not forget it."""

    format: Literal[1] = 1
    deployment: Hash
    admin: Address | None = None
    seen: frozenset[str] = frozenset()
    """The start of the signature of each change of membership."""

    @classmethod
    def load(cls, path: Path | None, deployment: Deployment) -> Pin:
        """An empty pin, unless the file holds one for this network."""
        try:
            pin = cls.model_validate_json(path.read_bytes()) if path and path.exists() else None
        except ValidationError:
            raise StorageError(
                "unknown_format", f"{path} is damaged. Restore it from a backup, or remove it."
            ) from None
        return pin if pin and pin.deployment == deployment.id else cls(deployment=deployment.id)


class Roster:
    """The members, the admin and the contract that the signed events so far describe."""

    def __init__(self, deployment: Deployment, pin: Pin, path: Path | None = None) -> None:
        self.history = History()
        """It holds no data sets and no jobs. Each new state is a new object."""
        self.pin = pin
        self.cursor = deployment.first_block
        """The first chain block that was not read yet."""
        self._deployment, self._path = deployment, path
        self._transactions: dict[str, dict[str, Any] | None] = {}
        self._calls = Calls(deployment, self._transactions)
        self._seen: set[str] = set()

    def follow(self, found: Sequence[events.Event], transactions: Transactions) -> None:
        """Take the events that their signers asked for, and pass over the others."""
        if not found:
            return
        self._transactions.update(transactions)
        history = self.history.copy()
        for event in found:
            if fault := self._fault(history, event):
                log.warning("Ignored an event of the chain, %s: %s", type(event).__name__, fault)
                continue
            history.apply(event)
            self._seen.add(self._signature(event))
            if isinstance(event, events.Upgraded):
                self._calls.move_to(event.successor)
        self.history = history
        self._transactions.clear()

    def require_complete(self) -> None:
        """Refuse a roster that lacks what was verified before. Otherwise pin what is new."""
        if self.history.admin is None:
            raise ProtocolError(
                "unsigned_record", "The chain does not show who created this network's contract."
            )
        if missing := self.pin.seen - self._seen:
            remedy = f"remove {self._path}" if self._path else "restart this process"
            raise ProtocolError(
                "chain_rewound",
                f"The chain no longer shows {len(missing)} of the changes of membership that this "
                f"member has verified. Restore its latest data, or {remedy} to accept the loss.",
            )
        if self._seen != self.pin.seen:
            self.pin = Pin(
                deployment=self._deployment.id, admin=self.history.admin, seen=frozenset(self._seen)
            )
            if self._path:
                with suppress(OSError, StorageError):  # An auditor's home may be read-only.
                    write_atomically(self._path, self.pin.model_dump_json().encode())

    def _fault(self, history: History, event: events.Event) -> str | None:
        former = history.admin is not None and self.pin.admin not in (None, history.admin)
        new = self._signature(event) not in self.pin.seen
        if former and new and isinstance(event, _BY_THE_ADMIN) and self.pin.seen - self._seen:
            return f"{history.admin} has handed the admin's role over, and signed this afterwards."
        faults = membership_faults(self._deployment, self._calls, history, event)
        return next((sentence for _, sentence in faults), None)

    def _signature(self, event: events.Event) -> str:
        """Unlike a transaction's hash, its signature is not the endpoint's to choose."""
        sent = self._transactions.get(event.transaction) or {}
        try:
            return f"{int(sent.get('r', ''), 16):064x}"[:32]
        except (TypeError, ValueError):
            return ""
