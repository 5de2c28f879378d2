"""`assay audit`: read the whole history, check it, and if asked replay every transcript."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from assay_core.chain.client import Chain
from assay_core.chain.history import BlockRecord, History
from assay_core.chain.records import Deployment
from assay_core.errors import AssayError, ProtocolError
from assay_core.frozen import sha256
from assay_core.protocol.requests import Problem
from assay_requester.auditor import SENT_BY_ANYONE, Auditor

Fetch = Callable[[str], bytes]
"""Gets a path of the REST API."""


@dataclass(frozen=True)
class Audit:
    history: History
    problems: list[Problem]


def audit(chain: Chain, fetch: Fetch | None = None) -> Audit:
    """With `fetch`, each block's transcript is replayed and its stored model is hashed."""
    found, cursor = chain.events()
    signed = {event.transaction for event in found if not isinstance(event, SENT_BY_ANYONE)}
    auditor = Auditor(chain.deployment, chain.senders(sorted(signed)))
    for event in found:
        auditor.follow(event)
    history, problems = auditor.history, auditor.problems
    drift = list(_drift(chain, history))
    if not chain.events(cursor)[0]:  # Otherwise the state has moved on since it was read.
        problems += drift
    for record in history.blocks if fetch else ():
        assert fetch
        try:
            transcript = fetch(f"/v1/blocks/{record.number}/transcript")
            model = fetch(f"/v1/models/{record.block.model}")
            check_transcript(chain.deployment, history, record, transcript, model)
        except AssayError as error:
            problems.append(Problem(code=error.code, detail=f"Block {record.number}: {error}"))
    return Audit(history, problems)


def check_transcript(
    deployment: Deployment, history: History, record: BlockRecord, content: bytes, model: bytes
) -> None:
    from assay_core.protocol.replay import Replay
    from assay_core.protocol.transcript import Transcript
    from assay_core.protocol.wire import unpack

    transcript = unpack(Transcript, content)
    if transcript.job.terms != history.jobs[record.block.job].terms:
        raise ProtocolError("forked_transcript", "The transcript's job is not the one agreed.")
    Replay.of(deployment, transcript).check_block(record.block)
    if sha256(model) != record.block.model:
        raise ProtocolError(
            "forged_model", f"The stored model is {sha256(model)}, not {record.block.model}."
        )


def _drift(chain: Chain, history: History) -> Iterator[Problem]:
    """Where the contract's storage is not what its events add up to."""
    if {member.name: member for member in chain.members()} != history.members:
        yield Problem(code="state_changed", detail="The contract's members are not its events'.")
    for record in history.datasets.values():
        state = chain.dataset(record.id)
        if state is None or (state.budgets, state.withdrawn) != (record.budgets, record.withdrawn):
            yield Problem(
                code="state_changed",
                detail=f"The contract's budget for {record.name} is not what its events add up to.",
            )
