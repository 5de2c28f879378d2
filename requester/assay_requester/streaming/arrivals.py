"""Rows from a pipe or a broker. Whatever has arrived is handed on, without waiting for more."""

from __future__ import annotations

import codecs
import csv
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count

from assay_core.base.errors import InputError, LimitError, UnavailableError
from assay_core.data.conforming import locate
from assay_core.data.headers import top_rows
from assay_core.data.manifest import Column
from assay_core.data.mqtt import Subscription
from assay_core.data.records import MAX_MESSAGE, Record, records_in
from assay_core.data.table import clean_names, from_columns

Arrival = tuple[int, Record | str]
"""A line's or a message's number, and its row or why it holds none."""

_BYTES_AT_ONCE = 2**18
_RETRY_SECONDS = 2.0


class Pipe:
    """CSV with its header first, or JSON lines. The first line tells which."""

    def __init__(self, read: Callable[[int], bytes], inputs: Sequence[Column]) -> None:
        """`read` waits for one byte, and not for more."""
        self._read, self._inputs = read, inputs
        self._is_json: bool | None = None
        self._names: list[str] = []
        self.separator: str | None = None
        self._open: tuple[int, bytes] | None = None
        """The start of a row whose quoted text goes on in the next line."""

    def __iter__(self) -> Iterator[list[Arrival]]:
        rest, numbers = b"", count(1)
        while chunk := self._read(_BYTES_AT_ONCE):
            *lines, rest = (rest + chunk).split(b"\n")
            yield [each for line in lines for each in self._line(next(numbers), line)]
            if len(rest) > MAX_MESSAGE:
                raise LimitError(
                    "too_large", f"A line has more than {MAX_MESSAGE // 2**20} MiB. End each row."
                )
        last = self._line(next(numbers), rest)
        yield [(self._open[0], "A quotation mark is never closed.")] if self._open else last

    def _line(self, number: int, line: bytes) -> list[Arrival]:
        if self._open:
            (number, start), self._open = self._open, None
            line = start + b"\n" + line
        if not line.strip():
            return []
        if self._is_json is None:
            line = line.removeprefix(codecs.BOM_UTF8)
            self._is_json = line.lstrip().startswith(b"{")
            if not self._is_json:
                self._read_header(line)
                return []
        if self._is_json:
            return _message(number, line)
        # Only a text can hold a line break. Elsewhere a stray quotation mark must hold nothing up.
        is_open = line.count(b'"') % 2 and len(line) < MAX_MESSAGE
        if is_open and any(column.type == "text" for column in self._inputs):
            self._open = number, line
            return []
        return [(number, self._row(line))]

    def _read_header(self, line: bytes) -> None:
        self.separator, (cells, *_), _ = top_rows(line)
        self._names = clean_names("The stream", cells)
        locate(from_columns("The stream", self._names, [[]] * len(cells)), self._inputs)

    def _row(self, line: bytes) -> Record | str:
        try:
            cells = next(csv.reader([line.decode()], delimiter=self.separator or ","))
        except (ValueError, csv.Error):
            return "It is not one row of CSV in UTF-8."
        if len(cells) != len(self._names):
            return f"It has {len(cells)} cells, and the header has {len(self._names)}."
        return dict(zip(self._names, cells, strict=True))


def messages(subscription: Subscription, tell: Callable[[str], None]) -> Iterator[list[Arrival]]:
    """A broker that cannot be reached at first is an error. A later loss is waited out."""
    numbers, connected, reached = count(1), False, False
    while True:
        try:
            for payloads in subscription.payloads():
                if not connected:
                    tell("Connected again." if reached else "Subscribed. Waiting for messages.")
                connected = reached = True
                yield _messages(numbers, filter(None, payloads))
        except UnavailableError as error:
            if not reached:
                raise
            if connected:
                tell(f"{error} Trying again. Messages that are sent meanwhile are not scored.")
            connected = False
            time.sleep(_RETRY_SECONDS)


def _messages(numbers: Iterator[int], payloads: Iterable[bytes]) -> list[Arrival]:
    return [each for payload in payloads for each in _message(next(numbers), payload)]


def _message(number: int, payload: bytes) -> list[Arrival]:
    try:
        return [(number, record) for record in records_in(payload)]
    except InputError as error:
        return [(number, error.message)]
