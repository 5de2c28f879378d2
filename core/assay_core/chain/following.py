"""Keeping a verified roster current, and with it the address of the contract in force."""

from __future__ import annotations

import threading
import time
from pathlib import Path

from assay_core.base.errors import RefusedError
from assay_core.base.frozen import Address
from assay_core.chain import logs
from assay_core.chain.access import REFUSALS
from assay_core.chain.calls import Transactions
from assay_core.chain.endpoint import Endpoint
from assay_core.chain.events import MEMBERSHIP, Event
from assay_core.chain.history import History
from assay_core.chain.roster import Pin, Roster

_EVENTS = [event.__name__ for event in MEMBERSHIP]
_REREAD_SECONDS = 5.0


class Follower:
    """Reads the changes of membership as the chain grows. Safe to share between threads."""

    def __init__(self, endpoint: Endpoint, pin_file: Path | None) -> None:
        self._endpoint, self._pin_file = endpoint, pin_file
        self._first = endpoint.deployment.contract
        self._first_is_current: bool | None = None
        self._pin: Pin | None = None
        self._roster: Roster | None = None
        self._doubt: object = None
        self._next_reread = 0.0
        self._lock = threading.Lock()

    def contract(self) -> Address | None:
        """The contract of this release's version, or None if the admin has yet to upgrade."""
        if self._first_is_current is None:
            try:
                self._endpoint.read(self._first, "VERSION")
                self._first_is_current = True
            except RefusedError as error:
                if error.code in REFUSALS:
                    raise
                self._first_is_current = False  # The first version has no such view.
        if self._first_is_current:
            return self._first
        if (roster := self._roster) and roster.history.upgrade:
            return roster.history.upgrade.successor
        self._endpoint.ask()
        upgrade = self.roster().upgrade
        return upgrade.successor if upgrade else None

    def in_force_at(self, block: int) -> tuple[Address, list[Address]]:
        """The contract in force when this chain block began, and all of the network's contracts."""
        if self.contract() in (None, self._first) or not (upgrade := self.roster().upgrade):
            return self._first, [self._first]
        both = [self._first, upgrade.successor]
        return both[block > upgrade.chain_block], both

    def roster(self) -> History:
        """The verified state as of the highest chain block that the endpoint has named."""
        with self._lock:
            deployment = self._endpoint.deployment
            if (pin := self._pin) is None:
                pin = Pin.load(self._pin_file, deployment)
                self._endpoint.ask()  # Another process may have pinned a newer block's events.
            roster = self._roster or Roster(deployment, pin, self._pin_file)
            if roster.cursor <= (last := self._endpoint.height):
                found, transactions = self._read(roster, last)
                self._roster = None  # If it turns out incomplete, the next call starts anew.
                roster.follow(found, transactions)
                roster.cursor = last + 1
            roster.require_complete()
            self._roster, self._pin = roster, roster.pin
            return roster.history

    def doubt(self, answer: object) -> None:
        """Note a view's answer that the roster does not bear out.

        The chain may have moved meanwhile. If the same answer comes again, the endpoint may have
        left an event out, so the next call reads all of them again.
        """
        with self._lock:
            if answer == self._doubt and time.monotonic() > self._next_reread:
                self._roster, self._next_reread = None, time.monotonic() + _REREAD_SECONDS
            self._doubt = answer

    def _read(self, roster: Roster, last: int) -> tuple[list[Event], Transactions]:
        contracts, upgrade = [self._first], roster.history.upgrade
        if upgrade:
            contracts.append(upgrade.successor)
        elif not self._first_is_current:
            # A successor is its predecessor's admin. This only says where to look for the proof.
            contracts.append(self._endpoint.read(self._first, "owner"))
        read = self._endpoint.logs(contracts, roster.cursor, last, _EVENTS)
        found = logs.decode(logs.in_force(read, upgrade.successor if upgrade else self._first))
        return found, self._endpoint.transactions(contracts, found)
