"""Whether a block, with a quorum's own signatures, commits to a model file."""

from __future__ import annotations

from typing import Any

from assay_core.audit.auditor import missing_votes, same_inputs
from assay_core.audit.jobs import check_job, concerning
from assay_core.audit.reports import block_report
from assay_core.base.errors import NotFoundError, ProtocolError
from assay_core.base.frozen import sha256
from assay_core.chain import events
from assay_core.chain.client import Chain
from assay_core.chain.history import History
from assay_core.chain.records import Terms
from assay_core.chain.signing import signers
from assay_core.data.matching import find
from assay_core.protocol.grants import Grant
from assay_core.protocol.requests import BlockReference
from assay_core.workflows.question import Question
from assay_core.workflows.registry import workflow_of
from assay_core.workflows.workflow import Artifact


def verify_answer(
    chain: Chain, reference: BlockReference, grant: Grant, content: bytes
) -> tuple[Terms, Terms]:
    """Check an answer against the three transactions that it names.

    The endpoint could have made their events up, so only admitted providers' signatures count.

    Returns the terms of the request's own job, and of the job that trained the model.
    """
    found = chain.events_of(reference.transaction, reference.opening, reference.share)
    commit = next((e for e in found if isinstance(e, events.BlockCommitted)), None)
    openings = [e for e in found if isinstance(e, events.JobOpened | events.JobReused)]
    if commit is None or len(openings) != 2 or commit.number != reference.number:
        raise ProtocolError("no_block", f"The chain does not hold block {reference.number}.")
    origin, own = (opening.terms for opening in openings)
    if commit.block.job != origin.job or origin.job not in (own.job, own.source):
        raise ProtocolError("no_block", f"Block {commit.number} belongs to another job.")
    if own.requester != grant.requester:
        raise ProtocolError("no_block", f"Block {commit.number} answers another requester.")
    if not same_inputs(origin, own) or (own.job == origin.job and own != origin):
        raise ProtocolError("no_block", f"Block {commit.number} answers another question.")
    roster = chain.roster()
    for opening in openings:
        _check_consents(chain, roster, opening)
    _check_signers(chain, roster, own, origin, commit)
    if sha256(content) != commit.block.model:
        raise ProtocolError(
            "forged_model",
            f"Block {commit.number} names the model {commit.block.model}, "
            f"but the supernode sent {sha256(content)}.",
        )
    return own, origin


def _check_consents(
    chain: Chain, roster: History, opening: events.JobOpened | events.JobReused
) -> None:
    providers = [seat.provider for seat in opening.terms.seats]
    if strangers := [address for address in providers if not roster.member_at(address)]:
        raise ProtocolError("not_admitted", f"The admin never admitted {strangers[0]}.")
    signed = signers(chain.deployment, opening.terms, opening.consents)
    if signed != providers or len(set(map(roster.name_at, signed))) < len(signed):
        raise ProtocolError(
            "bad_consent", f"Not every owner signed the terms of job {opening.terms.job}, once."
        )


def _check_signers(
    chain: Chain, roster: History, own: Terms, origin: Terms, commit: events.BlockCommitted
) -> None:
    """Keys that providers hold now must stand behind the answer: as votes, or in a cache hit."""

    def voter(address: str) -> str:
        counts = own != origin or roster.acting(address, "provider")
        return roster.name_at(address) if counts else ""

    if cause := missing_votes(chain.deployment, origin, commit, voter, roster.name_at):
        raise ProtocolError("no_quorum", cause)
    if own == origin:
        return
    owners = {(roster.name_at(seat.provider), seat.dataset) for seat in origin.seats}
    acting = [seat for seat in own.seats if roster.acting(seat.provider, "provider")]
    if {(roster.name_at(seat.provider), seat.dataset) for seat in acting} != owners:
        raise ProtocolError(
            "not_admitted", "Not all of the model's providers are admitted and allow this use."
        )


def check_question(ask: Question, own: Terms, origin: Terms, model: Artifact) -> None:
    """A supernode could pass off the sound answer to another of the requester's questions."""
    fits = {
        "target": find([model.target], ask.target) is not None,
        "purpose": own.purpose == ask.purpose,
        "epsilon": origin.cost.matches(ask.cost),
    } | workflow_of(ask).matches(ask, model)
    if wrong := [name for name, fit in fits.items() if not fit]:
        raise ProtocolError(
            "forged_result",
            f"The answer is to another question. It differs in: {', '.join(wrong)}.",
        )


def check_demands(chain: Chain, ask: Question, own: Terms, origin: Terms) -> None:
    """The chain shows whether the supernode kept to `cached_only` and `min_organisations`."""
    if ask.cached_only and own.job == origin.job:
        raise ProtocolError(
            "forged_result", "The supernode trained a model for a request that allowed no spending."
        )
    fewest = ask.min_organisations
    if fewest and (found := _organisations(chain, origin)) < fewest:
        raise ProtocolError(
            "forged_result", f"The request demands {fewest} organisations, and {found} took part."
        )


def _organisations(chain: Chain, terms: Terms) -> int:
    """The providers signed these, and the admin's signatures must show as many."""
    admitted = chain.roster().organisations_at(terms.seats)
    return min(len(set(terms.organisations)), len(set(admitted)))


def verify_model(chain: Chain, content: bytes) -> dict[str, Any]:
    """The block that commits to this file, once that block's job has passed the audit."""
    digest, (found, _) = sha256(content), chain.events()
    commit = next(
        (e for e in found if isinstance(e, events.BlockCommitted) and e.block.model == digest), None
    )
    if commit is None:
        raise NotFoundError("no_block", f"No block commits to this file, whose hash is {digest}.")
    own = concerning(chain.deployment, found, commit.job)
    auditor = check_job(chain.deployment, found, own, chain.transactions(own))
    if auditor.problems:
        raise ProtocolError(auditor.problems[0].code, auditor.problems[0].detail)
    return block_report(auditor.history, auditor.history.blocks[commit.number - 1])
