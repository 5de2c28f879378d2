"""The rules of membership, checked against signatures alone. No I/O.

If no event breaks them, then the first admin created the contract, each later admin was offered the
role by the one before, the admin's own key signed every admission, revocation and upgrade, and each
member's own key signed its exchange key, its URL and its change of key.
"""

from __future__ import annotations

from assay_core.chain import events
from assay_core.chain.calls import Calls, Faults
from assay_core.chain.history import History
from assay_core.chain.records import Deployment, Rotation
from assay_core.chain.signing import signers


def membership_faults(
    deployment: Deployment, calls: Calls, history: History, event: events.Event
) -> Faults:
    """The rules that `event` breaks, after `history`. Other kinds of event break none."""
    match event:
        case events.AdminChanged():
            yield from _handover(calls, history, event)
        case events.Upgraded():
            yield from calls.sent_by(event, history.admin, "the admin")
            if event.predecessor != calls.contract:
                yield "wrong_chain", f"The network's contract was not {event.predecessor}."
        case events.MemberAdmitted():
            yield from calls.sent_by(event, history.admin, "the admin")
            if history.members.get(event.name) != history.member_at(event.member):
                yield "not_admitted", f"The name {event.name} or its address was another member's."
        case events.MemberRevoked():
            yield from calls.sent_by(event, history.admin, "the admin")
            if event.name not in history.members or history.name_at(event.member) != event.name:
                yield "bad_signature", f"The admin revoked {event.name}, not {event.member}."
        case events.MemberAnnounced():
            yield from calls.sent_by(event, event.member, "the member")
            if not history.acting(event.member):
                yield "not_admitted", f"{event.member} was not an active member's key."
        case events.GrantRevoked():
            yield from calls.sent_by(event, event.requester, "the requester")
        case events.MemberRotated():
            yield from calls.sent_by(event, event.member, "the member")
            if not history.acting(event.member) or history.member_at(event.successor):
                yield "not_admitted", "The old key was no member's, or the new one was taken."
            proof = Rotation(member=event.member, successor=event.successor, expiry=event.expiry)
            if signers(deployment, proof, [event.proof]) != [event.successor]:
                yield "bad_signature", "The new key did not sign its rotation."


def _handover(calls: Calls, history: History, event: events.AdminChanged) -> Faults:
    if (admin := history.admin) is None:
        if not calls.created_by(event):
            yield "bad_signature", f"{event.admin} did not create this contract."
        return
    if not calls.offered(admin, event.admin):
        yield "bad_signature", f"The admin, {admin}, never offered its role to {event.admin}."
    yield from calls.sent_by(event, event.admin, "the new admin")
