"""Private set intersection by Diffie-Hellman (Meadows 1986), with X25519.

Each side hashes its ids to points and multiplies them by its own key. Each then multiplies the
other's points too. Two points are equal after both keys just if their ids are equal.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from numpy.typing import NDArray

from assay_core.protocol.details import derive

POINT = 32
TAG = 16
"""The bytes of a point that are compared, once it has both keys."""

Places = NDArray[np.intp]


class IdList:
    """One owner's different ids, in a secret order and among dummies, at a public length."""

    def __init__(self, ids: Sequence[str], length: int, job: str, secret: bytes) -> None:
        """The same `secret` gives the same list, so an owner that restarts can go on."""
        self._ids, self._salt = ids, job.encode()
        self._key = X25519PrivateKey.from_private_bytes(derive(secret, b"id key"))
        self._dummies = derive(secret, b"dummy ids")
        ranks = hashlib.shake_256(derive(secret, b"id order")).digest(8 * length)
        self.order: Places = np.argsort(np.frombuffer(ranks, "<u8"))
        """For each place, the index of its id. One beyond the ids stands for a dummy."""

    def blinded(self, start: int, end: int) -> bytes:
        ids, salt, count = self._ids, self._salt, len(self._ids)
        texts = (
            salt + ids[at].encode() if at < count else self._dummies + at.to_bytes(8)
            for at in self.order[start:end].tolist()
        )
        return b"".join(self._multiplied(hashlib.sha256(text).digest() for text in texts))

    def blinded_again(self, points: bytes) -> bytes:
        """The tags of a partner's blinded ids, in their order."""
        products = b"".join(self._multiplied(_split(points, POINT)))
        return np.frombuffer(products, np.uint8).reshape(-1, POINT)[:, :TAG].tobytes()

    def _multiplied(self, points: Iterable[bytes]) -> Iterable[bytes]:
        return map(self._key.exchange, map(X25519PublicKey.from_public_bytes, points))


def places_in(tags: bytes, others: bytes) -> Places:
    """For each tag, its place among the others, or −1."""
    own, theirs = (np.frombuffer(each, "<u8").reshape(-1, 2) for each in (tags, others))
    order = np.argsort(theirs[:, 0])
    found = order[np.minimum(np.searchsorted(theirs[order, 0], own[:, 0]), len(order) - 1)]
    return np.where((theirs[found] == own).all(axis=1), found, -1)


def _split(content: bytes, size: int) -> Iterable[bytes]:
    return (content[start : start + size] for start in range(0, len(content), size))
