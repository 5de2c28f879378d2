"""Answering the gate's challenge. An endpoint that sends none gets no credential."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from assay_core.base.errors import StorageError
from assay_core.chain import access

if TYPE_CHECKING:
    from requests import Response, Session


class Login:
    """Repeats a challenged request with each credential, and keeps the first that is accepted."""

    def __init__(self, session: Session, credentials: access.Credentials) -> None:
        self.credentials = credentials
        self.at_gate = False
        """Whether the latest reply came from Assay's gate."""
        self._headers = cast(dict[str, str | None], session.headers)
        # None is not sent. With the name there from the start, no thread sees the dict grow.
        self._headers[access.READER_HEADER] = None
        session.hooks["response"].append(self._on_response)

    def _on_response(self, response: Response, **options: Any) -> Response:
        self.at_gate = access.GATE_HEADER in response.headers
        if (challenge := _challenge_in(response)) is None:
            return response
        response.content  # noqa: B018  (Reading it frees the connection.)
        refusals: list[Response] = []
        try:
            for credential in self.credentials.load():
                shown = credential
                if not isinstance(shown, str):
                    shown = access.answer(shown, challenge)
                request = response.request.copy()
                request.headers[access.READER_HEADER] = shown
                reply = response.connection.send(request, **options)
                if _challenge_in(reply) is None:
                    self._headers[access.READER_HEADER] = shown
                    return reply
                reply.content  # noqa: B018
                refusals.append(reply)
        except StorageError:  # A key is locked. That is the cause only if nothing else was tried.
            if not refusals:
                raise
        return refusals[0] if refusals else response


def _challenge_in(response: Response) -> str | None:
    header = response.headers.get(access.CHALLENGE_HEADER, "")
    challenge = header.removeprefix(access.CHALLENGE_SCHEME)
    return challenge if challenge != header and challenge.isalnum() else None
