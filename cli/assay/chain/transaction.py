"""Reads a raw transaction, far enough to try it out before it is mined."""

from __future__ import annotations

from dataclasses import dataclass

import rlp

from assay_core.chain.signing import keccak, recover
from assay_core.errors import InputError, UnauthorisedError
from assay_core.frozen import Address


@dataclass(frozen=True)
class Transaction:
    sender: Address
    chain_id: int
    nonce: int
    gas: int
    to: Address | None
    value: int
    data: bytes


def parse(raw: bytes) -> Transaction:
    """A legacy transaction (EIP-155), or one of type 2 (EIP-1559) without an access list."""
    try:
        if raw[:1] == b"\x02":
            *signed, v, r, s = rlp.decode(raw[1:])
            chain, nonce, _, _, gas, to, value, data, access_list = signed
            if access_list:
                raise ValueError("an access list")
            chain_id, parity = int.from_bytes(chain), int.from_bytes(v)
            preimage = b"\x02" + rlp.encode(signed)
        else:
            *signed, v, r, s = rlp.decode(raw)
            nonce, _, gas, to, value, data = signed
            chain_id, parity = divmod(int.from_bytes(v) - 35, 2)
            preimage = rlp.encode([*signed, chain_id, 0, 0])
        signature = r.rjust(32, b"\0") + s.rjust(32, b"\0") + bytes([27 + parity])
        return Transaction(
            sender=recover(keccak(preimage), signature),
            chain_id=chain_id,
            nonce=int.from_bytes(nonce),
            gas=int.from_bytes(gas),
            to="0x" + to.hex() if to else None,
            value=int.from_bytes(value),
            data=bytes(data),
        )
    except (
        rlp.RLPException,
        UnauthorisedError,
        AttributeError,
        RecursionError,
        TypeError,
        ValueError,
    ):
        raise InputError(
            "bad_transaction",
            "The transaction is not a signed legacy transaction with a chain id, nor one of "
            "type 2 without an access list.",
        ) from None
