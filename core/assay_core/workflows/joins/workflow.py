"""The workflow that joins owners' columns. A client loads this, so slow modules load on use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from assay_core.aggregation.calls import Call
from assay_core.base.errors import InputError, LimitError
from assay_core.data.manifest import Column, Rows
from assay_core.privacy.steps import Exchange
from assay_core.workflows.joins.task import DISCLOSURE, MOST_LABELS, JoinAsk, JoinTask
from assay_core.workflows.state import JobState
from assay_core.workflows.training.workflow import Training
from assay_core.workflows.workflow import Program, Workflow

if TYPE_CHECKING:
    from assay_core.models.model import Model

USABLE = ("number", "category")
_TRAINING = Training()
"""A join makes a model like any other, so its file and its answers are those of training."""


class Join(Workflow[JoinAsk, JoinTask, "Model"]):
    """Finds the shared ids privately, and fits a model to moments that are summed encrypted."""

    name, version = "join", 1
    question, task = JoinAsk, JoinTask
    implied_by, found, disclosure = "join", frozenset({"owners"}), DISCLOSURE

    def program(self, task: JoinTask, state: JobState) -> Program[Model]:
        from assay_core.workflows.joins.program import JoinProgram

        self.check(task)
        return JoinProgram(task, state)

    def load(self, content: bytes) -> Model:
        return _TRAINING.load(content)

    def check(self, task: JoinTask) -> None:
        from assay_core.features.target import distinct

        names, owners = [column.name for column in task.columns], task.owners
        if (
            len({owner.dataset for owner in owners}) < max(len(owners), 2)
            or sorted(name for owner in owners for name in owner.features) != sorted(names[1:])
            or len(set(names)) < len(names)
            or not all(owner.features for owner in owners[1:])
            or any(owner.id.type not in ("category", "text") for owner in owners)
            or (task.mechanism, task.validation) != ("gaussian", None)
        ):
            raise InputError("bad_join", "A join has two to four owners, and each column has one.")
        if unfit := [column.name for column in task.columns if column.type not in USABLE]:
            raise InputError("bad_join", f"A join takes numbers and categories, not {unfit[0]!r}.")
        if len(distinct(task.target.categories)) == 1:
            raise InputError("too_few_labels", f"Name at least two labels of {names[0]!r}.")
        if len(task.target.categories) > MOST_LABELS:
            raise LimitError("model_too_large", f"A join predicts at most {MOST_LABELS} labels.")

    def shape(self, question: JoinAsk, columns: tuple[Column, ...]) -> tuple[JoinTask, Rows | None]:
        _TRAINING.shape(question.as_training(), columns)  # It refuses unfit queries.
        return super().shape(question, columns)

    def can_seal(self, task: JoinTask) -> bool:
        return False

    def describe(self, call: Call) -> str:
        if call.phase == "quality":
            return "Measuring the model on held-out rows"
        if isinstance(call.step, Exchange):
            return f"The partners exchange the {call.step.name}"
        return "Each owner releases noisy statistics to choose its features"

    def answers(self, question: JoinAsk, artifact: Model) -> dict[str, Any]:
        return {"join": artifact.about["join"]} | _TRAINING.answers(question, artifact)

    def matches(self, question: JoinAsk, artifact: Model) -> dict[str, bool]:
        return _TRAINING.matches(question, artifact)
