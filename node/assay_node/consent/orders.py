"""Holding a supernode to what the requester signed: that task, and one job of it."""

from __future__ import annotations

from collections.abc import Iterable

from assay_core.base.errors import RefusedError
from assay_core.base.frozen import NO_HASH
from assay_core.data.manifest import Column, Manifest
from assay_core.data.matching import Index
from assay_core.privacy.accounting import FREE
from assay_core.privacy.task import BaseTask
from assay_core.protocol.job import Job
from assay_core.protocol.orders import Order, unsigned
from assay_core.workflows.registry import workflow_of
from assay_node.privacy.ledger import Ledger


def check_task(
    order: Order, task: BaseTask, purpose: str, manifest: Manifest, dataset: str = ""
) -> None:
    question = order.question
    if task.workflow != question.workflow:
        raise unsigned("It asked for another kind of job.")
    columns = task.columns_at(dataset)
    wanted, own, stated = question.wanted(), Index(manifest.columns), Index(columns)

    def meant(names: Iterable[str]) -> set[Column]:
        """A name that this manifest lacks may be another owner's alias, which the task states."""
        found = (
            own.find(name) or ((other := stated.find(name)) and own.counterpart(other))
            for name in names
        )
        return {column for column in found if column}

    features = {own.counterpart(column) for column in task.features if column in columns}
    options = workflow_of(task).options(question)
    fits = {name: getattr(task, name) == value for name, value in options.items()} | {
        "purpose": purpose == question.purpose,
        "target": task.target not in columns  # In a join, the target's owner checks it.
        or own.counterpart(task.target) in meant([question.target])
        if task.target and question.target
        else question.has_target_of(task),
        "features": (wanted.automatic and not wanted.features)
        or features <= meant(wanted.features),
        "exclude": not features & meant(wanted.exclude),
    }
    if wrong := [name for name, fit in fits.items() if not fit]:
        raise unsigned(f"The task differs from the request in: {', '.join(wrong)}.")


def check_job(order: Order, job: Job, ledger: Ledger) -> None:
    if len({p.organisation for p in job.participants}) < (order.question.min_organisations or 1):
        raise unsigned("It demanded more organisations.")
    if job.source == NO_HASH:
        if order.question.cached_only:
            raise unsigned("It allowed no spending.")
        _unspent_rival(order, job.id, ledger)


def claim(order: Order, job: str, ledger: Ledger) -> None:
    """Before a job's first step. Two jobs may hold consents for one order, and one may release."""
    with ledger.transaction() as db:
        if rival := _unspent_rival(order, job, ledger):
            ledger.end(rival)
        db.execute("INSERT OR REPLACE INTO orders VALUES (?, ?)", (order.id, job))


def _unspent_rival(order: Order, job: str, ledger: Ledger) -> str | None:
    """The other job that has claimed this order, if any. One that has spent is a refusal."""
    with ledger.transaction() as db:
        query = "SELECT job FROM orders WHERE id = ? AND job != ?"
        (rival,) = db.execute(query, (order.id, job)).fetchone() or (None,)
        if rival and ledger.spent_on(rival) != FREE:
            raise RefusedError("request_used", "This request has paid for a job already.")
        return rival and str(rival)
