"""The chain's only lasting record: a header, then one line for each transaction.

A line is a CRC-32, a space and JSON. Its newline is written last, so a write that was cut short
leaves a last line without one. A file that lost its end later looks the same, so the height that
was acknowledged is also noted in a file beside the journal.
"""

from __future__ import annotations

import logging
import os
import secrets
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import ConfigDict

from assay_core.base.disk import write_atomically
from assay_core.base.errors import StorageError
from assay_core.base.frozen import Frozen

FORMAT = 2
"""Format 1 had no secret, and its blocks' times never went back."""

log = logging.getLogger(__name__)


class Header(Frozen):
    """The journal's first line: its format, and what the genesis block is made from."""

    model_config = ConfigDict(extra="ignore")

    format: int
    chain_id: int = 0
    genesis_time: int = 0
    secret: str = ""
    """The key of the codes by which the gate recognises members' copies of its blocks."""


class JournalEntry(Frozen):
    """A chain block, which holds exactly one transaction."""

    number: int
    time: int
    hash: str
    transaction: str


Line = TypeVar("Line", Header, JournalEntry)


class Journal:
    """An append-only file of the chain's blocks. It is created if it does not exist."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.height_file = path.with_name("height")
        self._ends: list[int] = []
        """Where each line that was read or written ends."""
        if not path.exists():
            chain_id = 10**9 + secrets.randbelow(10**9)
            self._write_header(
                Header(format=FORMAT, chain_id=chain_id, genesis_time=int(time.time()))
            )
        with path.open("rb") as file:
            self.header = self._parse(Header, file.readline(), 1)
            if self.header.format == 1:
                self._write_header(self.header, rest=file.read())
        if self.header.format != FORMAT:
            raise StorageError(
                "unknown_format",
                f"{path} has format {self.header.format}; this release reads up to {FORMAT}.",
            )
        self._ends.append(len(_line(self.header)))

    def entries(self) -> Iterator[JournalEntry]:
        """Drops a torn last line, and refuses any other damage. Read them before appending."""
        with self.path.open("r+b") as file:
            self._ends = [len(file.readline())]
            for number, line in enumerate(file, start=1):
                if not line.endswith(b"\n"):
                    self._fix_tail(line, number, self._ends[-1])
                    if not _intact(line + b"\n"):
                        return
                    line += b"\n"
                entry = self._parse(JournalEntry, line, number + 1)
                if entry.number != number:
                    raise self._damaged(number + 1)
                self._ends.append(self._ends[-1] + len(line))
                yield entry
                if self._ends[-1] >= self.path.stat().st_size:
                    return

    def entries_from(self, first: int) -> Iterator[JournalEntry]:
        with self.path.open("rb") as file:
            for number in range(first, len(self._ends)):
                file.seek(self._ends[number - 1])
                yield self._parse(JournalEntry, file.readline(), number + 1)

    def changed(self) -> bool:
        """Whether something else has cut or replaced the file since it was read."""
        try:
            return self.path.stat().st_size != self._ends[-1]
        except OSError as error:
            raise StorageError(
                "journal_damaged", f"{self.path}: {error.strerror}. Restore it from a backup."
            ) from None

    def noted_height(self) -> int:
        """A height that the journal once had on disk. It may have been higher."""
        with suppress(OSError, ValueError):
            return int(self.height_file.read_bytes())
        return 0

    def note_height(self, height: int) -> None:
        """A note that is lost or stale does no harm, so it is not synced."""
        with suppress(OSError):
            self.height_file.touch(mode=0o600)
            with self.height_file.open("r+b") as file:
                file.write(b"%020d\n" % height)

    def append(self, entry: JournalEntry) -> None:
        """The entry is on disk when this returns. If it raises, the journal is as it was."""
        try:
            with self.path.open("r+b", buffering=0) as file:
                end, rest = file.seek(0, os.SEEK_END), _line(entry)
                try:
                    while rest:
                        rest = rest[file.write(rest) :]
                    os.fsync(file.fileno())
                except OSError:
                    file.truncate(end)
                    raise
        except OSError as error:
            raise StorageError(
                "write_failed",
                f"The chain cannot write {self.path}: {error.strerror}. The transaction was not "
                "accepted; send it again when the disk has room.",
            ) from error
        self._ends.append(end + len(_line(entry)))

    def _write_header(self, header: Header, rest: bytes = b"") -> None:
        self.header = header.model_copy(update={"format": FORMAT, "secret": secrets.token_hex(32)})
        write_atomically(self.path, _line(self.header) + rest)

    def _fix_tail(self, line: bytes, number: int, start: int) -> None:
        if _intact(line[:-1] + b"\n"):  # A whole entry, whose newline became another byte.
            raise self._damaged(number + 1)
        with self.path.open("ab") as file:
            if _intact(line + b"\n"):
                file.write(b"\n")
                return
            file.truncate(start)
        log.warning(
            "%s ends in a torn write of %d bytes, where block %d would be. It is dropped.",
            *(self.path, len(line), number),
        )

    def _parse(self, kind: type[Line], line: bytes, number: int) -> Line:
        if not _intact(line):
            raise self._damaged(number)
        try:
            return kind.model_validate_json(line[9:])
        except ValueError:
            raise self._damaged(number) from None

    def _damaged(self, line: int) -> StorageError:
        return StorageError(
            "journal_damaged", f"Line {line} of {self.path} is damaged. Restore it from a backup."
        )


def _line(record: Header | JournalEntry) -> bytes:
    content = record.model_dump_json().encode()
    return b"%08x %s\n" % (zlib.crc32(content), content)


def _intact(line: bytes) -> bool:
    return len(line) > 10 and line[:9] == b"%08x " % zlib.crc32(line[9:-1])
