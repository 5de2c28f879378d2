"""Pairwise masks for sealed mode (Bonawitz et al. 2017, without its recovery of lost members).

Two members derive one stream from their X25519 keys; one adds it and the other takes it away. The
stream binds the transcript so far, which fixes the job, the round and the model, and the roster.
Members who were shown different ones have masks that never cancel. No mask is ever revealed.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from assay_core.base.frozen import canonical
from assay_core.protocol.details import derive, shared_secret


class Masks:
    """One participant's masks, from its secret with each of the others."""

    def __init__(self, private: X25519PrivateKey, place: int, exchange_keys: Sequence[str]) -> None:
        self._place = place
        self._secrets = [shared_secret(private, public) for public in exchange_keys]

    def mask(self, head: str, roster: Sequence[int], size: int) -> NDArray[np.int32]:
        total = np.zeros(size, np.int32)
        context = b"mask " + canonical([head, list(roster)])
        for other in roster:
            if other != self._place:
                pair = canonical(sorted((self._place, other)))
                stream = key_stream(derive(self._secrets[other], context + pair), size).view("<i4")
                (np.add if self._place < other else np.subtract)(total, stream, out=total)
        return total


def key_stream(key: bytes, size: int) -> NDArray[np.uint32]:
    """Words of AES-256 in counter mode."""
    words = np.empty(size + 4, "<u4")  # The cipher wants room for one more block.
    cipher = Cipher(algorithms.AES256(key), modes.CTR(bytes(16))).encryptor()
    cipher.update_into(bytes(4 * size), words.data.cast("B"))
    return words[:size]
