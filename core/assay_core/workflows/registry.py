"""The kinds of job, by name, and the field types that parse a request or a task of any of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from operator import attrgetter, or_
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, SerializeAsAny, TypeAdapter

from assay_core.privacy.task import TRAINING, BaseOptions, BaseTask
from assay_core.workflows.anomalies.workflow import AnomalyWorkflow
from assay_core.workflows.joins.workflow import Join
from assay_core.workflows.question import Question
from assay_core.workflows.statistics.workflow import StatisticsWorkflow
from assay_core.workflows.training.workflow import Training
from assay_core.workflows.workflow import Workflow

AnyWorkflow = Workflow[Any, Any, Any]

WORKFLOWS: dict[str, AnyWorkflow] = {
    Training.name: Training(),
    StatisticsWorkflow.name: StatisticsWorkflow(),
    AnomalyWorkflow.name: AnomalyWorkflow(),
    Join.name: Join(),
}


def workflow_of(options: BaseOptions) -> AnyWorkflow:
    """The workflow of a request or a task."""
    return WORKFLOWS[options.workflow]


def workflow_named(fields: Mapping[str, Any]) -> AnyWorkflow:
    """The workflow that the fields of a request or a task name, before they are parsed."""
    implied = (w.name for w in WORKFLOWS.values() if w.implied_by and w.implied_by in fields)
    name = fields.get("workflow", next(implied, TRAINING))
    if not isinstance(name, str) or name not in WORKFLOWS:
        raise ValueError(f"the workflow must be one of: {', '.join(WORKFLOWS)}")
    return WORKFLOWS[name]


def _as_registered(class_of: Callable[[AnyWorkflow], type[BaseModel]]) -> BeforeValidator:
    def parse(fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        if fields.get("anomalies") is True:  # As the command has it.
            fields = {"workflow": AnomalyWorkflow.name} | fields
        elif fields.get("anomalies") is False:
            fields = {name: value for name, value in fields.items() if name != "anomalies"}
        unset = {w.implied_by for w in WORKFLOWS.values() if fields.get(w.implied_by) is None}
        fields = {name: value for name, value in fields.items() if name not in unset}
        workflow = workflow_named(fields)
        return class_of(workflow).model_validate({"workflow": workflow.name} | fields)

    classes = reduce(or_, map(class_of, WORKFLOWS.values()))
    return BeforeValidator(parse, json_schema_input_type=classes)


AnyTask = Annotated[SerializeAsAny[BaseTask], _as_registered(attrgetter("task"))]
AnyQuestion = Annotated[SerializeAsAny[Question], _as_registered(attrgetter("question"))]


QUESTIONS: TypeAdapter[Question] = TypeAdapter(AnyQuestion)
