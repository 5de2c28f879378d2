"""The product leftᵀ · right of two owners' whole numbers, under BFV encryption (Microsoft SEAL).

A block of rows of all left columns is one polynomial, and the same rows of one right column, in
reverse, are another. Some coefficients of their product are then the sums that are wanted (Huang,
Lu, Hong and Ding 2022, "Cheetah"). That needs no rotation, and so no key but the public one.

The owner of the key must learn nothing but those sums. So before a product is returned,

1. every other coefficient gets a uniform mask;
2. a fresh encryption is added, which makes the ciphertext's second half look random;
3. the ciphertext's error, which depends on the right column, is flooded by a far larger one.
"""

from __future__ import annotations

import hashlib
import secrets
import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray
from tenseal import sealapi as seal

DEGREE = 8192
PLAIN_BITS = 38
FLOOD_BITS = 80
"""The added error is uniform within ±2^80. Decryption bears twice as much."""
SCALE = 1024
"""No id's vector of whole numbers is longer than this."""
_PRIME_BITS = [60, 60, 60]
"""The last prime serves only in making keys and fresh encryptions."""
_MODULUS = 1 << PLAIN_BITS
_DIGITS = np.frombuffer(b"0123456789ABCDEF", np.uint8)

Whole = NDArray[np.int64]


class Key:
    """The left owner's secret key. The same `secret` gives the same key."""

    def __init__(self, secret: bytes) -> None:
        seed = np.frombuffer(hashlib.sha512(secret).digest(), "<u8").tolist()
        self.secret = seal.KeyGenerator(_new_context(seed)).secret_key()

    def encrypt(self, left: Whole) -> bytes:
        """The public key, and the columns of `left`, a block of rows at a time."""
        context, step, public = _context(), DEGREE // left.shape[1], seal.PublicKey()
        seal.KeyGenerator(context, self.secret).create_public_key(public)
        encryptor = seal.Encryptor(context, self.secret)
        blocks = (_plain(block.T.ravel()) for block in _blocks(left, step))
        with _scratch() as path:
            parts = [_saved(public, path)]
            parts += (_saved(encryptor.encrypt_symmetric(block), path) for block in blocks)
        return bytes(msgpack.packb(parts))

    def decrypt(self, products: bytes, width: int) -> Whole:
        """The product, for a left matrix of this width."""
        sums = self.coefficients(products, _sums_at(width).tolist())
        return (sums.T + _MODULUS // 2) % _MODULUS - _MODULUS // 2

    def coefficients(self, products: bytes, places: Sequence[int]) -> Whole:
        """(right columns, places): any of the values that the key can decrypt."""
        decryptor, rows = seal.Decryptor(_context(), self.secret), []
        for product in ciphertexts(msgpack.unpackb(products)):
            decryptor.decrypt(product, plain := seal.Plaintext())
            count = plain.coeff_count()
            rows.append([plain.data(at) if at < count else 0 for at in places])
        return np.array(rows, np.int64)


def multiply(encrypted: bytes, right: Whole, noise: Whole) -> bytes:
    """leftᵀ · `right` + `noise`, encrypted. `noise` has the product's shape."""
    context, width = _context(), len(noise)
    evaluator, level, step = seal.Evaluator(context), context.first_parms_id(), DEGREE // width
    key, *parts = msgpack.unpackb(encrypted)
    sums: list[Any] = [None] * right.shape[1]
    for left, block in zip(ciphertexts(parts), _blocks(right, step), strict=True):
        evaluator.transform_to_ntt_inplace(left)
        for at in np.flatnonzero(block.any(axis=0)).tolist():  # SEAL refuses to multiply by zero.
            plain, term = _plain(block[::-1, at]), seal.Ciphertext()
            evaluator.transform_to_ntt_inplace(plain, level)
            evaluator.multiply_plain(left, plain, term)
            if sums[at] is not None:
                evaluator.add_inplace(term, sums[at])
            sums[at] = term
    with _scratch() as path:
        encryptor, parts = seal.Encryptor(context, _loaded(seal.PublicKey(), key, path)), []
        for total, added in zip(sums, noise.T, strict=True):
            masks = _uniform(DEGREE, PLAIN_BITS).astype(np.int64)
            masks[_sums_at(width)] = added
            encryptor.encrypt(_plain(masks), product := seal.Ciphertext())
            if total is not None:
                evaluator.transform_from_ntt_inplace(total)
                evaluator.add_inplace(product, total)
            evaluator.add_inplace(product, _loaded(seal.Ciphertext(), _flood(), path))
            evaluator.mod_switch_to_next_inplace(product)  # That halves its size.
            parts.append(_saved(product, path))
    return bytes(msgpack.packb(parts))


def ciphertexts(parts: Sequence[bytes]) -> Iterator[Any]:
    with _scratch() as path:
        yield from (_loaded(seal.Ciphertext(), part, path) for part in parts)


def _sums_at(width: int) -> NDArray[np.intp]:
    """The coefficient of a product that holds each left column's sum."""
    return DEGREE // width * np.arange(1, width + 1) - 1


def _blocks(matrix: Whole, rows: int) -> Iterator[Whole]:
    for start in range(0, len(matrix), rows):
        block = matrix[start : start + rows]
        yield np.pad(block, ((0, rows - len(block)), (0, 0))) if len(block) < rows else block


def _plain(coefficients: Whole) -> Any:
    """The binding makes a polynomial only from its text: `7x^2 + 1Fx^0`, highest power first."""
    places = np.flatnonzero(values := coefficients % _MODULUS)[::-1]
    text = _terms()[places]
    text[:, :10] = _DIGITS[values[places, None] >> np.arange(36, -1, -4) & 15]
    return seal.Plaintext(text.tobytes()[:-3].decode() or "0")


@cache
def _terms() -> NDArray[np.uint8]:
    text = "".join(f"{0:010}x^{power:04} + " for power in range(DEGREE))
    return np.frombuffer(text.encode(), np.uint8).reshape(DEGREE, -1)


def _uniform(count: int, bits: int) -> NDArray[np.uint64]:
    words = np.frombuffer(secrets.token_bytes(8 * count), "<u8")
    return np.asarray(words >> np.uint64(64 - bits))


def _flood() -> bytes:
    """The ciphertext (error, 0), which decrypts to zero, in SEAL's file format.

    SEAL has no call that adds an error of a chosen size.
    """
    context, half = _context(), (FLOOD_BITS + 1) // 2
    high, low = (_uniform(DEGREE, bits).astype(object) for bits in (FLOOD_BITS + 1 - half, half))
    error = (high << half) + low - (1 << FLOOD_BITS)
    primes = [prime.value() for prime in context.first_context_data().parms().coeff_modulus()]
    words = np.zeros((2, len(primes), DEGREE), "<u8")
    words[0] = [error % prime for prime in primes]
    fields = struct.pack("<4Q?3QdQ", *context.first_parms_id(), False, 2, DEGREE, len(primes), 1, 1)
    return _framed(fields + _framed(struct.pack("<Q", words.size) + words.tobytes()))


def _framed(content: bytes) -> bytes:
    """With SEAL's header: its mark, its own size, the version, no compression and the length."""
    own = seal.Serialization.SEALHeader()
    start = own.magic, own.header_size, own.version_major, own.version_minor
    return struct.pack("<HBBBBHQ", *start, 0, 0, own.header_size + len(content)) + content


def _new_context(seed: list[int] | None = None) -> Any:
    parameters = seal.EncryptionParameters(seal.SCHEME_TYPE.BFV)
    parameters.set_poly_modulus_degree(DEGREE)
    parameters.set_coeff_modulus(seal.CoeffModulus.Create(DEGREE, _PRIME_BITS))
    parameters.set_plain_modulus(_MODULUS)
    if seed:
        parameters.set_random_generator(seal.Blake2xbPRNGFactory(seed))
    return seal.SEALContext(parameters, True, seal.SEC_LEVEL_TYPE.TC128)


@cache
def _context() -> Any:
    """It draws from the operating system. The seeded one makes the secret key and nothing else."""
    return _new_context()


@contextmanager
def _scratch() -> Iterator[Path]:
    """The binding reads and writes only files. Nobody else can read this one's folder."""
    with tempfile.TemporaryDirectory(prefix="assay-") as folder:
        yield Path(folder, "part")


def _saved(value: Any, path: Path) -> bytes:
    value.save(str(path))
    return path.read_bytes()


def _loaded(empty: Any, content: bytes, path: Path) -> Any:
    path.write_bytes(content)
    empty.load(_context(), str(path))
    return empty
