"""The part of a share record that only its parties and the auditors can read."""

from __future__ import annotations

from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from assay_core.base.errors import LimitError, ProtocolError
from assay_core.base.frozen import Frozen
from assay_core.chain.records import MAX_DETAILS
from assay_core.chain.signing import Key

_FORMAT = b"\x01"
_ONCE = bytes(12)
"""Every key here encrypts one message, so the nonce can be fixed."""
_WRAPPED = 48


class Details(Frozen):
    """What a share record says of its task. It is encrypted for the record's readers."""

    target: str
    features: tuple[str, ...]
    model: str
    epsilon: float


def derive(secret: bytes, use: bytes) -> bytes:
    return HKDF(SHA256(), length=32, salt=None, info=b"assay " + use).derive(secret)


def exchange_key(key: Key) -> X25519PrivateKey:
    """A member's X25519 key follows from its own, so there is one secret to keep."""
    return X25519PrivateKey.from_private_bytes(derive(key.secret, b"exchange key"))


def public_hex(private: X25519PrivateKey) -> str:
    return private.public_key().public_bytes_raw().hex()


def shared_secret(private: X25519PrivateKey, public: str) -> bytes:
    try:
        return private.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(public)))
    except ValueError:
        raise ProtocolError("bad_exchange_key", f"{public!r} is no X25519 key.") from None


def encrypt(details: Details, seed: bytes, readers: Sequence[str]) -> str:
    """Encrypt to each reader's exchange key.

    The result depends only on the arguments, so every provider can check what it signs. `seed` is
    secret, and is never used for other details. A reader whose key is unusable is left out, or one
    auditor could stop every job.
    """
    sender = X25519PrivateKey.from_private_bytes(derive(seed, b"details sender"))
    key = derive(seed, b"details key")
    wrappers = filter(None, (_wrapper(sender, reader) for reader in readers))
    wrapped = [wrapper.encrypt(_ONCE, key, None) for wrapper in wrappers]
    body = ChaCha20Poly1305(key).encrypt(_ONCE, details.model_dump_json().encode(), None)
    head = _FORMAT + sender.public_key().public_bytes_raw() + len(wrapped).to_bytes(2)
    if len(content := b"".join([head, *wrapped, body])) > MAX_DETAILS:
        raise LimitError(
            "too_many_columns",
            f"The features' names take more than the {MAX_DETAILS // 1024} KiB that a share record "
            "has for them. Use fewer features.",
        )
    return content.hex()


def decrypt(ciphertext: str, reader: Key) -> Details | None:
    """The details, or None if they were not encrypted to `reader`."""
    content = bytes.fromhex(ciphertext)
    body = 35 + _WRAPPED * int.from_bytes(content[33:35])
    wrapper = _wrapper(exchange_key(reader), content[1:33].hex())
    if content[:1] != _FORMAT or body > len(content) or wrapper is None:
        return None
    for start in range(35, body, _WRAPPED):
        try:
            key = wrapper.decrypt(_ONCE, content[start : start + _WRAPPED], None)
            plain = ChaCha20Poly1305(key).decrypt(_ONCE, content[body:], None)
            return Details.model_validate_json(plain)
        except (InvalidTag, ValueError):
            continue
    return None


def _wrapper(private: X25519PrivateKey, public: str) -> ChaCha20Poly1305 | None:
    try:
        return ChaCha20Poly1305(derive(shared_secret(private, public), b"details wrapper"))
    except ProtocolError:
        return None
