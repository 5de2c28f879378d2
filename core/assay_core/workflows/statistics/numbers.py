"""The count, mean, quantiles and histogram of a number."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats
from assay_core.data.manifest import Column
from assay_core.features.scaling import ScaleSearch, Values, find_scales
from assay_core.features.target import FLAGS
from assay_core.privacy.accounting import Cost
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking, Noisy
from assay_core.privacy.steps import Examples
from assay_core.workflows.statistics import partition, tails
from assay_core.workflows.statistics.categories import measure_shares
from assay_core.workflows.statistics.distribution import Distribution, after, cells_of
from assay_core.workflows.statistics.flags import flag_cells, is_flag
from assay_core.workflows.statistics.intervals import (
    UNMEASURED,
    added,
    combined,
    count_figure,
    figure,
    ratio,
)
from assay_core.workflows.statistics.measured import Measured, Part
from assay_core.workflows.statistics.ranges import RangeMean
from assay_core.workflows.statistics.report import Figure, Summary
from assay_core.workflows.statistics.tallies import ALL_ROWS, Grouping, Table, Tally, release

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_COUNTS_SHARE = 0.17
"""Of the last release, for the rows that are missing, or below, within or above the clip."""
_GROUPS_SHARE = 0.55
_RANGE_SHARE = 0.25
_HEADROOM = 1.07
"""A value at the clip takes 1 / this of a row's length, and its cell's count takes the rest."""

_NO_SCALE = (
    "The values of {0!r} do not stand out of the noise, so only the rows were counted. "
    "Raise epsilon, or ask the owners to declare the column's range."
)
_HEAVY_TAIL = (
    "The mean could not be measured: too much of it may lie in rows beyond the clip, whose values "
    "the noise hides. Use the median or the clipped mean, raise epsilon, or ask the owners to "
    "declare the column's range."
)
_ASSUMED_RANGE = "The mean's interval assumes that all values keep to their declared range."
_ASSUMED_TAIL = (
    "The mean's interval assumes that the tails go on as they were seen to begin. The noise may "
    "hide up to {0:,} rows at either end. If these hold far-off values, such as error codes, the "
    "interval does not allow for them."
)


@dataclass(frozen=True)
class _Layout:
    """How a row's value enters the release: its offset from the centre, and a count in its cell.

    A value near the centre needs little of the row's length for its offset, so the count in its
    cell gets the remainder. The histogram thus costs almost nothing beside the mean.
    """

    values: Values
    clip: tuple[float, float]
    centre: float
    edges: list[float]
    """The first and the last are the ends of the clip."""

    @property
    def radius(self) -> float:
        return _HEADROOM * max(self.clip[1] - self.centre, self.centre - self.clip[0])

    @cached_property
    def weights(self) -> Floats:
        ends = np.abs(self._offsets(np.array([self.clip[0], *self.edges, self.clip[1]])))
        farthest = np.maximum(ends[:-1], ends[1:])
        return np.asarray(np.sqrt(1 - farthest * farthest))

    def tallies(self, groups: Grouping, share: float, for_counts: float) -> list[Tally]:
        def cell_of(examples: Examples) -> NDArray[np.intp]:
            return cells_of(self.values(examples), self.edges)

        def side_of(examples: Examples) -> NDArray[np.intp]:
            return 1 + cells_of(self.values(examples), [self.edges[0], self.edges[-1]])

        rest = share - for_counts
        return [
            Tally(groups, 4, side_of, for_counts),
            Tally(groups, len(self.weights), cell_of, rest, lambda e: self.weights[cell_of(e)]),
            Tally(
                groups,
                1,
                lambda examples: np.minimum(cell_of(examples), 0),
                rest,
                lambda examples: self._offsets(self.values(examples)),
            ),
        ]

    def read(self, tables: list[Table]) -> list[_Reading]:
        readings = []
        for (missing, below, inside, above), weighted, [offsets] in zip(*tables, strict=True):
            cells = [c * (1 / w) for c, w in zip(weighted, self.weights.tolist(), strict=True)]
            cells[0], cells[-1] = combined(cells[0], below), combined(cells[-1], above)
            count = cells[0] + combined(inside, added(cells[1:-1])) + cells[-1]
            readings.append(
                _Reading(self, count, missing, offsets, Distribution(self.edges, cells))
            )
        return readings

    def _offsets(self, values: Floats) -> Floats:
        return np.asarray((np.clip(values, *self.clip) - self.centre) / self.radius)


@dataclass(frozen=True)
class _Reading:
    """What was released for one group."""

    layout: _Layout
    count: Noisy
    missing: Noisy
    offsets: Noisy
    distribution: Distribution

    def mean(self, hidden: tuple[float, float] = (0.0, 0.0)) -> Figure:
        """`hidden` is the most that clipping adds to, and takes from, the sum of all values."""
        if not (found := ratio(self.offsets, self.count)):
            return UNMEASURED
        layout = self.layout
        value, low, high = (layout.centre + layout.radius * offset for offset in found)
        low, high = low - hidden[0] / self.count.value, high + hidden[1] / self.count.value
        telling = high - low < 0.7 * (layout.clip[1] - layout.clip[0])
        return figure(value, low, high) if telling else UNMEASURED

    def part(self, mean: Figure, shown: list[float]) -> Part:
        summary = Summary(
            count=count_figure(self.count),
            missing=count_figure(self.missing),
            mean=mean,
            clipped_mean=self.mean(),
            quantiles={f"{share:g}": self.distribution.quantile(share) for share in QUANTILES},
            histogram=self.distribution.histogram(shown),
        )
        return Part(self.count, summary)


def measure_number(
    column: Column, groups: Grouping | None, allocator: BudgetAllocator, left: Callable[[], Cost]
) -> Asking[Measured]:
    """Find where the values lie, and then spend all that is `left` on one release."""

    def values(examples: Examples) -> Floats:
        return examples.rows[column.name]

    search = ScaleSearch(values, column.range)
    yield from find_scales([search], allocator)
    if search.scale is None:
        return (yield from _count_only(column, values, groups, left()))
    known = yield from partition.refine(values, search.scale, allocator)
    if (yield from is_flag(column, known, allocator)):
        return (yield from measure_shares(column, FLAGS[0], flag_cells(column), groups, left()))
    clip = _clip(known, search.scale.spread)
    signal = 1 / allocator.noise(1, allocator.left)
    shown = partition.shown_edges(known, partition.cells_for(signal))
    shown = [edge for edge in shown if clip[0] <= edge <= clip[1]]
    centre = math.fsum(known.at((at + 0.5) / 100) for at in range(100)) / 100

    def layout(signal: float) -> _Layout:
        edges = partition.edges_for(known, partition.cells_for(signal))
        inside = {edge for edge in (*edges, *shown) if clip[0] < edge <= clip[1]}
        ends = [clip[0], *sorted(inside), after(clip[1])]
        return _Layout(values, clip, min(max(centre, clip[0]), clip[1]), ends)

    scopes = [(ALL_ROWS, layout(signal), 1 - _GROUPS_SHARE if groups else 1.0, _COUNTS_SHARE)]
    if groups:
        scopes += [(groups, layout(signal / groups.size), _GROUPS_SHARE, _COUNTS_SHARE / 2)]
    ranged = RangeMean(values, column.range, centre) if column.range else None
    tallies, range_tallies = [], []
    for scope, own, share, for_counts in scopes:
        for_range = share * _RANGE_SHARE if ranged else 0.0
        tallies += own.tallies(scope, share - for_range, for_counts)
        range_tallies += [ranged.tally(scope, for_range)] if ranged else []
    tables = yield from release("statistics", tallies + range_tallies, left())
    readings = [
        reading
        for at, (_, own, *_) in enumerate(scopes)
        for reading in own.read(tables[3 * at : 3 * at + 3])
    ]
    means, note = _means(readings, ranged, [*chain(*tables[len(tallies) :])])
    overall, *parts = (r.part(mean, shown) for r, mean in zip(readings, means, strict=True))
    return Measured(overall.summary, parts, clip=clip, notes=(note,))


def _clip(known: Distribution, spread: float) -> tuple[float, float]:
    low, high = -tails.upper_clip(known.mirrored()), tails.upper_clip(known)
    room = (high - low) / 50 or max(spread, abs(high) / 2**40)
    return partition.roundest(low - room, low), partition.roundest(after(high), high + room)


def _means(
    readings: list[_Reading], ranged: RangeMean | None, range_lines: Table
) -> tuple[list[Figure], str]:
    """The mean of all rows and of each group, and a sentence that says what they rest on."""
    seen, (low, high) = readings[0].distribution, readings[0].layout.clip
    below, above = tails.hidden_above(seen.mirrored(), -low), tails.hidden_above(seen, high)
    means, note = [UNMEASURED] * len(readings), _HEAVY_TAIL
    if below is not None and above is not None and below + above:
        outside = (seen.counts[0], seen.counts[-1])
        unnoticed = max(max(count.value, 0.0) + 2 * count.error for count in outside)
        means = [reading.mean((below, above)) for reading in readings]
        note = _ASSUMED_TAIL.format(math.ceil(unnoticed))
    if ranged:
        counts = (reading.count for reading in readings)
        in_range = [ranged.read(*pair) for pair in zip(range_lines, counts, strict=True)]
        if (sure := in_range[0].interval) and not (
            (assumed := means[0].interval) and sure[0] < assumed[0] <= assumed[1] < sure[1]
        ):
            return in_range, _ASSUMED_RANGE
    return means, note if means[0].interval else _HEAVY_TAIL


def _count_only(
    column: Column, values: Values, groups: Grouping | None, cost: Cost
) -> Asking[Measured]:
    scopes = [ALL_ROWS, groups] if groups else [ALL_ROWS]
    tallies = [
        Tally(scope, 2, lambda examples: 1 + cells_of(values(examples), []), 1 / len(scopes))
        for scope in scopes
    ]
    tables = yield from release("counts", tallies, cost)
    unmeasured = {f"{share:g}": UNMEASURED for share in QUANTILES}
    overall, *parts = (
        Part(
            count,
            Summary(
                count=count_figure(count),
                missing=count_figure(missing),
                mean=UNMEASURED,
                clipped_mean=UNMEASURED,
                quantiles=unmeasured,
                histogram=(),
            ),
        )
        for table in tables
        for missing, count in table
    )
    return Measured(overall.summary, parts, notes=(_NO_SCALE.format(column.name),))
