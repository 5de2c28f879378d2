"""Counting the rows of new batches, with noise, for a request that waits for enough of them.

One request pays for each batch at most once, and a count that was released is given again for free.
"""

from __future__ import annotations

import math
import time

from assay_core.base.frozen import canonical, sha256
from assay_core.chain.records import Seat
from assay_core.privacy.row_counts import RowCount, RowCountStep
from assay_core.privacy.steps import Examples
from assay_core.privacy.task import BaseTask
from assay_core.protocol.messages import NewRows
from assay_node.consent.allowance import Limits
from assay_node.privacy.filter import PrivacyFilter
from assay_node.privacy.ledger import Use
from assay_node.site import Site, limits

_HOLD_SECONDS = 600.0


class NewRowCounter:
    """One request's counts on one data set."""

    def __init__(self, site: Site, task: BaseTask, use: Use, allowed: Limits, request: str) -> None:
        self._site, self._task, self._allowed, self._request = site, task, allowed, request
        self._use = use.model_copy(update={"kind": "count of new rows"})
        self._step = RowCountStep.of(task.target, task.cost)

    def count(self, seat: Seat) -> NewRows:
        """The rows in the seat's batches, as a sum of counts of consecutive ranges of them."""
        counts, start = [], seat.first_batch
        while start < seat.version and (known := self._remembered(seat, start)):
            counts.append(known[0])
            start = known[1]
        paid = [at for at in range(seat.version + 1) if self._site.ledger.knows(self._id(seat, at))]
        if (start := max([start, *paid])) < seat.version:
            counts.append(self._release(seat.model_copy(update={"first_batch": start})))
            paid.append(seat.version)
        rows, noise = sum(c.rows for c in counts), math.hypot(*(c.noise for c in counts))
        return NewRows(count=RowCount(rows=rows, noise=noise) if counts else None, paid=bool(paid))

    def _remembered(self, seat: Seat, start: int) -> tuple[RowCount, int] | None:
        """The count of the longest range that begins at `start`, and where that range ends."""
        for end in range(seat.version, start, -1):
            part = seat.model_copy(update={"first_batch": start, "version": end})
            if count := self._site.ledger.row_count(self._subject(part)):
                return count, end
        return None

    def _release(self, seat: Seat) -> RowCount:
        site, task, job = self._site, self._task, self._id(seat, seat.version)
        span = seat.first_batch, seat.version
        with site.ledger.transaction():
            # A count must not use up what the job itself will need.
            self._allowed.check(range(*span), task.cost + self._step.cost)
            accounts = limits(self._allowed.dataset, *span)
            site.ledger.hold(job, self._use, self._step.cost, accounts, time.time() + _HOLD_SECONDS)
        try:
            snapshot = site.datasets.snapshot(seat.dataset, *span, task.columns[:1])
            examples = Examples(snapshot.rows)
            privacy = PrivacyFilter(site.ledger, job, examples, snapshot.units, task.mechanism)
            payload = privacy.release(self._step, 0, self._subject(seat))
            count = self._step.count_in(payload, task.mechanism)
            site.ledger.remember_count(self._subject(seat), job, 0, count)
            return count
        finally:
            site.ledger.end(job)

    def _subject(self, seat: Seat) -> str:
        return self._site.count_subject(seat, self._task.target)

    def _id(self, seat: Seat, version: int) -> str:
        return sha256(canonical(["new rows", self._request, seat.dataset, version]))
