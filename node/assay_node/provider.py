"""The provider's answers to a supernode's calls."""

from __future__ import annotations

import logging
import threading
import time

from assay_core.chain.client import Chain
from assay_core.chain.records import Settlement, SignedSettlement
from assay_core.chain.signing import Key
from assay_core.errors import AssayError, NotFoundError
from assay_core.privacy.accounting import Cost
from assay_core.protocol.job import Job
from assay_core.protocol.messages import (
    Advance,
    Answer,
    Behind,
    Enquiry,
    Lead,
    Led,
    Proposal,
    Question,
    Refusal,
    Settle,
    Settled,
)
from assay_node.consent import Consents
from assay_node.session import Session
from assay_node.site import Site

log = logging.getLogger(__name__)

_SETTLEMENT_SECONDS = 24 * 3600


class Provider:
    def __init__(self, site: Site, chain: Chain, key: Key) -> None:
        self.site, self.chain, self.key = site, chain, key
        self._consents = Consents(site, chain, key)
        self._sessions: dict[str, Session] = {}
        self._lock = threading.Lock()

    def answer(self, question: Question) -> Answer:
        """Never raises. The text of an unforeseen error might quote a row, so it stays here."""
        try:
            match question:
                case Enquiry():
                    return self._consents.offer(question)
                case Proposal():
                    return self._consents.consent(question.job)
                case Advance():
                    return self._advance(question)
                case Settle():
                    return self._settle(question)
                case Lead():
                    return self._lead(question)
        except AssayError as error:
            log.info("Refused the %s: %s: %s", question.kind, error.code, error)
            return Refusal.of(error)
        except Exception:
            log.exception("Failed on the %s", question.kind)
            return Refusal(code="provider_error", message="The provider's own log has the cause.")

    def forget_overdue(self) -> None:
        with self._lock:
            overdue = [job for job, s in self._sessions.items() if s.job.deadline < time.time()]
        for job in overdue:
            self._end(job)

    def open_session(self, job: Job, validation: bytes) -> Session:
        return Session(self.site, self.chain, self.key, job, validation)

    def _advance(self, message: Advance) -> Answer:
        session = self._sessions.get(message.id)
        if session is None:
            if message.job is None:
                return Behind(entries=0)
            session = self.open_session(message.job, message.validation)
            with self._lock:
                session = self._sessions.setdefault(session.job.id, session)
        return session.advance(message)

    def _settle(self, message: Settle) -> Settled:
        """The job ends on disk first, so the figure that is signed can never grow."""
        if (spent := self._end(message.id)) is None:
            raise NotFoundError("no_consent", "This provider's ledger has no such job.")
        expiry = int(time.time()) + _SETTLEMENT_SECONDS
        settlement = Settlement(job=message.id, dataset=message.dataset, spent=spent, expiry=expiry)
        signature = self.key.sign(self.chain.deployment, settlement)
        return Settled(settlement=SignedSettlement(settlement=settlement, signature=signature))

    def _lead(self, message: Lead) -> Led:
        if self.chain.job_state(message.job.id) != "committed":
            self.chain.commit(message.job.terms, message.block, message.votes, message.settlements)
        return Led()

    def _end(self, job: str) -> Cost | None:
        with self._lock:
            self._sessions.pop(job, None)
        return self.site.ledger.end(job)
