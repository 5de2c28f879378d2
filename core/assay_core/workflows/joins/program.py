"""A join's program: which step comes next, given all that was released so far."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from assay_core.aggregation.calls import Calling
from assay_core.base.errors import InputError, LimitError
from assay_core.base.exact import Floats, total
from assay_core.data.manifest import Column
from assay_core.features.encoding import HIDDEN_FEATURE, Encoding, survey
from assay_core.features.target import Target, classes
from assay_core.models.model import Model
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.joint import LEADER
from assay_core.privacy.pooled import Asking, Pooled, RowCounts
from assay_core.privacy.steps import Examples, Outer, Step, Sum
from assay_core.workflows.joins import parts, quality
from assay_core.workflows.joins.features import OwnFeatures, own_features
from assay_core.workflows.joins.fitting import Coding, Fit, Fitting
from assay_core.workflows.joins.moments import Vectors, clipped, moments
from assay_core.workflows.joins.overlap import Overlap, find_overlap
from assay_core.workflows.joins.task import MOST_LABELS, JoinTask
from assay_core.workflows.state import JobState, answered
from assay_core.workflows.workflow import Outcome

_COUNT_SHARE = 0.005
_NO_TARGET = Target(column=Column(name="none", type="category"))


class JoinProgram:
    """Finds the shared ids, chooses each owner's features, fits the model and measures it."""

    def __init__(self, task: JoinTask, state: JobState) -> None:
        self.task, self.state = task, state

    def run(self) -> Calling[Outcome[Model]]:
        task, state = self.task, self.state
        overlap = yield from find_overlap(task, state)
        surveys = [self._survey(owner, overlap) for owner in state.participants]
        surveyed = yield from state.side_by_side(surveys)
        features, coding = [own for own, _ in surveyed], Coding(surveyed[LEADER][1])

        state.held_out = quality.held_out_share(overlap, state.cost, coding.target)
        vectors = [Vectors(partial(_partners, own), own.width, 1.0) for own in features]
        own, length = features[LEADER], math.sqrt(1 + coding.length * coding.length)
        vectors[LEADER] = Vectors(partial(_leaders, own, coding), own.width + coding.width, length)
        found = yield from moments(state, overlap, vectors, state.left, "training")
        fitting = Fitting(found, coding)
        fit = fitting.of(state.participants)

        model = self._model(features, fitting, fit)
        owners = {
            column.name: name
            for name, own in zip(state.names, features, strict=True)
            for column in own.encoding.features
        }
        about: dict[str, Any] = {
            "owners": owners,
            "join": self._report(overlap, fitting.losses(), owners),
            "quality": (yield from quality.assess(state, overlap, features, fitting, fit)),
        }
        if unused := [column.name for column in task.features if column.name not in owners]:
            about["unused"] = dict.fromkeys(unused, HIDDEN_FEATURE)
        return Outcome.unelected(model.described(about), state)

    def _survey(self, owner: int, overlap: Overlap) -> Calling[tuple[OwnFeatures, Target]]:
        """One owner's own releases, on all of its rows. No other owner pays for them."""
        state, rows = self.state, 1.0

        def alone(step: Step) -> Calling[Pooled]:
            released = yield from state.call(replace(step, audience=(owner,)))
            return released.pool({owner: rows})

        counted = yield from alone(Sum("row count", _ones, 1, 1.0, state.cost.share(_COUNT_SHARE)))
        rows = max(float(counted.total[0]), counted.sigma)
        allocator = BudgetAllocator(state.left.share(1.0, 0.9), RowCounts((rows,), 1.0), "gaussian")
        try:
            return (yield from answered(self._features(owner, overlap, allocator), alone))
        except InputError as error:
            raise InputError(error.code, f"{state.names[owner]}: {error.message}") from None

    def _features(
        self, owner: int, overlap: Overlap, allocator: BudgetAllocator
    ) -> Asking[tuple[OwnFeatures, Target]]:
        task = self.task
        labels = None if owner == LEADER else _NO_TARGET
        if owner == LEADER and task.target.type == "category":
            labels = yield from classes(task.target, allocator)
            if labels.outputs > MOST_LABELS:
                raise LimitError(
                    "model_too_large", f"A join predicts at most {MOST_LABELS} labels. Name them."
                )
        columns, predicted = task.features_of(task.owners[owner]), labels and labels.column
        encoding, target = yield from survey(columns, predicted or task.target, allocator, labels)
        signal = overlap.labelled.rows * self.state.cost.mu / len(task.owners)
        return (yield from own_features(encoding, signal, allocator)), target

    def _model(self, features: Sequence[OwnFeatures], fitting: Fitting, fit: Fit) -> Model:
        encodings = [own.encoding for own in features]
        used = {column.name for each in encodings for column in each.features}
        encoding = Encoding(
            features=tuple(column for column in self.task.features if column.name in used),
            scales={name: scale for each in encodings for name, scale in each.scales.items()},
            categories={name: c for each in encodings for name, c in each.categories.items()},
        )
        table = np.zeros((encoding.width, fit.weights.shape[1]))
        frequencies, waves, bias, alone = [], [], fit.bias, {}
        for owner, (own, span) in enumerate(zip(features, fitting.spans, strict=True)):
            at = parts.table_places(encoding, [column.name for column in own.encoding.features])
            part = own.times(fit.weights[span])
            table[at], bias = part.weights[: len(at)], bias + part.offset
            waves.append(part.weights[len(at) :])
            frequencies.append(np.zeros((encoding.width, len(own.phases))))
            frequencies[-1][at] = own.frequencies
            if own.width:
                best = fitting.of([owner])
                part = own.times(best.weights[span]).plus(best.bias)
                alone[self.state.names[owner]] = part.weights, part.offset
        phases = np.concatenate([own.phases for own in features])
        weights, target = np.vstack([table, *waves]), fitting.coding.target
        model = parts.linear_model(target, encoding, np.hstack(frequencies), phases, weights, bias)
        return parts.with_parts(model, alone)

    def _report(self, overlap: Overlap, losses: Floats, owners: dict[str, str]) -> dict[str, Any]:
        """An owner's importance is its share of what is lost as each in turn is left out."""
        names, whole = self.state.names, float(total(losses))
        return {
            "id": self.task.join,
            "shared_ids": round(overlap.labelled.rows),
            "shared_ids_noise": round(overlap.labelled.noise, 1),
            "owners": {
                name: {
                    "columns": [column for column, holder in owners.items() if holder == name],
                    "importance": round(loss / whole, 2) if whole else None,
                }
                for name, loss in zip(names, losses.tolist(), strict=True)
            },
        }


def _ones(examples: Examples) -> list[Outer]:
    return [Outer(np.ones((len(examples), 1), np.float32))]


def _partners(own: OwnFeatures, examples: Examples) -> Any:
    return clipped(own(examples))


def _leaders(own: OwnFeatures, coding: Coding, examples: Examples) -> Any:
    return np.hstack([clipped(own(examples)), coding(examples)])
