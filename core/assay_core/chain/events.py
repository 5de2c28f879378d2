"""The contract's events. They hold all that an auditor needs to check every rule by itself."""

from __future__ import annotations

from assay_core.chain.records import Block, Roles, Settlement, Terms
from assay_core.frozen import Address, Frozen, Hash, Hex
from assay_core.privacy.accounting import Cost


class Event(Frozen):
    """Each subclass has the name and the fields of one event in the contract."""

    time: int
    transaction: str
    chain_block: int


class AdminChanged(Event):
    admin: Address


class MemberAdmitted(Event):
    """A new member; or a known one, active again and with these roles."""

    member: Address
    name: str
    roles: Roles
    organisation: str


class MemberRevoked(Event):
    member: Address
    name: str


class MemberAnnounced(Event):
    member: Address
    exchange_key: Hex
    url: str


class MemberRotated(Event):
    """`proof` is the successor's signature over `Rotation(member, successor, expiry)`."""

    member: Address
    successor: Address
    expiry: int
    proof: Hex


class GrantRevoked(Event):
    requester: Address
    grant: Hash


class DatasetRegistered(Event):
    dataset: Hash
    provider: Address
    name: str
    listing: Hash
    limit: Cost
    spent: Cost


class DatasetAppended(Event):
    dataset: Hash
    listing: Hash
    limit: Cost
    spent: Cost


class DatasetCharged(Event):
    dataset: Hash
    batch: int
    cost: Cost


class DatasetWithdrawn(Event):
    dataset: Hash


class JobOpened(Event):
    job: Hash
    supernode: Address
    terms: Terms
    consents: tuple[Hex, ...]


class JobReused(Event):
    job: Hash
    supernode: Address
    terms: Terms
    consents: tuple[Hex, ...]


class BlockCommitted(Event):
    """`votes` holds only the signatures that counted."""

    job: Hash
    number: int
    hash: Hash
    parent: Hash
    leader: Address
    block: Block
    votes: tuple[Hex, ...]


class JobClosed(Event):
    job: Hash
    sender: Address
    cause: str


class JobSettled(Event):
    job: Hash
    settlement: Settlement
    signature: Hex
