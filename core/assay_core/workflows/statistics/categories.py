"""The categories of a column, their shares, and the rate of a flag."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from assay_core.data.manifest import Column
from assay_core.data.names import label_key
from assay_core.features.target import (
    FLAGS,
    OPPOSITES,
    count_labels,
    discover_labels,
    distinct,
    positions,
)
from assay_core.privacy.accounting import Cost
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking, Noisy
from assay_core.privacy.steps import Examples
from assay_core.workflows.statistics.intervals import (
    Z,
    added,
    combined,
    count_figure,
    share_figure,
    standing_out,
)
from assay_core.workflows.statistics.measured import Measured, Part
from assay_core.workflows.statistics.report import Category, Summary
from assay_core.workflows.statistics.tallies import ALL_ROWS, Grouping, Tally, release

_FEW = 6
"""Up to so many declared categories are all counted. Each further one would add its noise."""
_MOST_NAMES = 100
_GROUPS_SHARE = 0.8


def candidates(column: Column, allocator: BudgetAllocator) -> Asking[tuple[str, ...]]:
    """The categories worth a cell: the declared ones, and those that enough rows hold."""
    names = distinct(column.categories)
    if not names:
        names = yield from discover_labels(column, (), allocator, rarest=0.25, most=0.15)
    if len(names) == 1 and names[0] in OPPOSITES:  # Where most rows say 0, some may say 1.
        names = tuple(sorted([*names, OPPOSITES[names[0]]]))
    counts = yield from count_labels(column, names, allocator)
    *held, others = counts.total.tolist()
    if len(names) > _FEW:
        ranked = sorted(zip(held, names, strict=True), reverse=True)[:_MOST_NAMES]
        kept = {name for count, name in ranked if count > counts.sigma}
        names = tuple(name for name in names if name in kept)
    if others > 2 * counts.sigma:
        rarest = min(others / counts.rows / 4, 0.02)
        names = yield from discover_labels(column, names, allocator, rarest=rarest, most=0.25)
    return names


def grouping(column: Column, names: Sequence[str]) -> Grouping:
    """A group for each name, then one for all other values, and one for missing values."""

    def group_of(examples: Examples) -> NDArray[np.intp]:
        return positions(examples.rows[column.name], names) % (len(names) + 2)

    return Grouping(len(names) + 2, group_of)


def measure_category(
    column: Column, groups: Grouping | None, allocator: BudgetAllocator, left: Callable[[], Cost]
) -> Asking[Measured]:
    """Find the categories, and then spend all that is `left` on one release."""
    names = yield from candidates(column, allocator)
    return (yield from measure_shares(column, names, grouping(column, names), groups, left()))


def measure_shares(
    column: Column, names: Sequence[str], cells: Grouping, groups: Grouping | None, cost: Cost
) -> Asking[Measured]:
    """`cells` is laid out as by `grouping`."""
    tallies = [Tally(ALL_ROWS, cells.size, cells.of, 1 - _GROUPS_SHARE if groups else 1.0)]
    tallies += [Tally(groups, cells.size, cells.of, _GROUPS_SHARE)] if groups else []
    [overall], *by_group = yield from release("statistics", tallies, cost)
    lines = by_group[0] if by_group else []
    if lines:
        overall = list(map(combined, overall, map(added, zip(*lines, strict=True))))
    named = {
        at: z for at in range(len(names)) if (z := standing_out(overall[at], among=len(names)))
    }
    keys = [label_key(name) for name in names]
    rated = next((keys.index(yes) for no, yes in FLAGS if {no, yes} == set(keys)), None)

    def part(line: list[Noisy]) -> Part:
        *held, missing = line

        def category(name: str | None, places: Sequence[int], z: float) -> Category:
            inside = added(held[at] for at in places)
            rest = added(count for at, count in enumerate(held) if at not in places)
            count, share = count_figure(inside, z), share_figure(inside, rest, z)
            return Category(name=name, count=count, share=share)

        listed = [category(names[at], [at], z) for at, z in named.items()]
        others = category(None, [at for at in range(len(held)) if at not in named], Z)
        summary = Summary(
            count=count_figure(added(held)),
            missing=count_figure(missing),
            rate=None if rated is None else category(None, [rated], Z).share,
            categories=(*listed, others),
        )
        return Part(added(held), summary)

    hidden = f"No category of {column.name!r} stands out of the noise. Raise epsilon."
    return Measured(
        part(overall).summary,
        [part(line) for line in lines],
        rate_of=None if rated is None else names[rated],
        notes=() if named else (hidden,),
    )
