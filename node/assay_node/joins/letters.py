"""Letters between the owners of a join, which the supernode carries and cannot read.

Each letter has a fresh ChaCha20-Poly1305 key. That key is encrypted to each recipient under the
X25519 secret that the two owners' exchange keys give. The release's signature fixes the sender and
the letter's place in the transcript.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Sequence

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from assay_core.privacy.parcels import Letter, Parcel
from assay_core.protocol.details import derive, shared_secret

_NONCE = 12


class Letters:
    """Writes and reads one owner's letters in one job."""

    def __init__(
        self, private: X25519PrivateKey, place: int, exchange_keys: Sequence[str], job: str
    ) -> None:
        self.job, self.place, self.owners = job, place, len(exchange_keys)
        use = b"letters " + job.encode()
        self._keys = [derive(shared_secret(private, public), use) for public in exchange_keys]

    def write(self, recipients: Iterable[int], content: bytes) -> Letter:
        key = ChaCha20Poly1305.generate_key()
        keys = tuple((other, _encrypt(self._keys[other], key)) for other in recipients)
        return Letter(keys=keys, body=_encrypt(key, content))

    def read(self, sender: int, parcel: Parcel) -> bytes:
        """The letter to this owner in a partner's parcel."""
        for letter in parcel.letters:
            if key := dict(letter.keys).get(self.place):
                return _decrypt(_decrypt(self._keys[sender], key), letter.body)
        raise ValueError(f"participant {sender} sent no letter")


def _encrypt(key: bytes, content: bytes) -> bytes:
    nonce = secrets.token_bytes(_NONCE)
    return nonce + ChaCha20Poly1305(key).encrypt(nonce, content, None)


def _decrypt(key: bytes, content: bytes) -> bytes:
    return ChaCha20Poly1305(key).decrypt(content[:_NONCE], content[_NONCE:], None)
