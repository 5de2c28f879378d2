"""The address of a server that holds live rows. Its password stays in the owner's own file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from assay_core.base.errors import AssayError, InputError, UnavailableError
from assay_core.base.frozen import Frozen

_INLINE_SECRET = re.compile(r"://[^/@]*:.*@|[?&;=]\w*(pass|pwd|secret|token)\w*=", re.IGNORECASE)


class Server(Frozen):
    """Where a database, a broker or an OPC UA server is, and how to log in."""

    url: str
    password_file: Path | None = None
    ca_file: Path | None = None
    """The authority of a broker's certificate, if the system does not know it."""

    @classmethod
    def at(cls, url: str, password_file: Path | None, ca_file: Path | None = None) -> Server:
        """No error quotes the URL, in case it holds a password."""
        if _INLINE_SECRET.search(unquote(url)):
            raise InputError(
                "password_in_url",
                "The URL holds a password, which every user of this machine could read. Keep only "
                "the user's name in it, and pass --password-file.",
            )
        try:
            _ = urlsplit(url).port
        except ValueError:
            raise InputError("bad_source", "The URL's host or port is not valid.") from None
        if password_file and "@" not in urlsplit(url).netloc:
            raise InputError("bad_source", "A password needs a user, as in scheme://USER@host.")
        return cls(
            url=url,
            password_file=password_file and password_file.absolute(),
            ca_file=ca_file and ca_file.absolute(),
        )

    @property
    def user(self) -> str | None:
        return unquote(urlsplit(self.url).username or "") or None

    def password(self) -> str | None:
        """It is read at each login, so a new password needs no restart."""
        if self.password_file is None:
            return None
        try:
            return self.password_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", "It is not UTF-8")
            raise InputError("bad_source", f"Cannot read {self.password_file}: {cause}.") from None

    @contextmanager
    def named_errors(self) -> Iterator[None]:
        """Turn whatever a client library raises into one line that holds no password."""
        password = self.password()
        try:
            yield
        except AssayError:
            raise
        except Exception as error:
            cause = getattr(error, "orig", None) or error
            text = str(cause).strip() or type(cause).__name__
            for spelling in (password, quote(password, safe="")) if password else ():
                text = text.replace(spelling, "***")
            raise UnavailableError(
                "source_down", f"Cannot read {self.url}: {text.splitlines()[0][:300].rstrip('.')}."
            ) from None
