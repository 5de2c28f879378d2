"""The provider's own record of every release and its cost. Nothing outside can lower it.

An account stands for a batch of rows. A job first holds its whole cost on its accounts. While it is
live the hold counts; once it has ended, or its deadline has passed, only what it spent does.
"""

from __future__ import annotations

import secrets
import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal

from assay_core.base.disk import Database
from assay_core.base.errors import ProtocolError, RefusedError
from assay_core.base.frozen import Frozen, sha256
from assay_core.privacy.accounting import Cost, epsilon_of
from assay_core.privacy.row_counts import RowCount
from assay_core.privacy.steps import Step
from assay_node.privacy.restore_detector import Marks

_SCHEMA = """
CREATE TABLE secret (value BLOB);
CREATE TABLE mark (name TEXT);
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, kind TEXT, dataset TEXT, requester TEXT, token TEXT, purpose TEXT,
    target TEXT, began REAL, deadline REAL, held_mu2 INT, held_delta INT,
    spent_mu2 INT DEFAULT 0, spent_delta INT DEFAULT 0, ended INT DEFAULT 0, root TEXT);
CREATE INDEX live ON jobs (deadline) WHERE NOT ended;
CREATE TABLE holds (account TEXT, job TEXT, PRIMARY KEY (account, job));
CREATE TABLE releases (
    job TEXT, number INT, context TEXT, name TEXT, part TEXT, mu2 INT, delta INT, time REAL,
    bytes INT, sha256 TEXT, payload BLOB, PRIMARY KEY (job, number))
"""
_FORMAT_2 = """
CREATE TABLE row_counts (
    subject TEXT, job TEXT, number INT, rows REAL, noise REAL, UNIQUE (subject, job, number))
"""
_COUNTED = """
SELECT coalesce(sum(iif(ended OR deadline < :now, spent_mu2, held_mu2)), 0),
       coalesce(sum(iif(ended OR deadline < :now, spent_delta, held_delta)), 0) FROM jobs
"""


class Use(Frozen):
    """Why something leaves, for the owner's log and the quotas."""

    kind: Literal["job", "profile", "cache hit", "found on the chain"]
    dataset: str
    requester: str = ""
    token: str = ""
    purpose: str = ""
    target: str = ""


class Ledger:
    def __init__(self, path: Path) -> None:
        self._db = Database(path, _SCHEMA, [_FORMAT_2])
        self._marks = Marks(path.with_name(f"{path.name}.marks"))
        with self._db.transaction() as db:
            if db.execute("SELECT * FROM mark").fetchone() is None:
                db.execute("INSERT INTO mark VALUES (?)", [self._marks.make()])
            db.execute(
                "INSERT INTO secret SELECT ? WHERE NOT EXISTS (SELECT * FROM secret)",
                [secrets.token_bytes(32)],
            )
            self.secret: bytes = db.execute("SELECT value FROM secret").fetchone()[0]
            """Keys the coins that hold rows out, and the cache's fingerprint. It never leaves."""

    def transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        """Make several calls one step, such as checking a quota and then holding a cost."""
        return self._db.transaction()

    def spent(self, account: str) -> Cost:
        """What counts against an account now, live holds included."""
        return self._counted("JOIN holds ON job = id WHERE account = :a", a=account)

    def used(self, account: str) -> Cost:
        """What has left, without what live jobs still hold."""
        return self._summed("spent", account)

    def spent_by(self, requester: str, dataset: str) -> Cost:
        return self._counted("WHERE requester = :r AND dataset = :d", r=requester, d=dataset)

    def spent_under(self, token: str) -> Cost:
        return self._counted("WHERE token = :t", t=token)

    def spent_on(self, job: str) -> Cost:
        with self._db.transaction() as db:
            query = "SELECT spent_mu2, spent_delta FROM jobs WHERE id = ?"
            return _cost(db.execute(query, [job]).fetchone() or (0, 0))

    def knows(self, job: str) -> bool:
        with self._db.transaction() as db:
            return db.execute("SELECT 1 FROM jobs WHERE id = ?", [job]).fetchone() is not None

    def hold(
        self, job: str, use: Use, cost: Cost, limits: Mapping[str, Cost], deadline: float
    ) -> None:
        """Set `cost` aside on each account in `limits`. Holding a job again changes nothing."""
        with self._db.transaction() as db:
            # A lapsed hold may be given away here, so a clock that is set back must not revive it.
            lapsed = "SELECT id FROM jobs WHERE NOT ended AND deadline < ?"
            for (overdue,) in db.execute(lapsed, [time.time()]).fetchall():
                self.end(overdue)
            if self.knows(job):
                return
            for account, limit in limits.items():
                if not ((spent := self.spent(account)) + cost).within(limit):
                    raise _exhausted(use.dataset, spent, limit)
            db.execute(
                "INSERT INTO jobs VALUES (:id, :kind, :dataset, :requester, :token, :purpose,"
                " :target, :now, :deadline, :mu2, :delta, 0, 0, 0, NULL)",
                {"id": job, "now": time.time(), "deadline": deadline, **dict(use), **dict(cost)},
            )
            db.executemany("INSERT INTO holds VALUES (?, ?)", [(a, job) for a in limits])

    def raise_to(
        self, accounts: Sequence[str], dataset: str, floor: Cost, exact: bool = False
    ) -> bool:
        """Record spending that no job here can explain, as after restoring an old backup.

        Unless it is `exact`, the floor may include any job's whole reservation.
        """
        with self._db.transaction() as db:
            if any(floor.within(self._summed("spent" if exact else "held", a)) for a in accounts):
                return False
            for account in accounts:
                job, missing = secrets.token_hex(32), floor - self.used(account)
                self.hold(job, Use(kind="found on the chain", dataset=dataset), missing, {}, 0)
                db.execute("INSERT INTO holds VALUES (?, ?)", [account, job])
                self._spend(db, job, missing)
        return True

    def released(self, job: str, number: int, context: str | None = None) -> bytes | None:
        """The bytes that this step already released, if it did and the job is still live."""
        with self._db.transaction() as db:
            row = db.execute(
                "SELECT context, payload FROM releases WHERE job = ? AND number = ?", [job, number]
            ).fetchone()
        if row is None:
            return None
        if context not in (None, row[0]):
            raise ProtocolError(
                "forked_transcript",
                f"Step {number} was released after transcript {row[0][:12]}, "
                f"and is now asked for after {context}.",
            )
        if row[1] is None:
            raise _ended()
        return bytes(row[1])

    def charge(self, job: str, number: int, context: str, step: Step, payload: bytes) -> bytes:
        """Pay for a release and store it, in one write. Returns the bytes that may leave."""
        with self._db.transaction() as db:
            if (stored := self.released(job, number, context)) is not None:
                return stored
            held = db.execute(
                "SELECT held_mu2, held_delta FROM jobs"
                " WHERE id = ? AND NOT ended AND deadline >= ?",
                [job, time.time()],
            ).fetchone()
            if held is None:
                raise _ended()
            paid = (step.name, step.part, step.cost.mu2, step.cost.delta, time.time())
            db.execute(
                "INSERT INTO releases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [job, number, context, *paid, len(payload), sha256(payload), payload],
            )
            spent = _cost(
                db.execute(
                    "SELECT max(mu2), max(delta) FROM (SELECT sum(mu2) AS mu2, sum(delta) AS delta"
                    " FROM releases, (SELECT 'training' AS side UNION SELECT 'held_out')"
                    " WHERE job = ? AND part IN ('all', side) GROUP BY side)",
                    [job],
                ).fetchone()
            )
            if not spent.within(_cost(held)):
                raise RefusedError("over_cost", f"{step.name!r} would pass the job's agreed cost.")
            self._spend(db, job, spent)
            old = self._move_mark(db)
        self._marks.remove(old)
        return payload

    def remember_count(self, subject: str, job: str, number: int, count: RowCount) -> None:
        """Combine a released count with the earlier ones. A repeated step counts once."""
        with self._db.transaction() as db:
            best = count.combined(self.row_count(subject))
            db.execute(
                "INSERT OR IGNORE INTO row_counts VALUES (?, ?, ?, ?, ?)",
                [subject, job, number, best.rows, best.noise],
            )

    def row_count(self, subject: str) -> RowCount | None:
        """All released counts of these rows, combined. It costs nothing to give it again."""
        return next(reversed(self.row_counts(subject)), None)

    def row_counts(self, subject: str) -> list[RowCount]:
        """Every value that `row_count` has had, oldest first."""
        with self._db.transaction() as db:
            query = "SELECT rows, noise FROM row_counts WHERE subject = ? ORDER BY rowid"
            return [
                RowCount(rows=rows, noise=noise) for rows, noise in db.execute(query, [subject])
            ]

    def distrust_copy(self) -> bool:
        """Whether this ledger was restored from a copy. If so, its live jobs are forfeited."""
        with self._db.transaction() as db:
            if self._marks.stands(mark := db.execute("SELECT name FROM mark").fetchone()[0]):
                self._marks.sweep(mark)
                return False
            for job in self.live():
                self.forfeit(job)
            self._move_mark(db)
        return True

    def forfeit(self, job: str) -> None:
        """End a job at its whole cost, because it may have released more than is recorded."""
        with self._db.transaction() as db:
            db.execute(
                "UPDATE jobs SET spent_mu2 = held_mu2, spent_delta = held_delta WHERE id = ?", [job]
            )
            self.end(job)

    def live(self) -> dict[str, float]:
        """The jobs that hold a budget and have not been ended, each with when it began."""
        with self._db.transaction() as db:
            return dict(db.execute("SELECT id, began FROM jobs WHERE NOT ended AND held_mu2"))

    def contexts(self, job: str) -> dict[int, str]:
        """What each release of a job followed, by step."""
        with self._db.transaction() as db:
            return dict(db.execute("SELECT number, context FROM releases WHERE job = ?", [job]))

    def count(self, job: str, name: str) -> int:
        """How many of a job's releases have this name."""
        with self._db.transaction() as db:
            query = "SELECT count(*) FROM releases WHERE job = ? AND name = ?"
            return int(db.execute(query, [job, name]).fetchone()[0])

    def releases(self, job: str) -> dict[int, str]:
        """The hash of each release of a job, by step."""
        with self._db.transaction() as db:
            return dict(db.execute("SELECT number, sha256 FROM releases WHERE job = ?", [job]))

    def end(self, job: str) -> Cost | None:
        """Release nothing more for this job, for good. Returns what it spent, if it is known."""
        with self._db.transaction() as db:
            db.execute("UPDATE releases SET payload = NULL WHERE job = ?", [job])
            row = db.execute(
                "UPDATE jobs SET ended = 1 WHERE id = ? RETURNING spent_mu2, spent_delta", [job]
            ).fetchall()
        return _cost(row[0]) if row else None

    def endorse(self, job: str, root: str) -> None:
        """Record the one transcript root that this provider signs for a job."""
        with self._db.transaction() as db:
            ((signed,),) = db.execute(
                "UPDATE jobs SET root = coalesce(root, ?) WHERE id = ? RETURNING root", [root, job]
            ).fetchall()
        if signed != root:
            raise ProtocolError(
                "forked_transcript", f"Already signed root {signed[:12]}, not {root[:12]}."
            )

    def log(self) -> list[dict[str, Any]]:
        """Every use of the rows, oldest first, each with its releases."""
        with self._db.transaction() as db:
            rows = db.cursor()
            rows.row_factory = sqlite3.Row
            uses: dict[str, dict[str, Any]] = {
                row["id"]: dict(row) | {"releases": []}
                for row in rows.execute(
                    "SELECT id, kind, dataset, requester, purpose, target, began,"
                    " spent_mu2 AS mu2, spent_delta AS delta FROM jobs ORDER BY began"
                )
            }
            for row in rows.execute(
                "SELECT job, number, name, part, mu2, delta, time, bytes, sha256 FROM releases"
                " ORDER BY number"
            ):
                release = dict(row)
                uses[release.pop("job")]["releases"].append(release)
        return list(uses.values())

    def _move_mark(self, db: sqlite3.Connection) -> str:
        """Returns the old mark, which has to stand until the transaction is on disk."""
        (old,) = db.execute("SELECT name FROM mark").fetchone()
        db.execute("UPDATE mark SET name = ?", [self._marks.make()])
        return str(old)

    def _counted(self, where: str, **values: str) -> Cost:
        with self._db.transaction() as db:
            return _cost(db.execute(_COUNTED + where, {"now": time.time(), **values}).fetchone())

    def _summed(self, what: Literal["held", "spent"], account: str) -> Cost:
        with self._db.transaction() as db:
            sums = db.execute(
                f"SELECT coalesce(sum({what}_mu2), 0), coalesce(sum({what}_delta), 0)"
                " FROM jobs JOIN holds ON job = id WHERE account = ?",
                [account],
            )
            return _cost(sums.fetchone())

    @staticmethod
    def _spend(db: sqlite3.Connection, job: str, spent: Cost) -> None:
        db.execute(
            "UPDATE jobs SET spent_mu2 = ?, spent_delta = ? WHERE id = ?",
            [spent.mu2, spent.delta, job],
        )


def _exhausted(dataset: str, spent: Cost, limit: Cost) -> RefusedError:
    return RefusedError(
        "budget_exhausted",
        f"The budget of {dataset} has no room for this job: "
        f"ε = {epsilon_of(spent):.2f} of {epsilon_of(limit):.2f} is spent or reserved.",
    )


def _cost(row: tuple[int, int]) -> Cost:
    return Cost(mu2=row[0], delta=row[1])


def _ended() -> RefusedError:
    return RefusedError("job_ended", "The job has ended, so nothing more is released for it.")
