"""Checking one job: the events that concern it."""

from __future__ import annotations

from collections.abc import Sequence

from assay_core.audit.auditor import Auditor
from assay_core.base.errors import ProtocolError
from assay_core.chain import events
from assay_core.chain.calls import Transactions
from assay_core.chain.records import Deployment


def concerning(
    deployment: Deployment, found: Sequence[events.Event], job: str
) -> list[events.Event]:
    """A job's own events, its source's, and those of its parties, its data sets and the admin."""
    history = check_job(deployment, found, (), {}).history
    if job not in history.jobs:
        raise ProtocolError("impossible_event", f"The chain holds no valid opening of job {job}.")
    records = (history.jobs[job], history.origin(history.jobs[job]))
    jobs = {record.terms.job for record in records}
    seats = [seat for record in records for seat in record.terms.seats]
    parties = [seat.provider for seat in seats]
    parties += [party for r in records for party in (r.terms.requester, r.supernode)]
    addresses, datasets = _linked(found, set(parties)), {seat.dataset for seat in seats}

    def concerns(event: events.Event) -> bool:
        match event:
            case events.MemberAdmitted() | events.MemberRevoked() | events.MemberRotated():
                return event.member in addresses
            case events.AdminChanged() | events.Upgraded():
                return True
        return getattr(event, "job", None) in jobs or getattr(event, "dataset", None) in datasets

    last = max(at for at, event in enumerate(found) if getattr(event, "job", None) in jobs)
    return list(filter(concerns, found[: last + 1]))


def _linked(found: Sequence[events.Event], addresses: set[str]) -> set[str]:
    """These addresses, and all that any event links to them by a name or by a change of key.

    The events are not checked yet, so one may lend a party's name to a stranger for a while.
    """
    groups: dict[object, set[str]] = {}
    for at, event in enumerate(found):
        if isinstance(event, events.MemberAdmitted):
            groups.setdefault(event.name, set()).add(event.member)
        elif isinstance(event, events.MemberRotated):
            groups[at] = {event.member, event.successor}
    while wider := [g for g in groups.values() if g & addresses and not g <= addresses]:
        addresses = addresses.union(*wider)
    return addresses


def check_job(
    deployment: Deployment,
    found: Sequence[events.Event],
    own: Sequence[events.Event],
    transactions: Transactions,
) -> Auditor:
    """Check the events `own`, in their place within the whole history."""
    auditor, checked = Auditor(deployment, transactions), set(map(id, own))
    for event in found:
        auditor.follow(event, check=id(event) in checked)
    return auditor
