"""Picking a network's events out of the logs of its first contract and of its successor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from eth_abi.exceptions import DecodingError

from assay_core.base.errors import ProtocolError
from assay_core.base.frozen import Address
from assay_core.chain import abi
from assay_core.chain.events import Event

Log = dict[str, Any]
"""As `eth_getLogs` gives it."""


def in_force(logs: Iterable[Log], contract: Address) -> Iterator[Log]:
    """The logs of `contract` until another takes over, and from then on that other's.

    This leaves out the successor's creation, and the revocations that freeze its predecessor.
    """
    upgraded = abi.topic("Upgraded")
    for log in logs:
        if log["topics"][:1] == [upgraded]:
            contract = log["address"].lower()
        if log["address"].lower() == contract:
            yield log


def decode(logs: Iterable[Log]) -> list[Event]:
    try:
        return list(filter(None, map(abi.decode_event, logs)))
    except (KeyError, ValueError, DecodingError):
        raise ProtocolError(
            "impossible_event", "The chain holds an event that the contract cannot have written."
        ) from None
