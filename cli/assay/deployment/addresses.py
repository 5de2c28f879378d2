"""Ethereum addresses as people type them."""

from __future__ import annotations

import re

from assay_core.base.errors import InputError


def parse_address(text: str) -> str:
    """In lower case. Mixed case is a checksum (EIP-55), so a typing error in it is caught."""
    from eth_utils.address import to_checksum_address

    found = re.fullmatch(r"(?:0[xX])?([0-9a-fA-F]{40})", text.strip())
    if not found:
        raise InputError(
            "bad_address",
            "An address is 0x and 40 hex digits. `assay init` prints a member's address.",
        )
    digits = found[1]
    if digits not in (digits.lower(), digits.upper(), to_checksum_address(digits)[2:]):
        raise InputError("bad_address", f"The checksum of 0x{digits} is wrong. Copy it again.")
    return "0x" + digits.lower()
