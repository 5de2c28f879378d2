"""What supernodes say to each other."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from assay_core.base.frozen import Frozen, Hash
from assay_core.protocol.transcript import Transcript
from assay_supernode.storage.records import Record


class Copy(Frozen):
    record: Record
    ask: str | None = None
    """The whole request as JSON, until it has ended."""
    job: Transcript | None = None
    """The record's job and its validation rows, without entries."""


class Ping(Frozen):
    kind: Literal["ping"] = "ping"


class Keep(Frozen):
    kind: Literal["keep"] = "keep"
    copy_: Copy


class Since(Frozen):
    """Which requests have changed since this number?"""

    kind: Literal["since"] = "since"
    changed: int = Field(ge=0, lt=2**63)


class Find(Frozen):
    kind: Literal["find"] = "find"
    request: str = Field(max_length=64)
    whole: bool = True
    """Otherwise the record alone will do."""


class Cancel(Frozen):
    kind: Literal["cancel"] = "cancel"
    request: str = Field(max_length=64)


class Fetch(Frozen):
    kind: Literal["model", "transcript", "job"]
    """A job is a transcript without its entries."""
    name: Hash
    """A model's hash, or a job's id."""


Call = Ping | Keep | Since | Find | Cancel | Fetch


class Envelope(Frozen):
    body: Annotated[Call, Field(discriminator="kind")]


class Reply(Frozen):
    copies: tuple[Copy, ...] = ()
    changed: int = Field(0, ge=0, lt=2**63)
    model: bytes | None = None
    transcript: Transcript | None = None
