"""A job's transcript: for each step, the signed releases that were used."""

from __future__ import annotations

from functools import cached_property
from itertools import accumulate
from typing import Literal

from assay_core.base.frozen import Frozen, Hex, canonical, sha256
from assay_core.chain.records import Statement
from assay_core.protocol.job import Job


class Release(Frozen):
    """What one participant released for one step, with its signature."""

    seat: int
    payload: bytes
    signature: Hex

    @cached_property
    def sha256(self) -> str:
        return sha256(self.payload)


class Entry(Frozen):
    """It holds no time and no coordinator's mark, so any supernode can carry a transcript on."""

    releases: tuple[Release, ...]

    def after(self, head: str) -> str:
        """The transcript's hash once this entry follows `head`."""
        parts = [[release.seat, release.sha256, release.signature] for release in self.releases]
        return sha256(canonical([head, parts]))


class Transcript(Frozen):
    """A job with all of its entries: enough for anyone to replay it."""

    format: Literal[1]
    job: Job
    entries: tuple[Entry, ...]
    validation: bytes = b""
    """The requester's validation rows, which the task names by hash."""

    @property
    def heads(self) -> tuple[str, ...]:
        """The transcript's hash after each of its entries."""
        return (*accumulate(self.entries, lambda h, e: e.after(h), initial=self.job.id),)[1:]

    @property
    def has_its_validation(self) -> bool:
        return self.job.task.validation == (sha256(self.validation) if self.validation else None)


def release_statement(job: Job, head: str, payload_hash: str) -> Statement:
    """What a provider signs for a release: this payload, after exactly this history."""
    content = sha256(bytes.fromhex(head + payload_hash))
    return Statement(kind="release", job=job.id, content=content, expiry=job.deadline)
