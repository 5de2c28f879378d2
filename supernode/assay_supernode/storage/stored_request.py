"""A request's record. Its id commits to what was asked, so that no copy can change that."""

from __future__ import annotations

from assay_core.base.frozen import Frozen, Hash, canonical, sha256
from assay_core.protocol.grants import Grant
from assay_core.protocol.job import Job
from assay_core.protocol.requests import Result
from assay_core.workflows.registry import AnyQuestion

_ID_LENGTH = 32


class StoredRequest(Frozen):
    """A request, as far as it has come."""

    requester: str
    grant: Grant
    received: float
    deadline: int
    question: AnyQuestion
    """The request without its queries and validation rows, which are deleted when it ends."""
    content: Hash
    """The hash of the whole request."""
    nonce: Hash
    """The hash of the client's idempotency key, or random."""
    origin: str
    """The supernode that took the request in."""
    holder: str
    """The supernode that sees it through."""
    term: int = 0
    """How often it was taken over."""
    result: Result

    @property
    def key(self) -> str:
        """The same for a POST and its repetition, at any supernode."""
        return sha256(canonical([self.requester, self.nonce, self.content]))

    @property
    def due_id(self) -> str:
        fixed = [self.key, self.origin, self.grant.id, self.deadline, self.question.digest()]
        return sha256(canonical(fixed))[:_ID_LENGTH]

    def changed(self, **changes: object) -> StoredRequest:
        """The record with these fields of its result changed."""
        return self.model_copy(update={"result": self.result.model_copy(update=changes)})

    def marked(self, job: Job) -> Job:
        """The job, with a nonce that begins with this request's id."""
        return Job(**dict(job) | {"nonce": self.result.id + job.nonce[_ID_LENGTH:]})

    def made(self, job: Job) -> bool:
        """Whether this job was made for this request, and learns what it asks."""
        ask, task = self.question, job.task
        return (
            (request_of(job), job.grant, job.purpose) == (self.result.id, self.grant, ask.purpose)
            and task.workflow == ask.workflow
            and all(getattr(task, name) == own for name, own in job.workflow.options(ask).items())
            and ask.has_target_of(task)
        )


def request_of(job: Job) -> str:
    return job.nonce[:_ID_LENGTH]
