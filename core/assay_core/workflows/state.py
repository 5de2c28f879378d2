"""Where a job stands: its round, what it has spent, and who has contributed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from assay_core.aggregation.calls import Call, Calling, Phase
from assay_core.aggregation.masked import Seal
from assay_core.aggregation.plain import Released
from assay_core.base.errors import ProtocolError
from assay_core.chain.records import COMMITTEE, quorum
from assay_core.models.learner import Learner
from assay_core.models.task import Task
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import LocalDpSgd, Part, Step
from assay_core.workflows.training.quality import checks

CHECKPOINTS = 4
"""How often a job with a target quality looks whether it has reached it."""


class Turns:
    def __init__(self, task: Task, cost: Cost, seats: int) -> None:
        self.task, self.cost, self.seats = task, cost, tuple(range(seats))
        self.active = self.seats
        """The seats that are not expelled."""
        self.round = self.rounds = 0
        self.contributed: Counter[int] = Counter()
        self.spent: dict[Part, Cost] = {"all": FREE, "training": FREE, "held_out": FREE}
        self.held_out: float | None = None
        """The share of the rows that is held out. Until it is chosen, steps read all rows."""
        self.reserved = FREE
        """What the rounds leave for the quality report's steps on the training rows."""
        self.phase: Phase = "statistics"
        self.notes: list[str] = []
        """Sentences for whoever watches. They go out with the next call."""
        self.suspects: tuple[str, ...] = ()

    @property
    def committee(self) -> tuple[int, ...]:
        """Its members that still score."""
        return tuple(seat for seat in self.active if seat < COMMITTEE)

    @property
    def left(self) -> Cost:
        return self.cost - self.spent["all"] - self.spent["training"]

    @property
    def held_out_room(self) -> Cost:
        """Held-out rows take no part in training, so they can spend as much again at no cost."""
        return (self.spent["training"] - self.spent["held_out"]).share(1.0)

    def call(
        self, step: Step, seats: tuple[int, ...] | None = None, seal: Seal | None = None
    ) -> Calling[Released]:
        """By default every active seat is called. A sealed round's quorum is of all seats."""
        if self.held_out is None:
            step = replace(step, part="all")
        else:
            step = replace(step, held_out=self.held_out)
        self.spent[step.part] += step.cost
        if isinstance(step, LocalDpSgd) and self.round == 1:
            self.spent[step.part] += step.schedule.deposit
        higher = self.spent["training"] | self.spent["held_out"]
        if not (self.spent["all"] + higher).within(self.cost):
            raise ProtocolError("over_cost", "Repeated steps have used up the job's ε.")
        seats = self.active if seats is None else seats
        needed = quorum(len(self.seats if seal else seats))
        notes, self.notes = tuple(self.notes), []
        phase = "quality" if step.part == "held_out" else self.phase
        call = Call(step, seats, needed, self.round, self.rounds, seal, notes, self.suspects, phase)
        return (yield call)

    def next_round(self, step: Step, kept_back: Cost) -> bool:
        """Begin a round, if one is left and its step can be paid for."""
        if self.round >= self.rounds or not (step.cost + kept_back + self.reserved).within(
            self.left
        ):
            return False
        self.round, self.phase = self.round + 1, "training"
        return True

    def good_enough(
        self, learner: Learner[Any], state: Any, pool: Callable[[Released], Pooled]
    ) -> Calling[None]:
        """End the rounds if the task's target quality is reached."""
        goal, every = self.task.target_quality, -(-self.rounds // (CHECKPOINTS + 1))
        if goal is None or self.round % every or self.round == self.rounds:
            return
        model = learner.model(state)
        step = checks.check_step(model, self.held_out_room.share(0.5), "quality so far")
        if checks.reached(model, pool((yield from self.call(step))), goal):
            self.notes.append("The model seems to meet the target quality, so training stops.")
            self.rounds = self.round
