"""Columns that owners' policies do not allow as inputs, and whether a request does without them."""

from __future__ import annotations

from collections import defaultdict

from assay_supernode.requests.plan import Plan
from assay_supernode.requests.selection import most_cells
from assay_supernode.retrieval.catalogue import ListedDataset


class WithheldColumns:
    """Remembers the owners' answers, so that a task stays the same while one of them is away."""

    def __init__(self) -> None:
        self._known: defaultdict[str, set[str]] = defaultdict(set)

    def to_leave_out(self, plan: Plan) -> dict[str, str]:
        """The features whose loss costs less than that of their objectors, each with the cause."""
        names = [column.name for column in plan.task.features]
        answers: list[tuple[ListedDataset, tuple[str, ...]]]
        answers = [(listed, ()) for listed, _ in plan.willing]
        answers += [(listed, why.columns) for listed, why in plan.refused if why.columns]
        for listed, columns in answers:
            known = self._known[listed.listing.dataset]
            known.difference_update(names)
            known.update(set(columns) & set(names))
        owners = [listed for listed, _ in (*answers, *plan.absent)]
        withheld = [self._known[listed.listing.dataset] for listed in owners]
        kept = most_cells(
            [frozenset(at for at, name in enumerate(names) if name not in own) for own in withheld]
        )
        causes, use = {}, "an input" if plan.task.target else "both an input and a target"
        for at, name in enumerate(names):
            objectors = [e.provider for e, own in zip(owners, withheld, strict=True) if name in own]
            if kept and at not in kept and objectors:
                causes[name] = f"The policy of {min(objectors)} does not allow it as {use}."
        return causes
