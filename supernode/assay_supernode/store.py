"""What a supernode keeps on disk: requests, listings, transcripts and models. No raw data."""

from __future__ import annotations

import json
from pathlib import Path

from assay_core.disk import Database, write_atomically
from assay_core.frozen import Frozen, sha256
from assay_core.profiles import Listing
from assay_core.protocol.grants import Grant
from assay_core.protocol.job import Job
from assay_core.protocol.requests import Ask, Result
from assay_core.protocol.transcript import Entry, Transcript
from assay_core.protocol.wire import pack, unpack

FORMAT = 1
_SCHEMA = """
CREATE TABLE requests (
    id TEXT PRIMARY KEY, requester TEXT, received REAL, ended INT, record TEXT, ask TEXT);
CREATE INDEX unended ON requests (ended);
CREATE INDEX by_requester ON requests (requester, received);
CREATE TABLE listings (dataset TEXT PRIMARY KEY, listing TEXT);
CREATE TABLE jobs (id TEXT PRIMARY KEY, job BLOB, validation BLOB);
CREATE TABLE entries (job TEXT, number INT, entry BLOB, PRIMARY KEY (job, number))
"""


class Record(Frozen):
    """A request, as far as it has come."""

    requester: str
    grant: Grant
    received: float
    deadline: int
    result: Result


class Store:
    def __init__(self, folder: Path) -> None:
        self._db = Database(folder / "store.sqlite", _SCHEMA, FORMAT)
        self._models = folder / "models"

    def add_request(self, record: Record, ask: Ask) -> None:
        with self._db.transaction() as db:
            db.execute(
                "INSERT INTO requests VALUES (?, ?, ?, 0, ?, ?)",
                [
                    *(record.result.id, record.requester, record.received),
                    *(record.model_dump_json(), ask.model_dump_json()),
                ],
            )

    def update_request(self, record: Record) -> None:
        """A request that has ended never changes again, and its queries are deleted."""
        with self._db.transaction() as db:
            db.execute(
                "UPDATE requests SET record = ?1, ended = ?2, ask = iif(?2, NULL, ask)"
                " WHERE id = ?3 AND NOT ended",
                [record.model_dump_json(), record.result.ended, record.result.id],
            )

    def request(self, request: str) -> Record | None:
        with self._db.transaction() as db:
            row = db.execute("SELECT record FROM requests WHERE id = ?", [request]).fetchone()
        return Record.model_validate_json(row[0]) if row else None

    def requests_of(self, requester: str, limit: int) -> list[Record]:
        with self._db.transaction() as db:
            rows = db.execute(
                "SELECT record FROM requests WHERE requester = ? ORDER BY received DESC LIMIT ?",
                [requester, limit],
            ).fetchall()
        return [Record.model_validate_json(record) for (record,) in rows]

    def unended(self) -> list[tuple[Record, Ask]]:
        with self._db.transaction() as db:
            rows = db.execute("SELECT record, ask FROM requests WHERE ended = 0").fetchall()
        return [(Record.model_validate_json(r), Ask.model_validate_json(a)) for r, a in rows]

    def put_listing(self, listing: Listing) -> None:
        with self._db.transaction() as db:
            db.execute(
                "REPLACE INTO listings VALUES (?, ?)", [listing.dataset, listing.model_dump_json()]
            )

    def listings(self, datasets: list[str]) -> list[Listing]:
        with self._db.transaction() as db:
            rows = db.execute(
                "SELECT listing FROM listings WHERE dataset IN (SELECT value FROM json_each(?))",
                [json.dumps(datasets)],
            ).fetchall()
        return [Listing.model_validate_json(listing) for (listing,) in rows]

    def add_job(self, job: Job, validation: bytes) -> None:
        with self._db.transaction() as db:
            db.execute(
                "INSERT OR IGNORE INTO jobs VALUES (?, ?, ?)", [job.id, pack(job), validation]
            )

    def job(self, job: str) -> Job | None:
        with self._db.transaction() as db:
            row = db.execute("SELECT job FROM jobs WHERE id = ?", [job]).fetchone()
        return unpack(Job, row[0]) if row else None

    def add_entry(self, job: str, number: int, entry: Entry) -> None:
        with self._db.transaction() as db:
            db.execute("INSERT INTO entries VALUES (?, ?, ?)", [job, number, pack(entry)])

    def transcript(self, job: str) -> Transcript | None:
        with self._db.transaction() as db:
            row = db.execute("SELECT job, validation FROM jobs WHERE id = ?", [job]).fetchone()
            entries = db.execute(
                "SELECT entry FROM entries WHERE job = ? ORDER BY number", [job]
            ).fetchall()
        if row is None:
            return None
        return Transcript(
            format=1,
            job=unpack(Job, row[0]),
            validation=row[1],
            entries=tuple(unpack(Entry, entry) for (entry,) in entries),
        )

    def put_model(self, content: bytes) -> None:
        write_atomically(self._models / sha256(content), content)

    def model(self, digest: str) -> bytes | None:
        """None if the file is missing or damaged."""
        path = self._models / digest
        content = path.read_bytes() if path.is_file() else b""
        return content if sha256(content) == digest else None
