"""The ways to fail. Each error has a stable `code`, which docs/errors.md explains."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol


class AssayError(Exception):
    """A failure with a known cause. Its message is written for the user."""

    status: ClassVar[int] = 409
    """The HTTP status that the REST API answers with."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class InputError(AssayError):
    """A file, an option or a request body is wrong."""

    status = 422


class LimitError(AssayError):
    """Input is past a stated limit of size or nesting."""

    status = 413


class RateError(AssayError):
    """Requests come faster than the stated limit."""

    status = 429


class NotFoundError(AssayError):
    """What was named does not exist."""

    status = 404


class UnauthorisedError(AssayError):
    """A token or a signature does not prove who is asking."""

    status = 401


class RefusedError(AssayError):
    """An owner's policy, a budget or the contract says no."""

    status = 403


class ProtocolError(AssayError):
    """Another member's message breaks the protocol."""


class StorageError(AssayError):
    """Stored data is damaged, locked or cannot be written."""

    status = 507


class UnavailableError(AssayError):
    """The chain, a supernode or a tool cannot be reached. Trying again may help."""

    status = 503


class WriteError(StorageError):
    """A write failed, as on a full disk. Trying again may help."""


class ChainError(UnavailableError):
    """The chain does not work just now, so the outcome of a call is not known."""


class ChainUnreachableError(ChainError):
    """The chain's endpoint does not answer."""


class NoTranscriptError(UnavailableError):
    """No member at hand holds a job's transcript."""


class JobEndedError(RefusedError):
    """The job has ended, so nothing more is done for it."""


class OtherCoordinatorError(ProtocolError):
    """The providers follow another supernode in this job."""


class _Invalid(Protocol):
    def errors(self) -> Sequence[Any]: ...


def describe(error: _Invalid) -> str:
    """Name each wrong field and what is wrong with it, without repeating its value."""
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
        for fault in error.errors()[:8]
    )
