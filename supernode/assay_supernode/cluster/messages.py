"""What supernodes say to each other."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from assay_core.base.frozen import Frozen, Hash
from assay_core.protocol.transcript import Transcript
from assay_supernode.storage.stored_request import StoredRequest


class Replica(Frozen):
    """A stored request, with what another supernode needs to take it over."""

    record: StoredRequest
    ask: str | None = None
    """The whole request as JSON, until it has ended."""
    job: Transcript | None = None
    """The record's job and its validation rows, without entries."""


class Ping(Frozen):
    """Are you there?"""

    kind: Literal["ping"] = "ping"


class Keep(Frozen):
    """Keep this replica."""

    kind: Literal["keep"] = "keep"
    replica: Replica


class Since(Frozen):
    """Which requests have changed since this number?"""

    kind: Literal["since"] = "since"
    changed: int = Field(ge=0, lt=2**63)


class Find(Frozen):
    """What do you hold of this request?"""

    kind: Literal["find"] = "find"
    request: str = Field(max_length=64)
    whole: bool = True
    """Otherwise the record alone will do."""


class Cancel(Frozen):
    """Cancel this request, which you run."""

    kind: Literal["cancel"] = "cancel"
    request: str = Field(max_length=64)


class Fetch(Frozen):
    """Send this model, transcript or job."""

    kind: Literal["model", "transcript", "job"]
    """A job is a transcript without its entries."""
    name: Hash
    """A model's hash, or a job's id."""


Call = Ping | Keep | Since | Find | Cancel | Fetch


class Envelope(Frozen):
    """The body of a call."""

    body: Annotated[Call, Field(discriminator="kind")]


class Reply(Frozen):
    """The answer to any call."""

    replicas: tuple[Replica, ...] = ()
    changed: int = Field(0, ge=0, lt=2**63)
    model: bytes | None = None
    transcript: Transcript | None = None
