"""The workflow of `assay ask --anomalies`. A client loads this, so slow modules load late."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from assay_core.base.errors import InputError, LimitError
from assay_core.data.manifest import Column, Rows
from assay_core.privacy.row_counts import RowCount
from assay_core.workflows.anomalies.feasibility import rows_needed
from assay_core.workflows.anomalies.task import AnomalyQuestion, AnomalyTask
from assay_core.workflows.state import JobState
from assay_core.workflows.training.ask import answers_to, has_features
from assay_core.workflows.workflow import Forecast, Program, Workflow

if TYPE_CHECKING:
    from assay_core.models.model import Model

MAX_SENSORS = 200


class AnomalyWorkflow(Workflow[AnomalyQuestion, AnomalyTask, "Model"]):
    """Learns what is normal. It has no target, no rounds and no election."""

    name, version = "anomalies", 1
    question, task = AnomalyQuestion, AnomalyTask

    def program(self, task: AnomalyTask, state: JobState) -> Program[Model]:
        from assay_core.workflows.anomalies.program import AnomalyProgram

        return AnomalyProgram(task, state)

    def load(self, content: bytes) -> Model:
        from assay_core.models.model import Model

        return Model.from_bytes(content)

    def check(self, task: AnomalyTask) -> None:
        if other := next((c for c in task.features if c.type != "number"), None):
            raise InputError(
                "bad_feature",
                f"{other.name!r} has the type {other.type}, and only numbers are watched for "
                "anomalies. Its owners can declare it as a number.",
            )
        if len(task.features) > MAX_SENSORS:
            raise LimitError(
                "too_many_columns",
                f"A model of anomalies watches at most {MAX_SENSORS} sensors, and not "
                f"{len(task.features):,}. Name those of one machine with --feature.",
            )

    def shape(
        self, question: AnomalyQuestion, columns: tuple[Column, ...]
    ) -> tuple[AnomalyTask, Rows | None]:
        if question.queries:  # Queries that could not be scored are refused before any spending.
            from assay_core.data.conforming import conform
            from assay_core.data.reading import read_table

            conform(read_table(question.queries), columns)
        return super().shape(question, columns)

    def forecast(
        self, task: AnomalyTask, counts: Sequence[RowCount | None], sealed: bool
    ) -> Forecast | None:
        return rows_needed(task).forecast(counts)

    def answers(self, question: AnomalyQuestion, artifact: Model) -> dict[str, Any]:
        return {"report": artifact.about["anomalies"], **answers_to(question.queries, artifact)}

    def matches(self, question: AnomalyQuestion, artifact: Model) -> dict[str, bool]:
        return {"features": has_features(artifact, question.without_rows().wanted())}
