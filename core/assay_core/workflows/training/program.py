"""A training job's program: which step comes next, given all that was released so far.

It does no I/O and uses exact arithmetic. The coordinator, every provider and the auditor run this
same code over the transcript, so they reach the same steps, model and election.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from assay_core.aggregation.calls import Calling
from assay_core.chain.records import SCORE_UNIT, UNSCORED, Share
from assay_core.defence import pipeline
from assay_core.features.encoding import why_hidden
from assay_core.features.target import classes
from assay_core.models import shrinkage
from assay_core.models.model import Model
from assay_core.models.planning import check, learner_for, prepare
from assay_core.models.task import Task
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.row_counts import RowCount
from assay_core.privacy.steps import Sum
from assay_core.workflows.election import elect
from assay_core.workflows.pooling import Pooling
from assay_core.workflows.state import JobState, answered
from assay_core.workflows.training import backdoors, offsets, sample
from assay_core.workflows.training.feasibility import (
    TOKEN_SHARE,
    is_ranged,
    is_unmeasurable,
    rows_needed,
)
from assay_core.workflows.training.quality import report, thresholds
from assay_core.workflows.training.quality.series import Comparison
from assay_core.workflows.training.rounds import TrainingRounds
from assay_core.workflows.training.series import planning
from assay_core.workflows.workflow import Outcome

_OPEN_UPDATE_SHARE = 0.02
"""Sealed rounds show no member's own update, so the election pays for one that does."""


class TrainingProgram:
    """Counts the rows, chooses the features, trains, elects, and measures the model."""

    pooling: Pooling
    defence: pipeline.DefencePipeline
    """Both are set while the program runs. Only the testbed's attackers read them."""

    def __init__(self, task: Task, state: JobState) -> None:
        self.task, self.state = task, state

    def run(self) -> Calling[Outcome[Model]]:
        task, state, sealed = self.task, self.state, bool(self.state.organisations)
        check(task)
        counts, needed = (yield from state.count_rows(task.target)), rows_needed(task, sealed)
        needed.require(state.cost, list(counts.values()))
        if is_ranged(task):  # Such a job can go on with so few rows that their count is rough.
            counts = yield from state.count_again(task.target, counts)
            needed.require(state.cost, list(counts.values()))
        pooling = self.pooling = Pooling(state, counts, pipeline.is_robust(task))

        open_update = state.cost.share(_OPEN_UPDATE_SHARE) if sealed else FREE
        for_scores = sum(pipeline.reserves(task, state.cost, len(state.names)), open_update)
        allocator = BudgetAllocator(state.left - for_scores, pooling.row_counts, task.mechanism)
        labels = None
        if task.target.type == "category":
            labels = yield from pooling.pooled(classes(task.target, allocator))
        series, unmeasurable = None, is_unmeasurable(task, allocator)
        if task.series:
            series = yield from planning.plan(task, state, pooling, allocator, labels)
        else:
            if (sampled := sample.share(task, allocator, labels)) < 1:
                counts = {at: sample.counted(count, sampled) for at, count in counts.items()}
                pooling.recount(counts)
                state.sampled, allocator.row_counts = sampled, pooling.row_counts
                state.notes.append(f"The rows are many, so a random {sampled:.0%} of them is used.")
            share = report.held_out_share(allocator.row_counts.rows, state.cost, labels)
            pooling.hold_out(TOKEN_SHARE if unmeasurable else share)
            allocator.row_counts = pooling.row_counts
        for_shrinkage = shrinkage.reserve(allocator)
        for_report = (
            allocator.take(TOKEN_SHARE) if unmeasurable else report.reserve(allocator, labels)
        )
        for_thresholds = thresholds.reserve(allocator, labels)
        for_offsets = offsets.reserve(allocator, labels)
        for_checks = backdoors.reserve(
            series.task if series else task, state, pooling.weights, allocator
        )
        learner = yield from pooling.pooled(
            learner_for(series.task, series.encoding, series.target, allocator)
            if series
            else prepare(task, allocator, labels)
        )

        defence = self.defence = pipeline.DefencePipeline(
            task, state.cost, state.names, pooling.weights, pooling.statistics.differences
        )
        for_later = for_shrinkage + for_report + for_thresholds + for_offsets + for_checks.cost
        rounds = TrainingRounds(state, pooling, defence, learner, task.target_quality, for_later)
        model = yield from rounds.run(open_update)
        errors = yield from state.delegated(dict[int, float], self._score_local_models(rounds))

        state.phase = "quality"
        model = yield from pooling.pooled(shrinkage.shrunk_if_harmful(model, for_shrinkage))
        model, protection = yield from backdoors.checked(model, for_checks, state, pooling.weights)
        model = model.reading(series.history) if series else model
        about: dict[str, Any] = {
            "quality": (yield from self._assess(model, counts, for_report, for_thresholds, series)),
            "defence": defence.report(rounds.contributed, pooling.statistics.left_out),
        }
        about["defence"]["backdoors"] = protection
        found = yield from offsets.measured(model, state, pooling.weights.claimed, for_offsets)
        if found:
            about["plant_offsets"] = found
        used = {column.name for column in model.inputs}
        if unused := [column for column in task.features if column.name not in used]:
            about["unused"] = {column.name: why_hidden(column) for column in unused}
        if state.sampled < 1:
            about["sampled"] = state.sampled
        if sealed:
            about["sealing"] = {"rounds": rounds.sealed_rounds, "fell_back": pooling.fell_back}
        shares = (
            Share(
                score=round(errors[at] * SCORE_UNIT) if at in errors else UNSCORED,
                rounds=defence.rounds_used(at, rounds.contributed),
                credit=defence.credit(at, rounds.contributed),
                expelled=at not in state.active,
            )
            for at in state.participants
        )
        return Outcome(model.described(model.about | about), tuple(shares))

    def _score_local_models(self, rounds: TrainingRounds) -> Calling[dict[int, float]]:
        models, rows = rounds.local_models(), self.pooling.weights.claimed
        cost, costly = self.defence.left_for_scores, self.task.family.samples_rows
        return (yield from elect(self.state, models, cost, rows, rounds.contributed, costly=costly))

    def _assess(
        self,
        model: Model,
        counts: Mapping[int, RowCount],
        cost: Cost,
        for_thresholds: Cost,
        series: planning.Planned | None,
    ) -> Calling[dict[str, Any]]:
        """The report covers everyone who was not expelled, so the defence has no say in it."""
        state, rows = self.state, self.pooling.weights.claimed

        def by_plant(step: Sum) -> Calling[dict[str, Pooled]]:
            released = yield from state.call(step)
            return {state.names[at]: released.pool(rows, [at]) for at in released.participants}

        assert state.held_out
        plants = {state.names[at]: counts.get(at) for at in state.active}
        comparison = Comparison(model, series.plants(state)) if series else None
        measuring = report.assess(
            model,
            plants,
            state.held_out,
            state.mechanism,
            cost,
            lambda: state.held_out_room,
            for_thresholds,
            comparison,
            state.sampled,
        )
        return answered(measuring, by_plant)
