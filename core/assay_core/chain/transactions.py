"""Who really signed a transaction. A chain's own `from` field is only its word."""

from __future__ import annotations

from typing import Any

import rlp

from assay_core.chain.signing import keccak, recover
from assay_core.errors import UnauthorisedError
from assay_core.frozen import Address


def true_sender(transaction: dict[str, Any] | None, chain_id: int) -> Address | None:
    """From what `eth_getTransactionByHash` gives for a legacy, EIP-2930 or EIP-1559 transaction."""
    if transaction is None:
        return None

    def numbers(*names: str) -> list[int]:
        return [int(transaction[name], 16) for name in names]

    try:
        kind, (v, r, s) = int(transaction.get("type", "0x0"), 16), numbers("v", "r", "s")
        fees = ("maxPriorityFeePerGas", "maxFeePerGas") if kind == 2 else ("gasPrice",)
        fields = [
            *numbers("nonce", *fees, "gas"),
            _bytes(transaction["to"] or "0x"),
            *numbers("value"),
            _bytes(transaction["input"]),
        ]
        if kind == 0:
            signed, v = rlp.encode([*fields, chain_id, 0, 0]), v - 35 - 2 * chain_id
        else:
            access = [
                [_bytes(item["address"]), [_bytes(key) for key in item["storageKeys"]]]
                for item in transaction["accessList"]
            ]
            signed = bytes([kind]) + rlp.encode([chain_id, *fields, access])
        return recover(keccak(signed), r.to_bytes(32) + s.to_bytes(32) + bytes([27 + v]))
    except (KeyError, ValueError, TypeError, OverflowError, UnauthorisedError):
        return None


def _bytes(text: str) -> bytes:
    return bytes.fromhex(text[2:])
