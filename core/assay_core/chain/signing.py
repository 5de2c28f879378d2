"""Keys, and EIP-712 signatures that hold for one message type in one deployment only."""

from __future__ import annotations

from functools import lru_cache

from coincurve import PrivateKey, PublicKey
from Crypto.Hash.keccak import new as new_keccak

from assay_core.chain.records import (
    Block,
    Deployment,
    Rotation,
    Seat,
    Settlement,
    Share,
    Statement,
    Terms,
)
from assay_core.errors import InputError, UnauthorisedError
from assay_core.frozen import Address, Frozen, Hash, Hex
from assay_core.privacy.accounting import Cost

Message = Terms | Block | Settlement | Statement | Rotation

CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141

_DOMAIN = (
    b"EIP712Domain(string name,string version,uint256 chainId,address verifyingContract,"
    b"bytes32 salt)"
)
_COST = "Cost(uint64 mu2,uint64 delta)"
_SEAT = "Seat(address provider,bytes32 dataset,uint32 firstBatch,uint32 version)"
_SHARE = "Share(uint32 score,uint32 rounds,uint64 credit,bool expelled)"
TYPES: dict[type[Frozen], str] = {
    Cost: _COST,
    Seat: _SEAT,
    Share: _SHARE,
    Terms: "Terms(bytes32 job,address requester,string purpose,bytes32 fingerprint,bytes32 source,"
    "Cost cost,Seat[] seats,bool sealed,uint64 deadline,uint64 expiry,bytes details)"
    f"{_COST}{_SEAT}",
    Block: "Block(bytes32 job,bytes32 model,bytes32 root,Share[] shares,uint64 time,"
    f"uint64 expiry){_SHARE}",
    Settlement: f"Settlement(bytes32 job,bytes32 dataset,Cost spent,uint64 expiry){_COST}",
    Statement: "Statement(string kind,bytes32 job,bytes32 content,uint64 expiry)",
    Rotation: "Rotation(address member,address successor,uint64 expiry)",
}
"""Each record's EIP-712 type, with its members in the order of the record's fields."""


class Key:
    """A member's secp256k1 key."""

    def __init__(self, secret: bytes) -> None:
        if len(secret) != 32 or not 0 < int.from_bytes(secret) < CURVE_ORDER:
            raise InputError("bad_key", "A key is 32 bytes that hold a valid secp256k1 secret.")
        self._key = PrivateKey(secret)
        self.secret = secret
        self.address: Address = _address_of(self._key.public_key)

    @classmethod
    def generate(cls) -> Key:
        return cls(PrivateKey().secret)

    def sign(self, deployment: Deployment, message: Message) -> Hex:
        return self.sign_digest(digest(deployment, message)).hex()

    def sign_digest(self, hashed: bytes) -> bytes:
        """The 65 bytes r, s and v, where v is 27 or 28."""
        signature = self._key.sign_recoverable(hashed, hasher=None)
        return signature[:64] + bytes([27 + signature[64]])

    def __repr__(self) -> str:
        return f"Key({self.address})"


def signer(deployment: Deployment, message: Message, signature: Hex) -> Address:
    """Who signed. A signature over anything else yields an address that nobody holds."""
    try:
        raw = bytes.fromhex(signature)
    except ValueError:
        raw = b""
    return recover(digest(deployment, message), raw)


def recover(hashed: bytes, signature: bytes) -> Address:
    """Accepts exactly the signatures that the contract accepts."""
    malformed = "The signature is malformed: it must be 65 bytes, with a low s and a v of 27 or 28."
    if (
        len(signature) != 65
        or signature[64] not in (27, 28)
        or int.from_bytes(signature[32:64]) > CURVE_ORDER // 2
    ):
        raise UnauthorisedError("bad_signature", malformed)
    compact = signature[:64] + bytes([signature[64] - 27])
    try:
        return _address_of(PublicKey.from_signature_and_message(compact, hashed, hasher=None))
    except ValueError:
        raise UnauthorisedError("bad_signature", malformed) from None


def digest(deployment: Deployment, message: Message) -> bytes:
    return keccak(b"\x19\x01" + _separator(deployment) + struct_hash(message))


def block_hash(parent: Hash, number: int, terms: Terms, block: Block, leader: Address) -> Hash:
    """The hash that the contract gives a block, and that the next block names as its parent."""
    parts = [bytes.fromhex(parent), _word(number), struct_hash(terms), struct_hash(block)]
    return keccak(b"".join([*parts, _word(int(leader, 16))])).hex()


@lru_cache(maxsize=64)
def struct_hash(message: Message) -> bytes:
    """Cached, since every member of a job signs the same terms and the same block."""
    return _hash_record(message)


def keccak(content: bytes) -> bytes:
    return new_keccak(digest_bits=256, data=content).digest()


def _hash_record(record: Frozen) -> bytes:
    type_hash, members = _layout(type(record))
    return keccak(type_hash + b"".join(_encode(kind, getattr(record, n)) for n, kind in members))


@lru_cache
def _layout(record: type[Frozen]) -> tuple[bytes, list[tuple[str, str]]]:
    declared = TYPES[record]
    members = declared[declared.index("(") + 1 : declared.index(")")].split(",")
    kinds = [member.split()[0] for member in members]
    return keccak(declared.encode()), list(zip(record.model_fields, kinds, strict=True))


def _encode(kind: str, value: int | str | Frozen | tuple[Frozen, ...]) -> bytes:
    if isinstance(value, int):
        return _word(value)
    if isinstance(value, tuple):
        return keccak(b"".join(map(_hash_record, value)))
    if not isinstance(value, str):
        return _hash_record(value)
    if kind == "string":
        return keccak(value.encode())
    return keccak(bytes.fromhex(value)) if kind == "bytes" else _word(int(value, 16))


@lru_cache(maxsize=16)
def _separator(deployment: Deployment) -> bytes:
    numbers = [deployment.chain_id, int(deployment.contract, 16), int(deployment.id, 16)]
    return keccak(b"".join([*map(keccak, [_DOMAIN, b"Assay", b"1"]), *map(_word, numbers)]))


def _word(number: int) -> bytes:
    return number.to_bytes(32)


def _address_of(key: PublicKey) -> Address:
    return "0x" + keccak(key.format(compressed=False)[1:])[12:].hex()
