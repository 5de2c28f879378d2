"""The chain's history as people read it: budgets, share records and blocks."""

from __future__ import annotations

from datetime import UTC, date, datetime
from typing import Any, Literal

from assay_core.chain.history import BlockRecord, DatasetRecord, History
from assay_core.chain.records import UNSCORED, JobState
from assay_core.chain.signing import Key
from assay_core.frozen import Frozen
from assay_core.privacy.accounting import epsilon_of, jobs_left
from assay_core.protocol.details import decrypt

SCORE_UNIT = 10**6
"""A block holds MAE^u in millionths."""

Outcome = Literal["running", "done", "failed", "cache hit"]
_OUTCOMES: dict[JobState, Outcome] = {
    "open": "running",
    "committed": "done",
    "closed": "failed",
    "reused": "cache hit",
}


class ShareRecord(Frozen):
    """One use of one data set."""

    time: str
    provider: str
    dataset: str
    version: int
    requester: str
    purpose: str
    outcome: Outcome
    cause: str
    epsilon: float
    """What it spent; or the whole reservation, until the provider has settled."""
    mode: Literal["open", "sealed"]
    expelled: bool
    block: int | None
    model: str | None
    job: str
    target: str | None = None
    features: tuple[str, ...] | None = None
    """The target and the features are shown to the record's parties and to auditors."""


def share_records(
    history: History,
    provider: str | None = None,
    since: date | None = None,
    until: date | None = None,
    reader: Key | None = None,
) -> list[ShareRecord]:
    """Oldest first. Dates are in UTC, and both ends count."""
    records = []
    for job in history.jobs.values():
        opened = datetime.fromtimestamp(job.opened, UTC)
        if not (since or date.min) <= opened.date() <= (until or date.max):
            continue
        origin = history.origin(job)
        block, details = origin.block, reader and decrypt(job.terms.details, reader)
        shares = zip(origin.terms.seats, block.block.shares if block else (), strict=False)
        expelled = {seat.dataset for seat, share in shares if share.expelled}
        records += [
            ShareRecord(
                time=f"{opened:%FT%TZ}",
                provider=history.name_at(seat.provider),
                dataset=history.datasets[seat.dataset].name,
                version=seat.version,
                requester=history.name_at(job.terms.requester),
                purpose=job.terms.purpose,
                outcome=_OUTCOMES[job.state],
                cause=job.cause,
                epsilon=epsilon_of(spent),
                mode="sealed" if job.terms.sealed else "open",
                expelled=seat.dataset in expelled,
                block=block.number if block else None,
                model=block.block.model if block else None,
                job=job.terms.job,
                target=details.target if details else None,
                features=details.features if details else None,
            )
            for seat, spent in zip(job.terms.seats, job.spent, strict=True)
            if provider in (None, history.name_at(seat.provider))
        ]
    return records


def budget_report(dataset: DatasetRecord) -> dict[str, Any]:
    """The figures are those of the batch that has spent most; `jobs_left` counts for all rows."""
    batches = [
        {
            "epsilon_spent": epsilon_of(budget.spent),
            "epsilon_limit": epsilon_of(budget.limit),
            "jobs_left": 0 if dataset.withdrawn else jobs_left(budget.spent, budget.limit),
        }
        for budget in dataset.budgets
    ]
    return {
        "name": dataset.name,
        "provider": dataset.provider,
        **max(batches, key=lambda batch: batch["epsilon_spent"]),
        "jobs_left": min(batch["jobs_left"] for batch in batches),
        "version": dataset.version,
        "withdrawn": dataset.withdrawn,
        "batches": batches,
    }


def block_report(history: History, record: BlockRecord) -> dict[str, Any]:
    terms = history.jobs[record.block.job].terms
    return {
        "number": record.number,
        "hash": record.hash,
        "parent": record.parent,
        "time": f"{datetime.fromtimestamp(record.time, UTC):%FT%TZ}",
        "transaction": record.transaction,
        "job": terms.job,
        "requester": history.name_at(terms.requester),
        "purpose": terms.purpose,
        "mode": "sealed" if terms.sealed else "open",
        "model": record.block.model,
        "root": record.block.root,
        "leader": history.name_at(record.leader),
        "votes": record.votes,
        "providers": [
            {
                "name": history.name_at(seat.provider),
                "address": seat.provider,
                "dataset": history.datasets[seat.dataset].name,
                "mae": None if share.score == UNSCORED else share.score / SCORE_UNIT,
                **share.model_dump(exclude={"score"}),
            }
            for seat, share in zip(terms.seats, record.block.shares, strict=True)
        ],
    }
