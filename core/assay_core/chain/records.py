"""What members sign and the contract keeps. The limits here are the contract's own."""

from __future__ import annotations

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from assay_core.base.frozen import NO_HASH, Address, Frozen, Hash, Hex
from assay_core.privacy.accounting import Cost

COMMITTEE = 16
"""The first seats of a job, up to this many, vote on its block."""
SCORE_UNIT = 10**6
"""A block holds MAE^u in millionths."""
UNSCORED = 2**32 - 1
LEAD_DELAY = 5
"""Seconds that each rank waits for the one before it, from the block's proposal."""
CLOCK_SKEW = 60
"""Seconds by which a block's time may precede its job's opening."""
MAX_DURATION = 24 * 3600
MAX_SEATS = 192
MAX_TEXT = 200
MAX_DETAILS = 64 * 1024
MAX_DISCLOSURE = 1000

Role = Literal["provider", "supernode", "requester", "auditor"]
ROLES: tuple[Role, ...] = get_args(Role)
"""The contract keeps role number i in bit i."""
JobStatus = Literal["unknown", "open", "committed", "closed", "reused"]


def _named_roles(roles: object) -> object:
    if isinstance(roles, int):
        return tuple(role for bit, role in enumerate(ROLES) if roles >> bit & 1)
    return roles


def _short(text: str) -> str:
    if len(text.encode()) > MAX_TEXT:
        raise ValueError(f"is longer than {MAX_TEXT} bytes")
    return text


Roles = Annotated[tuple[Role, ...], BeforeValidator(_named_roles)]
Uint32 = Annotated[int, Field(ge=0, lt=2**32)]
Uint64 = Annotated[int, Field(ge=0, lt=2**64)]


class Deployment(Frozen):
    """A network's first contract, which every signature names, even after an upgrade.

    The contract's address follows from its creator's, so this also pins the first admin's key.
    A reset chain repeats all of this but the random `id`.
    """

    chain_id: int = Field(gt=0, lt=2**64)
    contract: Address
    id: Hash
    first_block: Uint64


class Member(Frozen):
    """An admitted participant of the network, with its roles and its totals over all jobs."""

    name: str
    address: Address
    roles: Roles
    organisation: str
    exchange_key: Hex = ""
    url: str = ""
    active: bool = True
    credits: int = 0
    jobs: int = 0
    expulsions: int = 0


class Budget(Frozen):
    """A batch's limit, and its spending with live reservations included."""

    limit: Cost
    spent: Cost


class DatasetState(Frozen):
    """A data set as the contract stores it now."""

    owner: Address
    listing: Hash
    withdrawn: bool
    budgets: tuple[Budget, ...]


class Seat(Frozen):
    """A provider's place in a job, with the batches `first_batch` to `version - 1`."""

    provider: Address
    dataset: Hash
    first_batch: Uint32
    version: Uint32


class Terms(Frozen):
    """What each provider consents to. `cost` is reserved on every batch of every seat."""

    job: Hash
    requester: Address
    purpose: Annotated[str, AfterValidator(_short)]
    fingerprint: Hash
    source: Hash = NO_HASH
    """For a cache hit, the job whose model is used again."""
    cost: Cost
    seats: tuple[Seat, ...] = Field(min_length=1, max_length=MAX_SEATS)
    sealed: bool
    deadline: Uint64
    expiry: Uint64
    """When the consents lapse, if the job is not yet open."""
    details: Hex = Field(max_length=2 * MAX_DETAILS)
    workflow: Annotated[str, AfterValidator(_short)] = ""
    """The kind of job. The contract's first version lacked this field and those below."""
    program: Uint32 = 0
    """The version of the program that replays the job."""
    election: bool = True
    """Without one, any member of the committee that is not expelled may send the block."""
    organisations: tuple[str, ...] = Field((), max_length=MAX_SEATS)
    """Each seat's organisation, as the admin has set it."""
    disclosure: str = Field("", max_length=MAX_DISCLOSURE)
    """What the two to four partners of a join learn about each other. Empty in other jobs."""

    @property
    def of_first_version(self) -> bool:
        """Whether these are terms of the contract's first version. It knew only training."""
        added = (self.workflow, self.program, self.organisations, self.disclosure)
        return self.election and not any(added)


class DatasetName(Frozen):
    """A data set's name, as the admin hands it to a new contract."""

    id: Hash
    name: str


class Share(Frozen):
    """One provider's result in a job. A lower score is better."""

    score: Uint32
    rounds: Uint32
    credit: Uint64
    expelled: bool


class Block(Frozen):
    """A job's outcome: the hashes of its model and transcript, and each provider's share."""

    job: Hash
    model: Hash
    root: Hash
    shares: tuple[Share, ...] = Field(max_length=MAX_SEATS)
    time: Uint64
    expiry: Uint64


class Settlement(Frozen):
    """A provider's statement of what a job really spent. It frees the rest of the reservation."""

    job: Hash
    dataset: Hash
    spent: Cost
    expiry: Uint64


class SignedSettlement(Frozen):
    """A settlement with its provider's signature."""

    settlement: Settlement
    signature: Hex


class Statement(Frozen):
    """What is signed for a message off the chain; `content` is that message's hash."""

    kind: str
    job: Hash
    content: Hash
    expiry: Uint64


class Rotation(Frozen):
    """A new key's agreement to take a member's place."""

    member: Address
    successor: Address
    expiry: Uint64


class Receipt(Frozen):
    """Where a transaction was mined, and the gas that it used."""

    transaction: str
    chain_block: int
    gas: int


def committee(terms: Terms) -> tuple[Seat, ...]:
    return terms.seats[:COMMITTEE]


def quorum(committee_size: int) -> int:
    """More than two thirds."""
    return 2 * committee_size // 3 + 1


def ranking(terms: Terms, block: Block) -> list[Address]:
    """Who may send the block, the leader first. `turn` says from when."""
    if not terms.election:
        seats = zip(committee(terms), block.shares, strict=False)
        return [seat.provider for seat, share in seats if not share.expelled]
    candidates = [
        (share.score, seat.provider)
        for seat, share in zip(committee(terms), block.shares, strict=False)
        if not share.expelled and (share.score != UNSCORED or len(terms.seats) == 1)
    ]
    return [provider for _, provider in sorted(candidates)]


def turn(terms: Terms, rank: int, proposed: int | None) -> int | None:
    """The chain's time from which this rank may send the block. None until it is proposed."""
    if rank == 0 or not terms.election:
        return 0
    return None if proposed is None else proposed + rank * LEAD_DELAY
