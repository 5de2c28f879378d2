"""Reading from a chain what an audit checks. This is the package's only I/O."""

from __future__ import annotations

from collections.abc import Sequence

from eth_abi.exceptions import DecodingError

from assay_core.audit.calls import Transactions, needed
from assay_core.base.errors import ProtocolError
from assay_core.chain.client import LOG_RANGE, Chain
from assay_core.chain.events import AdminChanged, Event
from assay_core.chain.signing import keccak

_OFFER = "0x" + keccak(b"OwnershipTransferStarted(address,address)").hex()


def read_events(chain: Chain, start: int = 0) -> tuple[list[Event], int]:
    try:
        return chain.events(start)
    except (KeyError, ValueError, DecodingError):
        raise ProtocolError(
            "impossible_event", "The chain holds an event that the contract cannot have written."
        ) from None


def read_transactions(chain: Chain, found: Sequence[Event]) -> Transactions:
    """The transactions behind these events, and the offers behind any change of admin."""
    hashes, first = needed(found), chain.deployment.first_block
    last = max((e.chain_block for e in found if isinstance(e, AdminChanged)), default=first)
    for start in range(first, last + 1, LOG_RANGE) if last > first else ():
        span = {"fromBlock": hex(start), "toBlock": hex(min(start + LOG_RANGE - 1, last))}
        query = {"address": chain.deployment.contract, "topics": [_OFFER], **span}
        hashes += [log["transactionHash"] for log in chain.ask(("eth_getLogs", [query]))[0]]
    return chain.transactions(hashes)
