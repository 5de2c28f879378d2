"""A member's standing, from what the chain has summed over its blocks."""

from __future__ import annotations

from assay_core.chain.records import Member

_EXPULSION = 3
"""An expulsion weighs as much as this many further jobs without credit."""


def reputation(member: Member) -> float:
    """1 for a newcomer and for a member that has earned credit in each job, and lower otherwise."""
    earned = min(member.credits, member.jobs - member.expulsions)
    return (1 + earned) / (1 + member.jobs + _EXPULSION * member.expulsions)
