"""`assay audit`: read the whole history, check it, and if asked replay every transcript."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from assay_core.audit.auditor import Auditor
from assay_core.audit.transcripts import check_transcript
from assay_core.base.errors import AssayError, ProtocolError
from assay_core.base.frozen import sha256
from assay_core.chain.client import Chain
from assay_core.chain.history import BlockRecord, History
from assay_core.protocol.requests import Problem

Fetch = Callable[[str], bytes]
"""Gets a path of the REST API."""
_OWN_TROUBLE = ("supernode_unreachable", "bad_certificate")
"""Like a bad token, these end the audit, and say nothing about the history."""


@dataclass(frozen=True)
class Audit:
    """What an audit has read, and the problems that it found."""

    history: History
    problems: list[Problem]
    defences: dict[int, Any] = field(default_factory=dict)
    """For each block that was replayed, what the defence found."""
    replay_with: dict[int, str] = field(default_factory=dict)
    """For each block of an earlier release that passed the other checks, what replays it."""


def audit(chain: Chain, fetch: Fetch | None = None) -> Audit:
    """With `fetch`, each block's transcript is replayed and its stored model is hashed."""
    found, cursor = chain.events()
    named = [*dict.fromkeys(filter(None, (getattr(event, "dataset", None) for event in found)))]
    stored = _stored(chain, named)
    later, _ = chain.events(cursor)
    auditor = Auditor(chain.deployment, chain.transactions([*found, *later]))
    for event in found:
        auditor.follow(event)
    # The chain moves on while it is read. Each stored value must have been right at some moment.
    drift = _differing(stored, auditor.history)
    for event in later:
        auditor.follow(event)
        drift = drift and drift & _differing(stored, auditor.history)
    done = Audit(auditor.history, auditor.problems)
    for kind, key in sorted(drift):
        name = record.name if (record := done.history.datasets.get(key)) else key
        detail = f"What the contract stores for the {kind} {name} is not what its events add up to."
        done.problems.append(Problem(code="state_changed", detail=detail))
    if fetch:
        _check_transcripts(chain, done, fetch)
    return done


def _check_transcripts(chain: Chain, done: Audit, fetch: Fetch) -> None:
    history = done.history
    for record in history.blocks:
        with _noting_problems(done, record):
            transcript = fetch(f"/v1/blocks/{record.number}/transcript")
            checked = check_transcript(chain.deployment, history, record, transcript)
            done.defences[record.number] = checked.defence
            if (digest := sha256(fetch(f"/v1/models/{record.block.model}"))) != record.block.model:
                raise ProtocolError(
                    "forged_model", f"The stored model is {digest}, not {record.block.model}."
                )
            if checked.replay_with:
                done.replay_with[record.number] = checked.replay_with


@contextmanager
def _noting_problems(done: Audit, record: BlockRecord) -> Iterator[None]:
    try:
        yield
    except AssayError as error:
        if error.status == 401 or error.code in _OWN_TROUBLE:
            raise
        done.problems.append(Problem(code=error.code, detail=f"Block {record.number}: {error}"))


def _stored(chain: Chain, datasets: Sequence[str]) -> dict[tuple[str, str], object]:
    stored: dict[tuple[str, str], object] = {("role", "admin"): chain.stored_admin()}
    stored |= {("member", member.name): member for member in chain.stored_members()}
    for dataset in datasets:
        state = chain.dataset(dataset)
        stored["data set", dataset] = state and (state.listing, state.budgets, state.withdrawn)
    return stored


def _differing(stored: dict[tuple[str, str], object], history: History) -> set[tuple[str, str]]:
    told: dict[tuple[str, str], object] = {("role", "admin"): history.admin}
    told |= {("member", name): member for name, member in history.members.items()}
    for dataset in history.datasets.values():
        told["data set", dataset.id] = dataset.listing, dataset.budgets, dataset.withdrawn
    return {key for key in stored.keys() | told.keys() if stored.get(key) != told.get(key)}
