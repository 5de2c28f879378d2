"""A job's program: which step comes next, given all that was released so far.

It does no I/O and uses exact arithmetic. The coordinator, every provider and the auditor run this
same code over the transcript, so they reach the same steps, model and election.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import numpy as np

from assay_core.chain.records import COMMITTEE, UNSCORED, Share
from assay_core.errors import ProtocolError
from assay_core.learning import quality
from assay_core.learning.learner import Asking, Census, Learner
from assay_core.learning.model import Model
from assay_core.learning.planning import prepare
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.steps import Examples, Outer, Sum
from assay_core.protocol import election
from assay_core.protocol.calls import Calling, Released, Result
from assay_core.protocol.sealed import Sealed
from assay_core.protocol.task import Task
from assay_core.protocol.turns import Turns
from assay_core.reports import SCORE_UNIT

COUNT_SHARE = 0.01
ELECTION_SHARE = 0.03
OPEN_UPDATE_SHARE = 0.02
"""Sealed rounds show no member's own update, so the election pays for one that does."""


@dataclass(frozen=True)
class Outcome:
    model: Model
    shares: tuple[Share, ...]


class Program:
    def __init__(
        self, task: Task, cost: Cost, names: Sequence[str], sealed_among: Sequence[str] = ()
    ) -> None:
        """`names` are the seats'. For sealed mode, `sealed_among` gives their organisations."""
        self.task, self.cost, self.names = task, cost, tuple(names)
        self.turns = Turns(task, cost, len(names))
        self.seats = self.turns.seats
        self.committee = self.seats[:COMMITTEE]
        self.sealed = Sealed(self.turns, sealed_among) if sealed_among else None
        self.rows: dict[int, float] = {}

    def run(self) -> Calling[Outcome]:
        scoring = self.cost.share(ELECTION_SHARE) if len(self.seats) > 1 else FREE
        kept_back = scoring + (self.cost.share(OPEN_UPDATE_SHARE) if self.sealed else FREE)
        census = yield from self._count()
        learner = yield from self._pooled(prepare(self.task, census, self.turns.left - kept_back))
        model, local_models = yield from self._train(learner, scoring, kept_back)
        errors = yield from self._elect(local_models, scoring)
        about = {"quality": (yield from self._assess(model))}
        if self.sealed:
            about["sealing"] = self.sealed.report
        shares = tuple(self._share(seat, errors.get(seat)) for seat in self.seats)
        return Outcome(model.described(model.about | about), shares)

    def _count(self) -> Calling[Census]:
        target = self.task.target

        def labelled(examples: Examples) -> list[Outer]:
            values = examples.rows[target.name]
            known = np.isfinite(values) if target.type == "number" else values != None  # noqa: E711
            return [Outer(known[:, None].astype(np.float32))]

        step = Sum("row count", labelled, size=1, clip=1.0, cost=self.cost.share(COUNT_SHARE))
        released = yield from self.turns.call(step)
        counts = {seat: max(float(released.of(seat)[0]), 1.0) for seat in released.seats}
        self.rows = {seat: counts.get(seat, median(counts.values())) for seat in self.seats}
        seal = self.sealed and self.sealed.seal
        return Census(tuple(self.rows.values()), seal.noise if seal else math.sqrt(len(self.seats)))

    def _pooled(self, asking: Asking[Result]) -> Calling[Result]:
        """Put a learner's one-off steps to every seat."""
        try:
            step = next(asking)
            while True:
                pooled = (yield from self.sealed.one_off(step, self.rows)) if self.sealed else None
                if pooled is None:
                    pooled = (yield from self.turns.call(step)).pool(self.rows)
                step = asking.send(pooled)
        except StopIteration as stop:
            result: Result = stop.value
            return result

    def _train(
        self, learner: Learner[Any], scoring: Cost, kept_back: Cost
    ) -> Calling[tuple[Model, dict[int, Model]]]:
        turns, state = self.turns, learner.start()
        turns.rounds = learner.rounds
        last: tuple[Any, Released] | None = None
        if self.sealed:
            state = yield from self.sealed.train(learner, self.rows, kept_back)
        while turns.next_round(step := learner.step(state), scoring):
            released = yield from turns.call(step)
            turns.contributed.update(released.seats)
            last, state = (state, released), learner.advance(state, released.pool(self.rows))
            yield from turns.good_enough(learner, state, self.rows)
        if not turns.contributed:
            raise ProtocolError("over_cost", "Repeated steps have left no ε for training.")
        if last is None:
            step = replace(learner.step(state), name="open update", cost=kept_back - scoring)
            last = state, (yield from turns.call(step, self.committee))
        # A member's local model is the last round's start plus its own update.
        start, released = last
        local_models = {
            seat: learner.model(learner.advance(start, released.pool(self.rows, [seat])))
            for seat in released.seats
            if seat in self.committee and turns.contributed[seat]
        }
        return learner.model(state), local_models

    def _elect(self, local_models: dict[int, Model], cost: Cost) -> Calling[dict[int, float]]:
        if len(self.seats) == 1:
            return {}
        step = election.scoring("election scores", list(local_models.values()), cost)
        reports = election.scores((yield from self.turns.call(step, self.committee)), self.rows)
        turns = self.turns
        return election.unified_errors(list(local_models), reports, turns.contributed, turns.round)

    def _assess(self, model: Model) -> Calling[dict[str, Any]]:
        """A rough look first. For numbers it narrows the second, and so sharpens it."""
        room = self.turns.held_out_room
        rough = yield from self.turns.call(quality.headline_step(model, room.share(0.35)))
        pooled = rough.pool(self.rows)
        fine = yield from self.turns.call(quality.second_step(model, pooled, room.share(0.65)))
        shown = rough if model.labels else fine
        providers = [shown.pool(self.rows, [seat]) for seat in shown.seats]
        return quality.report(model, pooled, fine.pool(self.rows), providers)

    def _share(self, seat: int, error: float | None) -> Share:
        score = UNSCORED if error is None else round(error * SCORE_UNIT)
        rounds = self.turns.contributed[seat]
        return Share(score=score, rounds=rounds, credit=rounds, expelled=False)
