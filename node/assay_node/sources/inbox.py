"""What a source has delivered and the data set does not yet hold, and how the source is doing."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from assay_core.base.disk import Database
from assay_core.base.frozen import Frozen
from assay_core.data.records import Record

MOST_SET_ASIDE = 100_000
_MOST_CHARACTERS = 10_000
_ROWS_AT_ONCE = 50_000

_SCHEMA = """
CREATE TABLE waiting (number INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL);
CREATE TABLE set_aside (record TEXT UNIQUE NOT NULL, cause TEXT NOT NULL, detail TEXT NOT NULL);
CREATE TABLE status (one INTEGER PRIMARY KEY, content TEXT NOT NULL)
"""

SetAside = tuple[Record, str, str]
"""A row that is not stored, the kind of its fault, and a sentence."""


class Status(Frozen):
    """How a source is doing. It is for the owner alone."""

    read_until: float = 0.0
    """When the last complete reading began."""
    stored: int = 0
    failure: str | None = None
    """Why the source cannot be read, or its rows cannot be stored."""
    failing_since: float | None = None
    session_lost: float | None = None
    """When the broker last turned out to have forgotten the session, with its messages."""


class Inbox:
    """A source's rows that wait or were set aside, and its status. Every write is durable."""

    def __init__(self, folder: Path) -> None:
        self._db = Database(folder / "inbox.sqlite", _SCHEMA)

    def receive(self, records: Iterable[Record], faulty: Iterable[SetAside]) -> None:
        with self._db.transaction() as db:
            texts = ((json.dumps(record),) for record in records)
            db.executemany("INSERT INTO waiting (record) VALUES (?)", texts)
            self.set_aside(faulty)

    def newest(self) -> int:
        return int(self._sql("SELECT coalesce(max(number), 0) FROM waiting")[0][0])

    def waiting(self, newest: int) -> Iterator[list[Record]]:
        query = "SELECT number, record FROM waiting WHERE number > ? AND number <= ? LIMIT ?"
        after = 0
        while rows := self._sql(query, after, newest, _ROWS_AT_ONCE):
            yield [json.loads(record) for _, record in rows]
            after = rows[-1][0]

    def delivered(self, newest: int, read_until: float, stored: int) -> None:
        """Call it only once the data set holds the rows."""
        with self._db.transaction():
            self._sql("DELETE FROM waiting WHERE number <= ?", newest)
            self.note(read_until=read_until, stored=self.status().stored + stored)

    def set_aside(self, faulty: Iterable[SetAside]) -> None:
        """Only the latest are kept, and a row that a source gives again is kept once."""
        with self._db.transaction() as db:
            rows = ((_bounded(record), cause, detail) for record, cause, detail in faulty)
            db.executemany("INSERT OR IGNORE INTO set_aside VALUES (?, ?, ?)", rows)
            latest = "SELECT max(rowid) FROM set_aside"
            db.execute(f"DELETE FROM set_aside WHERE rowid <= ({latest}) - ?", (MOST_SET_ASIDE,))

    def all_set_aside(self) -> list[SetAside]:
        rows = self._sql("SELECT record, cause, detail FROM set_aside ORDER BY rowid")
        as_text = partial(json.loads, parse_constant=str)  # JSON has no NaN and no infinity.
        return [(as_text(record), cause, detail) for record, cause, detail in rows]

    def forget_set_aside(self) -> None:
        self._sql("DELETE FROM set_aside")

    def counts(self) -> tuple[int, Counter[str]]:
        """How many rows wait, and how many are set aside for each cause."""
        causes = self._sql("SELECT cause, count(*) FROM set_aside GROUP BY cause")
        return self._sql("SELECT count(*) FROM waiting")[0][0], Counter(dict(causes))

    def status(self) -> Status:
        rows = self._sql("SELECT content FROM status")
        return Status.model_validate_json(rows[0][0]) if rows else Status()

    def note(self, **changes: Any) -> None:
        with self._db.transaction():
            if (new := (old := self.status()).model_copy(update=changes)) != old:
                self._sql("INSERT OR REPLACE INTO status VALUES (1, ?)", new.model_dump_json())

    def _sql(self, query: str, *values: object) -> list[Any]:
        with self._db.transaction() as db:
            return db.execute(query, values).fetchall()


def _bounded(record: Record) -> str:
    text = json.dumps(record, default=str)
    return text if len(text) <= _MOST_CHARACTERS else json.dumps({"start": text[:_MOST_CHARACTERS]})
