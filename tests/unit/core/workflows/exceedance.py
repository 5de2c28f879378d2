"""A toy workflow: the share of all plants' rows in which a column exceeds a limit."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from assay_core.base.errors import InputError
from assay_core.base.frozen import Frozen, canonical
from assay_core.data.manifest import Column
from assay_core.privacy.steps import Outer, Sum
from assay_core.privacy.task import BaseOptions, BaseTask
from assay_core.workflows.pooling import Pooling
from assay_core.workflows.question import Question
from assay_core.workflows.state import JobState
from assay_core.workflows.workflow import Outcome, Workflow


class Options(BaseOptions):
    workflow: Literal["exceedance"]
    limit: float


class ExceedanceQuestion(Options, Question):
    """The request."""


class ExceedanceTask(Options, BaseTask):
    """The request's options, and the column that was found."""


class Finding(Frozen):
    """The file that the block commits to."""

    target: Column
    features: tuple[Column, ...] = ()
    limit: float
    share: float
    about: dict[str, Any]

    def described(self, about):
        return self.model_copy(update={"about": about})

    def to_bytes(self):
        return canonical(self.model_dump(mode="json"))


@dataclass
class Counting:
    """The program. It counts the rows, and spends the rest on one sum."""

    task: ExceedanceTask
    state: JobState

    def run(self):
        task, state = self.task, self.state
        pooling = Pooling(state, (yield from state.count_rows(task.target)))
        share = yield from pooling.pooled(self.share_above())
        about = {"sealing": {"fell_back": pooling.fell_back}} if state.organisations else {}
        finding = Finding(target=task.target, limit=task.limit, share=share, about=about)
        return Outcome.unelected(finding, state)

    def share_above(self):
        def measure(examples):
            values, limit = examples.rows[self.task.target.name], self.task.limit
            return [Outer(np.column_stack([values > limit, values <= limit]).astype(np.float32))]

        pooled = yield Sum("rows above the limit", measure, 2, 1.0, self.state.left)
        above, others = np.maximum(pooled.total, 1).tolist()
        return above / (above + others)


class Exceedance(Workflow[ExceedanceQuestion, ExceedanceTask, Finding]):
    name, version = "exceedance", 1
    question, task = ExceedanceQuestion, ExceedanceTask

    def check(self, task):
        if task.target.type != "number":
            raise InputError("target_unfit", f"{task.target.name!r} does not hold numbers.")

    def program(self, task, state):
        return Counting(task, state)

    def load(self, content):
        return Finding.model_validate_json(content)

    def answers(self, question, artifact):
        return {"report": {"share": artifact.share}}

    def matches(self, question, artifact):
        return {"limit": artifact.limit == question.limit}
