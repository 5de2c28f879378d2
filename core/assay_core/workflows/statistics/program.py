"""A statistics job's program. It does no I/O and uses exact arithmetic, so all members agree."""

from __future__ import annotations

from assay_core.aggregation.calls import Call, Calling
from assay_core.aggregation.plain import Released
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking
from assay_core.workflows.feasibility import RowsNeeded
from assay_core.workflows.pooling import Pooling
from assay_core.workflows.state import JobState, answered
from assay_core.workflows.statistics.categories import candidates, grouping, measure_category
from assay_core.workflows.statistics.intervals import (
    FALSE_ALARM_RATE,
    added,
    count_figure,
    standing_out,
)
from assay_core.workflows.statistics.numbers import measure_number
from assay_core.workflows.statistics.report import Statistics, StatisticsFile
from assay_core.workflows.statistics.task import StatisticsTask
from assay_core.workflows.workflow import Outcome


class StatisticsProgram:
    """Counts the rows, finds the groups and where the values lie, and measures them once."""

    def __init__(self, task: StatisticsTask, state: JobState, rows_needed: RowsNeeded) -> None:
        self.task, self.state, self._rows_needed = task, state, rows_needed
        self._released_last: list[int] = []
        self._sealed_steps = 0

    def run(self) -> Calling[Outcome[StatisticsFile]]:
        task, state = self.task, self.state
        counts = yield from state.count_rows(task.target)
        self._rows_needed.require(state.cost, list(counts.values()))
        # A figure is about every plant's rows, so no plant is capped or left out for differing.
        pooling = Pooling(state, counts, robust=False)
        allocator = BudgetAllocator(state.left, pooling.row_counts, task.mechanism)
        statistics = yield from answered(pooling.pooled(self._describe(allocator)), self._watched)
        about = {}
        if state.organisations:
            about["sealing"] = {"rounds": self._sealed_steps, "fell_back": pooling.fell_back}
        artifact = StatisticsFile(
            format=1, target=task.target, features=task.features, statistics=statistics, about=about
        )
        return Outcome.unelected(artifact, state)

    def _watched(self, call: Call) -> Calling[Released]:
        released = yield call
        self._released_last = released.participants
        self._sealed_steps += call.seal is not None
        return released

    def _describe(self, allocator: BudgetAllocator) -> Asking[Statistics]:
        column, by, state = self.task.target, self.task.by, self.state
        names = (yield from candidates(by, allocator)) if by else ()
        groups = grouping(by, names) if by and names else None
        measure = measure_number if column.type == "number" else measure_category
        # A sealed step that was run again has spent more than the allocator knows of.
        measured = yield from measure(column, groups, allocator, lambda: state.left.share(1.0))

        named, others, notes = {}, list(measured.parts[len(names) : -1]), list(measured.notes)
        for name, part in zip(names, measured.parts, strict=False):
            if z := standing_out(part.count, among=len(names)):
                named[name] = part.summary.model_copy(update={"count": count_figure(part.count, z)})
            else:
                others.append(part)
        if by and not named:
            notes.append(
                f"No group of {by.name!r} stands out of the noise. Raise epsilon, or ask the "
                "owners to declare its categories."
            )
        plants = tuple(state.names[at] for at in self._released_last)
        if absent := [name for name in state.names if name not in plants]:
            notes.append(f"The figures leave out {', '.join(absent)}, which did not answer.")
        return Statistics(
            column=column.name,
            unit=column.unit,
            by=by.name if by else None,
            overall=measured.overall,
            groups=named,
            in_other_groups=count_figure(added(part.count for part in others)) if groups else None,
            without_group=count_figure(measured.parts[-1].count) if groups else None,
            clip=measured.clip,
            rate_of=measured.rate_of,
            false_alarm_rate=FALSE_ALARM_RATE,
            plants=plants,
            notes=tuple(notes),
        )
