"""The program of a job for anomalies. It does no I/O and uses exact arithmetic."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from assay_core.aggregation.calls import Call, Calling
from assay_core.aggregation.plain import Released
from assay_core.base.errors import InputError
from assay_core.base.exact import Floats
from assay_core.data.manifest import Column
from assay_core.features.encoding import HIDDEN_FEATURE
from assay_core.models.anomalies.normal import Normal, Point, Settings
from assay_core.models.model import Model
from assay_core.privacy.pooled import Noisy
from assay_core.privacy.row_counts import RowCount
from assay_core.privacy.steps import Examples
from assay_core.workflows.anomalies.cells import Cell, values_of
from assay_core.workflows.anomalies.feasibility import REMEDY, require_rows
from assay_core.workflows.anomalies.locating import locate
from assay_core.workflows.anomalies.refining import refine
from assay_core.workflows.anomalies.relations import learn_relations, learn_tolerances
from assay_core.workflows.anomalies.report import report
from assay_core.workflows.anomalies.task import AnomalyTask
from assay_core.workflows.anomalies.threshold import calibrate, first_guess
from assay_core.workflows.pooling import Pooling
from assay_core.workflows.state import JobState, answered
from assay_core.workflows.workflow import Outcome

_RIDGE = 2e-4
"""So a relation's spread is at least 1.4% of its sensor's."""


class AnomalyProgram:
    """Finds the operating points, the relations between the sensors, and the threshold.

    What is about one plant is released in the open, with the full noise, also in a sealed job.
    """

    def __init__(self, task: AnomalyTask, state: JobState) -> None:
        self.task, self.state = task, state
        self._sealed_steps = 0

    def run(self) -> Calling[Outcome[Model]]:
        task, state = self.task, self.state
        counts = yield from state.count_rows(None)
        require_rows(task, state.cost, list(counts.values()))
        # Plants may differ, so none is capped or left out for that.
        pooling = Pooling(state, counts, robust=False)
        model = yield from answered(self._learn(counts, pooling), self._watched)
        if state.organisations:
            sealing = {"rounds": self._sealed_steps, "fell_back": pooling.fell_back}
            model = model.described(model.about | {"sealing": sealing})
        return Outcome.unelected(model, state)

    def _watched(self, call: Call) -> Calling[Released]:
        self._sealed_steps += call.seal is not None
        return (yield call)

    def _learn(self, counts: Mapping[int, RowCount], pooling: Pooling) -> Calling[Model]:
        task, state = self.task, self.state
        rows = {plant: max(count.rows, 1.0) for plant, count in counts.items()}
        cells = yield from answered(locate(task.features, rows, state.left), state.call)
        sensors, cells = _visible(task.features, cells)
        costs = [state.left.share(0.05)] * 3
        cells = yield from answered(refine(sensors, cells, costs), state.call)

        normal, noise = self._unrelated(cells), pooling.row_counts.noise
        normal = yield from pooling.pooled(
            learn_relations(sensors, cells, normal, noise, state.left.share(0.25))
        )
        normal = yield from pooling.pooled(
            learn_tolerances(sensors, cells, normal, state.left.share(0.12))
        )

        def scores(examples: Examples) -> Floats:
            values = values_of(sensors, examples)
            return examples.memo(normal, lambda: np.asarray(normal.scores(values)))

        placed = {plant: rows[plant] for cell in cells for plant in cell.rows}
        guessing = first_guess(scores, len(sensors), placed, state.left.share(0.08))
        guess = yield from answered(guessing, state.call)
        if not guess.plants:
            raise _hidden(sensors)
        counted = Noisy(
            math.fsum(rows[p] for p in guess.plants),
            math.fsum(counts[p].noise * counts[p].noise for p in guess.plants),
        )
        found = yield from pooling.pooled(
            calibrate(scores, guess, counted.value, noise, task.false_alarms, lambda: state.left)
        )

        final = normal.changed(threshold=found.threshold)
        unplaced = [name for at, name in enumerate(state.names) if at not in guess.plants]
        unchecked = [state.names[at] for at in guess.unchecked]
        about = {
            "anomalies": report(sensors, final.settings, found, counted, unplaced, unchecked),
            "unused": {c.name: HIDDEN_FEATURE for c in task.features if c not in sensors},
        }
        return Model(final.header(sensors), {"moments": final.moments}).described(about)

    def _unrelated(self, cells: Sequence[Cell]) -> Normal:
        """The model that has operating points, and no relations yet."""
        points = tuple(
            Point(
                plants=tuple(self.state.names[plant] for plant in sorted(cell.rows)),
                rows=cell.size,
                centres=tuple(cell.centres.tolist()),
                spreads=tuple(cell.spreads.tolist()),
            )
            for cell in cells
        )
        constant = np.all([cell.constant | (cell.present == 0) for cell in cells], axis=0)
        ridges, count = tuple(np.where(constant, 1.0, _RIDGE).tolist()), len(constant)
        settings = Settings(
            points=points,
            ridges=ridges,
            tolerances=(1.0,) * 2 * count,
            false_alarms=self.task.false_alarms,
        )
        return Normal(settings, np.zeros((0, count, count), np.float32))


def _visible(sensors: Sequence[Column], cells: Sequence[Cell]) -> tuple[list[Column], list[Cell]]:
    """Without the sensors that no cell has values for."""
    kept = [at for at in range(len(sensors)) if any(cell.present[at] for cell in cells)]
    if not kept:
        raise _hidden(sensors)
    return [sensors[at] for at in kept], [
        replace(
            cell,
            bounds=tuple(
                (kept.index(at), low, high) for at, low, high in cell.bounds if at in kept
            ),
            centres=cell.centres[kept],
            spreads=cell.spreads[kept],
            present=cell.present[kept],
            constant=cell.constant[kept],
        )
        for cell in cells
    ]


def _hidden(sensors: Sequence[Column]) -> InputError:
    names = ", ".join(repr(sensor.name) for sensor in sensors[:8])
    return InputError(
        "too_few_rows", f"The values of {names} do not stand out of the noise. {REMEDY}"
    )
