"""A job's program: which step comes next, given all that was released so far.

It does no I/O and uses exact arithmetic. The coordinator, every provider and the auditor run this
same code over the transcript, so they reach the same steps, model and election.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from assay_core.aggregation.calls import Calling, Result
from assay_core.aggregation.plain import Released
from assay_core.base.errors import ProtocolError
from assay_core.chain.records import SCORE_UNIT, UNSCORED, Share
from assay_core.defence.pipeline import DefencePipeline
from assay_core.features.encoding import HIDDEN_FEATURE
from assay_core.features.target import classes
from assay_core.models import shrinkage
from assay_core.models.learner import Learner
from assay_core.models.model import Model
from assay_core.models.planning import check, prepare
from assay_core.models.task import Task
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking, RowCounts
from assay_core.privacy.row_counts import RowCount, RowCountStep
from assay_core.privacy.steps import Sum
from assay_core.workflows import election
from assay_core.workflows.state import Turns
from assay_core.workflows.training.feasibility import require_rows
from assay_core.workflows.training.quality import report
from assay_core.workflows.training.sealed import Sealed

OPEN_UPDATE_SHARE = 0.02
"""Sealed rounds show no member's own update, so the election pays for one that does."""


@dataclass(frozen=True)
class Outcome:
    model: Model
    shares: tuple[Share, ...]


class Program:
    def __init__(
        self,
        task: Task,
        cost: Cost,
        names: Sequence[str],
        sealed_among: Sequence[str] = (),
        row_counts: Sequence[RowCount | None] = (),
    ) -> None:
        """`names` are the seats'. For sealed mode, `sealed_among` gives their organisations."""
        self.task, self.cost, self.names = task, cost, tuple(names)
        self.turns = Turns(task, cost, len(names))
        self.seats = self.turns.seats
        self.sealed = Sealed(self.turns, sealed_among) if sealed_among else None
        self._remembered = dict(zip(self.seats, row_counts, strict=False))
        self.guard: DefencePipeline
        """Set once the rows are counted."""

    def run(self) -> Calling[Outcome]:
        turns, task = self.turns, self.task
        check(task)
        counts = yield from self._count()
        open_update = self.cost.share(OPEN_UPDATE_SHARE) if self.sealed else FREE
        allowance = turns.left - self.guard.kept_back - open_update
        allocator, labels = BudgetAllocator(allowance, self._census(), task.mechanism), None
        if task.target.type == "category":
            labels = yield from self._pooled(classes(task.target, allocator))
        held_out = report.held_out_share(allocator.row_counts.rows, self.cost, labels)
        turns.held_out = held_out
        self.guard.hold_out(held_out)
        allocator.row_counts = self._census()
        for_shrinkage, for_report = shrinkage.reserve(allocator), report.reserve(allocator, labels)
        turns.reserved = for_shrinkage + for_report
        learner = yield from self._pooled(prepare(task, allocator, labels))
        model, local_models = yield from self._train(learner, open_update)
        errors = yield from self._elect(local_models)
        turns.phase = "quality"
        model = yield from self._pooled(shrinkage.shrunk_if_harmful(model, for_shrinkage))
        about = {
            "quality": (yield from self._assess(model, counts, held_out, for_report)),
            "defence": self.guard.report(),
        }
        if unused := [column.name for column in task.features if column not in model.features]:
            about["unused"] = dict.fromkeys(unused, HIDDEN_FEATURE)
        if self.sealed:
            about["sealing"] = self.sealed.report
        shares = tuple(self._share(seat, errors.get(seat)) for seat in self.seats)
        return Outcome(model.described(model.about | about), shares)

    def _count(self) -> Calling[dict[int, RowCount]]:
        """Each seat's row count. The step is left out if the remembered counts will do."""
        task, remembered = self.task, [self._remembered.get(seat) for seat in self.seats]
        counts = {seat: count for seat, count in enumerate(remembered) if count}
        step = RowCountStep.of(task.target, self.cost)
        if step.is_needed(remembered, task.mechanism):
            released = yield from self.turns.call(step)
            for seat in released.participants:
                fresh = step.count_of(int(released.values[seat][0]), task.mechanism)
                counts[seat] = fresh.combined(counts.get(seat))
        counts = dict(sorted(counts.items()))
        require_rows(task, self.cost, list(counts.values()), sealed=bool(self.sealed))
        rows = {seat: max(count.rows, 1.0) for seat, count in counts.items()}
        noise = median(count.noise for count in counts.values())
        self.guard = DefencePipeline(
            self.turns, self.names, rows, max(noise, step.sigma(task.mechanism))
        )
        return counts

    def _census(self) -> RowCounts:
        if self.sealed and self.sealed.seal:
            return RowCounts(tuple(self.guard.claimed.values()), self.sealed.seal.noise)
        return RowCounts(tuple(self.guard.weights.values()), self.guard.noise)

    def _pooled(self, asking: Asking[Result]) -> Calling[Result]:
        """Put a learner's one-off steps to every seat."""
        sealed, guard = self.sealed, self.guard
        try:
            step = next(asking)
            while True:
                pooled = (yield from sealed.one_off(step, guard.claimed)) if sealed else None
                step = asking.send(pooled or guard.pool((yield from self.turns.call(step))))
        except StopIteration as stop:
            result: Result = stop.value
            return result

    def _train(
        self, learner: Learner[Any], open_update: Cost
    ) -> Calling[tuple[Model, dict[int, Model]]]:
        turns, guard, state = self.turns, self.guard, learner.start()
        turns.rounds = learner.rounds
        last: tuple[Any, Released] | None = None
        if self.sealed:
            state = yield from self.sealed.train(learner, guard, guard.kept_back + open_update)
        while turns.next_round(step := learner.step(state), guard.kept_back):
            released = yield from turns.call(step)
            turns.contributed.update(released.participants)
            last = state, released
            state = yield from guard.round(learner, state, released)
            yield from turns.good_enough(learner, state, guard.pool)
        if not turns.contributed:
            raise ProtocolError("over_cost", "Repeated steps have left no ε for training.")
        if last is None:
            assert isinstance(step, Sum)  # All rounds were sealed, and only a sum can be.
            step = replace(step, name="open update", cost=open_update)
            last = state, (yield from turns.call(step, turns.committee))
        # A member's local model is the last round's start plus its own update.
        start, released = last
        # A seat that is set aside gets no rank, unless no one else on the committee could lead.
        able = [
            seat
            for seat in turns.committee
            if turns.contributed[seat] and seat in released.participants
        ]
        candidates = [seat for seat in able if guard.in_standing(seat)] or able
        local_models = {
            seat: learner.model(learner.advance(start, update))
            for seat, update in guard.alone(released, candidates).items()
        }
        return learner.model(state), local_models

    def _elect(self, local_models: dict[int, Model]) -> Calling[dict[int, float]]:
        turns, guard = self.turns, self.guard
        if len(self.seats) == 1:
            return {}
        turns.phase = "election"
        step = election.scoring(list(local_models.values()), guard.court.allocator)
        reports = election.scores((yield from turns.call(step, turns.committee)), guard.claimed)
        return election.unified_errors(list(local_models), reports, turns.contributed, turns.round)

    def _assess(
        self, model: Model, counts: Mapping[int, RowCount], held_out: float, cost: Cost
    ) -> Calling[dict[str, Any]]:
        """The report covers every seat that was not expelled, so the defence has no say in it."""
        turns, names = self.turns, self.names
        plants = {names[seat]: counts.get(seat) for seat in turns.active}
        measuring = report.assess(
            model,
            plants,
            held_out,
            self.task.mechanism,
            cost,
            lambda: turns.held_out_room,
        )
        try:
            step = next(measuring)
            while True:
                released = yield from turns.call(step)
                own = {
                    names[s]: released.pool(self.guard.claimed, [s]) for s in released.participants
                }
                step = measuring.send(own)
        except StopIteration as stop:
            found: dict[str, Any] = stop.value
            return found

    def _share(self, seat: int, error: float | None) -> Share:
        return Share(
            score=UNSCORED if error is None else round(error * SCORE_UNIT),
            rounds=self.guard.rounds_used(seat),
            credit=self.guard.credit(seat),
            expelled=seat not in self.turns.active,
        )
