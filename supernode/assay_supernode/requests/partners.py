"""Who can be in one job together, given each owner's `partners`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from assay_core.chain.records import Member
from assay_core.protocol.job import ANY, is_partner, no_partner
from assay_core.protocol.messages import Refusal


class Owner(NamedTuple):
    """A provider, and whom it trains with."""

    member: Member
    partners: Sequence[str]

    def objects_to(self, other: Owner) -> bool:
        return other.member.name != self.member.name and not is_partner(other.member, self.partners)


def compatible(owners: Sequence[Owner]) -> list[int]:
    """The indices of a large group in which nobody objects to another. `owners` has the best first.

    The owner in the most conflicts leaves first. Of equals, that is the one who objects the most.
    """
    objections = {
        (at, other)
        for at, owner in enumerate(owners)
        if ANY not in owner.partners
        for other in range(len(owners))
        if owner.objects_to(owners[other])
    }
    kept = set(range(len(owners)))
    while objections:
        conflicts = Counter(at for pair in set(map(frozenset, objections)) for at in pair)
        own = Counter(at for at, _ in objections)
        leaving = max(conflicts, key=lambda at: (conflicts[at], own[at], at))
        kept.remove(leaving)
        objections = {pair for pair in objections if leaving not in pair}
    return sorted(kept)


def conflict(owner: Owner, group: Iterable[Owner]) -> Refusal | None:
    """Why this owner cannot be in a job with that group."""
    for other in group:
        if owner.objects_to(other):
            return Refusal.of(no_partner(other.member.name))
        if other.objects_to(owner):
            cause = f"{other.member.name} does not train with it."
            return Refusal(code="partner_refused", message=cause)
    return None
