"""Finding the ids that the owners share, and whether they are enough to learn from."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from assay_core.aggregation.calls import Calling
from assay_core.base.errors import InputError, LimitError
from assay_core.privacy import joint
from assay_core.privacy.accounting import Cost
from assay_core.privacy.grid import unpack_values
from assay_core.privacy.joint import LEADER, PAGE, Shared
from assay_core.privacy.row_counts import RowCount, RowCountStep
from assay_core.privacy.steps import GRID
from assay_core.workflows.joins.sums import shared_sums
from assay_core.workflows.joins.task import JoinTask
from assay_core.workflows.state import JobState

MOST_IDS = 3_000_000
_COUNT_SHARE = 0.005
_SURE = 8.0
"""A count is this many standard deviations too low with a chance of less than 1e-15."""
_BOUND_DELTA = 100
_LEAST_SIGNAL = 150.0
"""The fewest shared rows, as a multiple of the noise in a count that takes the whole ε."""


@dataclass(frozen=True)
class Overlap:
    """What everyone knows of the shared ids."""

    shared: Shared
    labelled: RowCount
    """The shared ids that have a target."""
    ids: RowCount
    """All shared ids."""

    def sampled(self, part: float, most: int) -> tuple[Shared, float]:
        """About `most` ids or fewer, from a part with this share of them. Also their share."""
        sample = min(most / (part * max(self.ids.rows, 1.0)), 1.0)
        expected = max(self.ids.rows + _SURE * self.ids.noise, 1.0) * part * sample
        bound = math.ceil(expected + _SURE * math.sqrt(expected * (1 - part * sample)) + 32)
        return replace(self.shared, sample=sample, most=bound), part * sample


def find_overlap(task: JoinTask, state: JobState) -> Calling[Overlap]:
    """It stops as soon as a count shows that the job cannot succeed."""
    counting = joint.CountIds(name="numbers of ids", cost=_counting_cost(state))
    counted = yield from state.call(counting)
    counts = [
        int(unpack_values(counted.values[at].values, 1)[0]) * counting.noise / GRID
        for at in state.participants
    ]
    for name, count in zip(state.names, counts, strict=True):
        if count > MOST_IDS:
            raise LimitError("too_many_ids", f"{name} has more than the {MOST_IDS:,} ids allowed.")
        _require(task, state, count + 3 * counting.noise, f"{name} holds at most about")
    lengths = tuple(math.ceil(max(count, 0.0) + _SURE * counting.noise) for count in counts)

    pages = []
    for page in range(math.ceil(max(lengths) / PAGE)):
        blind = joint.Blind(name="blinded ids", lengths=lengths, page=page)
        inbox = (yield from state.call(blind)).values
        again = joint.BlindAgain(name="twice blinded ids", blinded=blind, inbox=inbox)
        pages.append((again, (yield from state.call(again)).values))
    compared = yield from state.call(joint.Compare(name="places of the shared ids", pages=pages))
    shared = Shared(lengths=lengths, compared=compared.values)

    step = RowCountStep.of(task.target, state.cost)
    sums = yield from shared_sums(state, "number of shared ids", shared, {LEADER: step})
    labelled = RowCount(rows=float(sums.own[LEADER][0]), noise=step.sigma("gaussian"))
    _require(task, state, labelled.rows, "The owners share", labelled.noise)
    counting = joint.CountIds(name="number of shared ids", cost=counting.cost, shared=shared)
    counted = yield from state.call(counting)
    ids = int(unpack_values(counted.values[LEADER].values, 1)[0]) * counting.noise / GRID
    return Overlap(shared, labelled, RowCount(rows=min(ids, min(lengths)), noise=counting.noise))


def _counting_cost(state: JobState) -> Cost:
    """Its δ pays for the chance that a list is longer than the bound which this count gives."""
    return Cost(mu2=max(state.cost.share(_COUNT_SHARE).mu2, 1), delta=_BOUND_DELTA)


def _require(task: JoinTask, state: JobState, rows: float, found: str, noise: float = 0.0) -> None:
    needed = _LEAST_SIGNAL * math.sqrt(len(task.owners) / 2) / state.cost.mu
    if rows >= max(needed, 50):
        return
    size = f"{max(rows, 0):,.0f} ids"
    if noise:
        size = (
            f"about {size}" if rows > 3 * noise else f"at most {max(rows, 0) + 3 * noise:,.0f} ids"
        )
        size += f" with a value for {task.target.name!r}"
        size += ", and perhaps none" * (rows <= 3 * noise)
    raise InputError(
        "too_few_shared_ids",
        f"{found} {size}. At ε = {task.epsilon:g} a join needs about {max(needed, 50):,.0f}. Check "
        f"that the owners write {task.join!r} alike, or raise epsilon.",
    )
