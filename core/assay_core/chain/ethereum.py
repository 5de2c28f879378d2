"""What Assay uses of `eth-account`. It is slow to import, so import this module inside functions.

One of its dependencies raises Python's recursion limit so far that deeply nested input would crash
the process instead of raising an error. This module restores the limit, so import it before `web3`.
"""

# ruff: noqa: E402
import sys

from assay_core.chain import bls_import

_recursion_limit = sys.getrecursionlimit()

with bls_import.deferred():
    from eth_account import Account

from eth_account._utils.encode_typed_data.encoding_and_hashing import (
    hash_domain,
    hash_eip712_message,
)
from eth_account._utils.legacy_transactions import Transaction as LegacyTransaction
from eth_account._utils.legacy_transactions import serializable_unsigned_transaction_from_dict
from eth_account.typed_transactions.typed_transaction import TypedTransaction
from eth_keys.backends.coincurve import CoinCurveECCBackend, is_coincurve_available
from eth_keys.exceptions import BadSignature
from eth_keys.main import KeyAPI

from assay_core.chain.openssl_backend import OpenSslBackend

sys.setrecursionlimit(_recursion_limit)

keys = KeyAPI(CoinCurveECCBackend() if is_coincurve_available() else OpenSslBackend())
"""With a fixed backend. The default one is looked up again for each signature."""

__all__ = [
    "Account",
    "BadSignature",
    "LegacyTransaction",
    "TypedTransaction",
    "hash_domain",
    "hash_eip712_message",
    "keys",
    "serializable_unsigned_transaction_from_dict",
]
