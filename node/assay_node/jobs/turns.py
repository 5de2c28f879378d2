"""Taking this provider's turn in the election, even if no supernode asks it to.

A later rank may send a block only some seconds after the block was proposed on the chain. So a
supernode cannot pass over a provider that watches the chain for proposals.
"""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from assay_core.base.errors import RefusedError
from assay_core.base.frozen import Address
from assay_core.chain.client import Chain
from assay_core.chain.events import BlockCommitted, BlockProposed, JobClosed
from assay_core.chain.records import Terms, committee, ranking, turn

_GRACE_SECONDS = 2
"""A later rank leaves this much of its turn to the supernode, whose call brings the settlements."""


@dataclass
class _Watched:
    terms: Terms
    seat: Address
    proposal: BlockProposed | None = None


class Turns:
    """Watches the open jobs whose committee this provider is on, and sends a block in its turn."""

    def __init__(self, chain: Chain) -> None:
        self._chain, self._cursor = chain, 0
        self._watched: dict[str, _Watched] = {}
        self._lock = threading.Lock()

    def watch(self, terms: Terms, seat: Address) -> None:
        if terms.election and any(each.provider == seat for each in committee(terms)):
            with self._lock:
                if not self._watched:
                    self._cursor = self._chain.height_seen
                self._watched.setdefault(terms.job, _Watched(terms, seat))

    def take(self) -> None:
        """One thread calls this about once a second."""
        with self._lock:
            now = time.time()
            self._watched = {j: w for j, w in self._watched.items() if w.terms.deadline > now}
            if not self._watched:
                return
        found, cursor = self._chain.events(self._cursor, (BlockProposed, BlockCommitted, JobClosed))
        with self._lock:
            self._cursor = cursor
            for event in found:
                if isinstance(event, BlockProposed) and event.job in self._watched:
                    self._watched[event.job].proposal = event
                elif isinstance(event, BlockCommitted | JobClosed):
                    self._watched.pop(event.job, None)
            watched = list(self._watched.values())
        for job in watched:
            if job.proposal and self._is_due(job, job.proposal):
                with suppress(RefusedError):  # Another member came first.
                    self._chain.commit(job.terms, job.proposal.block, job.proposal.votes, ())

    def _is_due(self, job: _Watched, proposal: BlockProposed) -> bool:
        if job.seat not in (order := ranking(job.terms, proposal.block)):
            return False
        due = turn(job.terms, order.index(job.seat), proposal.time) or 0
        return self._chain.now() >= due + _GRACE_SECONDS
