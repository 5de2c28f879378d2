"""A job's program: which step comes next, given all that was released so far.

It does no I/O and uses exact arithmetic. The coordinator, every provider and the auditor run this
same code over the transcript, so they reach the same steps, model and election.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

from assay_core.chain.records import COMMITTEE, UNSCORED, Share, quorum
from assay_core.learning import quality
from assay_core.learning.learner import Asking, Census, Learner
from assay_core.learning.model import Model
from assay_core.learning.planning import prepare
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.steps import Examples, Outer, Part, Step, Sum
from assay_core.protocol import election
from assay_core.protocol.calls import Call, Calling, Released, Result
from assay_core.protocol.task import Task
from assay_core.reports import SCORE_UNIT

COUNT_SHARE = 0.01
ELECTION_SHARE = 0.03
CHECKPOINTS = 4
"""How often a job with a target quality looks whether it has reached it."""


@dataclass(frozen=True)
class Outcome:
    model: Model
    shares: tuple[Share, ...]


class Program:
    def __init__(self, task: Task, cost: Cost, seats: int) -> None:
        self.task, self.cost = task, cost
        self.seats = tuple(range(seats))
        self.committee = self.seats[:COMMITTEE]
        self.rows: dict[int, float] = {}
        self.contributed: Counter[int] = Counter()
        self.round = self.rounds = 0
        self.spent: dict[Part, Cost] = {"training": FREE, "held_out": FREE}

    def run(self) -> Calling[Outcome]:
        scoring = self.cost.share(ELECTION_SHARE) if len(self.seats) > 1 else FREE
        census = yield from self._count()
        learner = yield from self._pooled(
            prepare(self.task, census, self.cost - self.spent["training"] - scoring)
        )
        model, local_models = yield from self._train(learner)
        errors = yield from self._elect(local_models, scoring)
        model = yield from self._assess(model)
        return Outcome(model, tuple(self._share(seat, errors.get(seat)) for seat in self.seats))

    def _count(self) -> Calling[Census]:
        target = self.task.target

        def labelled(examples: Examples) -> list[Outer]:
            values = examples.rows[target.name]
            known = np.isfinite(values) if target.type == "number" else values != None  # noqa: E711
            return [Outer(known[:, None].astype(np.float32))]

        step = Sum("row count", labelled, size=1, clip=1.0, cost=self.cost.share(COUNT_SHARE))
        released = yield from self._call(step, self.seats)
        counts = {seat: max(float(released.of(seat)[0]), 1.0) for seat in released.seats}
        self.rows = {seat: counts.get(seat, median(counts.values())) for seat in self.seats}
        return Census(tuple(self.rows.values()), noise=math.sqrt(len(self.seats)))

    def _pooled(self, asking: Asking[Result]) -> Calling[Result]:
        """Put a learner's one-off steps to every seat."""
        try:
            step = next(asking)
            while True:
                released = yield from self._call(step, self.seats)
                step = asking.send(released.pool(self.rows))
        except StopIteration as stop:
            result: Result = stop.value
            return result

    def _train(self, learner: Learner[Any]) -> Calling[tuple[Model, dict[int, Model]]]:
        state, self.rounds = learner.start(), learner.rounds
        while self.round < self.rounds:
            self.round += 1
            start = state
            released = yield from self._call(learner.step(start), self.seats)
            self.contributed.update(released.seats)
            state = learner.advance(start, released.pool(self.rows))
            if (yield from self._good_enough(learner, state)):
                break
        # A member's local model is the last round's start plus its own update: it costs nothing.
        local_models = {
            seat: learner.model(learner.advance(start, released.pool(self.rows, [seat])))
            for seat in released.seats
            if seat in self.committee
        }
        return learner.model(state), local_models

    def _good_enough(self, learner: Learner[Any], state: Any) -> Calling[bool]:
        goal, every = self.task.target_quality, -(-self.rounds // (CHECKPOINTS + 1))
        if goal is None or self.round % every or self.round == self.rounds:
            return False
        model = learner.model(state)
        step = quality.headline_step(model, self._held_out_room().share(0.5), "quality so far")
        released = yield from self._call(step, self.seats)
        return quality.reached(model, released.pool(self.rows), goal)

    def _assess(self, model: Model) -> Calling[Model]:
        room, by_label = self._held_out_room(), None
        step = quality.headline_step(model, room.share(0.4 if model.labels else 1.0))
        released = yield from self._call(step, self.seats)
        if model.labels:
            step = quality.class_step(model, room.share(0.6))
            by_label = (yield from self._call(step, self.seats)).pool(self.rows)
        providers = [released.pool(self.rows, [seat]) for seat in released.seats]
        report = quality.report(model, released.pool(self.rows), providers, by_label)
        return model.described({**model.about, "quality": report})

    def _held_out_room(self) -> Cost:
        """Held-out rows take no part in training, so they can spend as much again at no cost."""
        return (self.spent["training"] - self.spent["held_out"]).share(1.0)

    def _elect(self, local_models: dict[int, Model], cost: Cost) -> Calling[dict[int, float]]:
        if len(self.seats) == 1:
            return {}
        step = election.scoring("election scores", list(local_models.values()), cost)
        released = yield from self._call(step, self.committee)
        reports = election.scores(released, self.rows)
        return election.unified_errors(list(local_models), reports, self.contributed, self.round)

    def _share(self, seat: int, error: float | None) -> Share:
        score = UNSCORED if error is None else round(error * SCORE_UNIT)
        rounds = self.contributed[seat]
        return Share(score=score, rounds=rounds, credit=rounds, expelled=False)

    def _call(self, step: Step, seats: tuple[int, ...]) -> Calling[Released]:
        self.spent[step.part] += step.cost
        return (yield Call(step, seats, quorum(len(seats)), self.round, self.rounds))
