"""The workflow of `assay stats`. A client loads this, so the program loads on first use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from assay_core.base.errors import InputError
from assay_core.data.matching import find
from assay_core.privacy.row_counts import RowCount
from assay_core.workflows.feasibility import RowsNeeded
from assay_core.workflows.state import JobState
from assay_core.workflows.statistics.report import StatisticsFile
from assay_core.workflows.statistics.task import StatisticsQuestion, StatisticsTask
from assay_core.workflows.workflow import Forecast, Program, Workflow

_LEAST_SIGNAL = 40.0
"""Below this, neither a number's scale nor an undeclared category stands out of the noise."""
_DECLARED_SIGNAL = 15.0
"""The same for the shares of declared categories."""


class StatisticsWorkflow(Workflow[StatisticsQuestion, StatisticsTask, StatisticsFile]):
    """Describes one column, in all and by groups. It has no rounds and no election."""

    name, version = "statistics", 1
    question, task = StatisticsQuestion, StatisticsTask

    def program(self, task: StatisticsTask, state: JobState) -> Program[StatisticsFile]:
        from assay_core.workflows.statistics.program import StatisticsProgram

        return StatisticsProgram(task, state, _rows_needed(task, bool(state.organisations)))

    def load(self, content: bytes) -> StatisticsFile:
        return StatisticsFile.from_bytes(content)

    def check(self, task: StatisticsTask) -> None:
        if task.target.type not in ("number", "category"):
            raise InputError(
                "bad_target",
                f"{task.target.name!r} has the type {task.target.type}. "
                "Ask for a number or a category.",
            )
        if task.by and (task.by.type != "category" or task.by.name == task.target.name):
            raise InputError(
                "bad_feature",
                f"{task.by.name!r} has the type {task.by.type}, and rows are grouped only by "
                "another column that is a category. Its owners can declare it as one.",
            )

    def forecast(
        self, task: StatisticsTask, counts: Sequence[RowCount | None], sealed: bool
    ) -> Forecast | None:
        return _rows_needed(task, sealed).forecast(counts)

    def answers(self, question: StatisticsQuestion, artifact: StatisticsFile) -> dict[str, Any]:
        return {"report": artifact.statistics.model_dump(mode="json")}

    def matches(self, question: StatisticsQuestion, artifact: StatisticsFile) -> dict[str, bool]:
        if question.by is None:
            return {"by": not artifact.features}
        return {"by": find(artifact.features, question.by) is not None}


def _rows_needed(task: StatisticsTask, sealed: bool) -> RowsNeeded:
    declared = all(column.categories for column in task.columns)
    advice = "Raise epsilon, or ask the owners to declare the column's range or categories."
    return RowsNeeded(task, sealed, _DECLARED_SIGNAL if declared else _LEAST_SIGNAL, advice)
