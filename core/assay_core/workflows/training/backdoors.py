"""A training job's steps for the defence against backdoors."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import cache
from typing import Any

from assay_core.aggregation.calls import Calling
from assay_core.aggregation.weights import RowWeights
from assay_core.defence.majority import planning
from assay_core.defence.majority.witnesses import Ruling, Summary, Testimony, Witnesses
from assay_core.models.model import Model
from assay_core.models.task import Task
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.steps import Purpose, Sum
from assay_core.workflows.state import JobState, answered


def reserve(
    task: Task, state: JobState, rows: RowWeights, allocator: BudgetAllocator
) -> planning.Plan:
    of_organisations: dict[str, float] = defaultdict(float)
    for at, count in rows.claimed.items():
        of_organisations[state.affiliations[at]] += count
    return planning.plan(task, of_organisations, allocator)


def checked(
    model: Model, planned: planning.Plan, state: JobState, rows: RowWeights
) -> Calling[tuple[Model, dict[str, Any]]]:
    """The model with its checks, and the report on them. Suspects have no say in either."""
    owners = {at: state.affiliations[at] for at in state.active if at not in state.suspects}
    # A suspect may be honest, so only an expulsion leaves fewer that may lie.
    expelled = set(state.affiliations) - {state.affiliations[at] for at in state.active}
    hostile = max(planned.hostile - len(expelled), 1)

    def answer(asked: Sum | Ruling) -> Calling[Any]:
        if isinstance(asked, Ruling):
            return (yield from state.computed(asked.kind, asked.compute))
        released = yield from state.call(replace(asked, purpose=Purpose.MAJORITY), withheld=True)
        heard = cache(lambda: Witnesses.of(released, rows.claimed, owners, hostile))
        votes = asked.most_nonzero is not None
        summary = yield from state.computed(Summary, lambda: Summary.of(heard(), votes))
        return Testimony(summary, heard)

    return answered(planning.with_checks(model, planned), answer)
