"""Each plant's sampling rate, and how many examples its rows make."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from assay_core.aggregation.calls import Calling
from assay_core.base.errors import InputError
from assay_core.base.exact import Floats, total
from assay_core.data.manifest import Column, Rows
from assay_core.data.series import DAY, HOUR, Indices, Lag, Series, Times
from assay_core.features.histograms import bin_at, indicators, significant
from assay_core.privacy.accounting import Cost
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.cuts import Cut, Grid
from assay_core.privacy.row_counts import RowCount, RowCountStep
from assay_core.privacy.steps import Examples, Outer, Part, Sum
from assay_core.workflows.state import JobState

_ROUND = (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
_OF_A_CLOCK = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30, 40, 45)
_COUNT_STEPS = np.array([each * 10**power / 10**6 for power in range(13) for each in _ROUND])
_CLOCK_STEPS = np.array(
    [
        *(each * 10**power / 10**4 for power in range(4) for each in _ROUND),
        *(each * unit for unit in (1, 60) for each in _OF_A_CLOCK),
        *(each * HOUR for each in (1, 1.5, 2, 3, 4, 6, 8, 12)),
        *(each * DAY for each in (1, 2, 3, 7, 14, 30.436875, 91.310625, 365.2425)),
    ]
)
"""The steps that can be found, in seconds. Any other gap counts for the nearest."""
_REGULAR = 0.7
"""A plant is sampled regularly if this share of its gaps is the usual one."""


def find_grids(
    series: Series, state: JobState, allocator: BudgetAllocator
) -> Calling[tuple[Grid, ...]]:
    """A plant's slots are as long as the median gap between its rows."""
    counted = (Grid(),) * len(state.participants)
    if series.time is None or series.in_units:
        return counted
    steps = _CLOCK_STEPS if series.is_dated else _COUNT_STEPS
    edges = np.concatenate([[0.0], np.sqrt(steps[1:] * steps[:-1])])

    def gaps(_: Rows, times: Times, found: Indices) -> Rows:
        return {"gap": times[found[0]] - times[found[1]]}

    def measure(examples: Examples) -> list[Outer]:
        """The first bin is for repeated stamps."""
        return [indicators([np.searchsorted(edges, examples.rows["gap"])], [1 + len(steps)])]

    share = allocator.share_for(1, 3 * math.sqrt(len(counted)), error=0.025, most=0.15)
    cut = Cut((Lag(rows=1),), gaps, counted)
    released = yield from state.call(
        Sum("gaps", measure, 1 + len(steps), 1.0, allocator.take(share), most_nonzero=1, cut=cut)
    )

    def grid(counts: Floats, sigma: float) -> Grid | None:
        seen = significant(counts, sigma, state.mechanism)
        if not seen[1:].any():
            return None
        at = bin_at(seen[1:], 0.5)
        return Grid(float(steps[at]), strict=bool(seen[1 + at] >= _REGULAR * total(seen)))

    own = {at: grid(released.of(at), released.sigma) for at in released.participants}
    pooled = released.pool(dict.fromkeys(own, 1.0))
    usual = grid(pooled.total, pooled.sigma) or next(filter(None, own.values()), None)
    if usual is None:
        raise InputError(
            "too_few_rows",
            f"The gaps between the values of {series.time.name!r} do not stand out of the noise. "
            "Raise epsilon. If many machines share each stamp, their owners must name the "
            "machine's column as `series`.",
        )
    return tuple(own.get(at) or usual for at in state.participants)


def count_examples(
    state: JobState, target: Column, cut: Cut, cost: Cost, part: Part = "all"
) -> Calling[dict[int, RowCount]]:
    """The weight of each plant's examples that have a target."""
    labelled = RowCountStep.of(target, cost).measure
    released = yield from state.call(
        Sum("example count", labelled, 1, 1.0, cost, part=part, cut=cut)
    )
    return {
        at: RowCount(rows=min(max(float(released.of(at)[0]), -1e12), 1e12), noise=released.sigma)
        for at in released.participants
    }


def with_best_grids(
    state: JobState,
    target: Column,
    cut: Cut,
    rows: Mapping[int, float],
    allocator: BudgetAllocator,
) -> Calling[tuple[Cut, dict[int, RowCount]]]:
    """Where gaps or repeated stamps leave a strict grid few examples, the other kind is tried."""
    counts = yield from count_examples(state, target, cut, count_cost(allocator))
    poor = {
        at
        for at, count in counts.items()
        if cut.grids[at].strict
        and count.rows + 2 * count.noise < 0.45 * rows[at] * cut.grids[at].weights(cut.lags)[0]
    }
    if not poor:
        return cut, counts
    others = tuple(replace(grid, strict=False) for grid in cut.grids)
    more = yield from count_examples(
        state, target, replace(cut, grids=others), count_cost(allocator)
    )
    better = {at: more[at] for at in poor if at in more and more[at].rows > counts[at].rows}
    grids = tuple(others[at] if at in better else grid for at, grid in enumerate(cut.grids))
    return replace(cut, grids=grids), counts | better


def count_cost(allocator: BudgetAllocator) -> Cost:
    return allocator.take(allocator.share_for(1, 3.0, error=0.01, most=0.015))
