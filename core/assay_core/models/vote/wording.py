"""What a vote's certificates mean and assume, in words. It stands in the model file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from assay_core.models.task import Task
from assay_core.models.vote.counting import tolerated

_ORGANISATIONS = (
    "The admin has named each member's organisation truly, and the same organisations take part.",
    "An organisation counts as hostile if any of its releases was false, or was kept out of the "
    "transcript.",
    "The columns' types, units and declared values are taken as the task has them.",
)
_ATTACKERS = {
    "organisations": "hostile organisations",
    "rows": "poisoned rows (or units of privacy)",
    "labels": "rows (or units of privacy) with a false target",
}


def certificate(task: Task, voters: Sequence[str], absent: Mapping[str, str]) -> dict[str, Any]:
    """`absent` gives the cause for each organisation that has no voter."""
    who = _ATTACKERS[task.certifies]
    if task.target.type == "number":
        meaning = (
            f"The answer is the median of {len(voters)} models. Its certified interval holds if "
            f"the number of {who} is at most {tolerated(len(voters))}."
        )
    else:
        meaning = (
            f"The answer is the vote of {len(voters)} models. The label stays the same if the "
            f"number of {who} is at most `certified`. The probabilities are not certified."
        )
    return {
        "against": task.certifies,
        "voters": list(voters),
        "no_voter": dict(absent),
        "meaning": meaning,
        "assumes": [
            "All else is as it was in this job, with the same privacy noise and held-out rows.",
            *(_for_partitions(task) if task.partitions else _ORGANISATIONS),
        ],
    }


def _for_partitions(task: Task) -> list[str]:
    said = [
        "The providers follow the protocol, and only their rows are poisoned. Each other row is "
        "dealt to the same partition."
    ]
    if task.certifies == "labels":
        said.append("No row was added or removed, no feature changed, and no target left empty.")
        if task.target.type == "number":
            said.append("The target's centre and spread, and their cost, are taken as given.")
    listed = task.columns if task.certifies == "rows" else (task.target,)
    if names := [repr(c.name) for c in listed if c.type == "category" and not c.categories]:
        said.append(
            f"The lists of the values of {', '.join(names)} were found in all rows, and are taken "
            "as given. Labels that are named, and categories that are declared, need not be."
        )
    return said
