"""Freeing on the chain what this provider's ended jobs reserved and did not spend.

An honest supernode does that as it ends a job. One that does not could fill the whole budget with
reservations, so the provider keeps the terms of each consent until it is settled or has expired.
"""

from __future__ import annotations

import logging
import threading
import time

from assay_core.base.errors import RefusedError
from assay_core.chain.client import Chain
from assay_core.chain.records import Settlement, SignedSettlement, Terms
from assay_core.chain.signing import Key
from assay_core.privacy.accounting import Cost
from assay_core.protocol.job import MAX_SKEW
from assay_node.privacy.ledger import Ledger

log = logging.getLogger(__name__)

_SETTLEMENT_SECONDS = 24 * 3600
_NOTHING_TO_SETTLE = ("bad_settlement", "wrong_terms")
"""The contract's refusals where the seat is settled already, or the job has other terms."""
_OVER = """
SELECT job, dataset_id, terms FROM reservations JOIN jobs ON job = id WHERE ended OR deadline < ?
"""


class Reservations:
    """The consents that may hold a reservation on the chain."""

    def __init__(self, ledger: Ledger, chain: Chain, key: Key) -> None:
        self._ledger, self._chain, self._key = ledger, chain, key
        self._settling = threading.Lock()
        self._tried: set[str] = set()

    def add(self, terms: Terms, dataset: str) -> None:
        with self._ledger.transaction() as db:
            row = terms.job, dataset, terms.model_dump_json()
            db.execute("INSERT OR IGNORE INTO reservations VALUES (?, ?, ?)", row)

    def signed(self, job: str, dataset: str, spent: Cost) -> SignedSettlement:
        """The job must have ended on disk, so that the figure can never grow."""
        expiry = int(time.time()) + _SETTLEMENT_SECONDS
        settlement = Settlement(job=job, dataset=dataset, spent=spent, expiry=expiry)
        signature = self._key.sign(self._chain.deployment, settlement)
        return SignedSettlement(settlement=settlement, signature=signature)

    def settle(self, *, again: bool) -> None:
        """Settle the jobs that are over. Without `again`, only those that were not tried before.

        Requests that race leave many unused consents, too many to look up before each new one.
        """
        with self._settling:
            with self._ledger.transaction() as db:
                over = db.execute(_OVER, (time.time(),)).fetchall()
            for job, dataset, stored in over:
                if (again or job not in self._tried) and self._try(stored, dataset):
                    with self._ledger.transaction() as db:
                        db.execute("DELETE FROM reservations WHERE job = ?", (job,))
            self._tried = {job for job, _, _ in over}

    def _try(self, stored: str, dataset: str) -> bool:
        """Returns whether this consent can never hold a reservation again."""
        terms = Terms.model_validate_json(stored)
        expired = time.time() > terms.expiry + MAX_SKEW
        if self._chain.job_state(terms.job) == "unknown":
            return expired
        spent = self._ledger.end(terms.job)
        assert spent is not None
        try:
            self._chain.settle(terms, self.signed(terms.job, dataset, spent))
        except RefusedError as error:
            if error.code not in _NOTHING_TO_SETTLE:
                log.warning("Cannot settle job %s yet: %s", terms.job[:12], error)
                return False
        return True
