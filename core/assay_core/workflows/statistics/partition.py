"""Choose the cells of a number's histogram: about equally full, and finer towards the tails.

The choice decides how narrow the intervals get. It cannot make one untrue, because the figures
come from a later release.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

from assay_core.features.scaling import Scale, Values
from assay_core.privacy.accounting import Cost
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking, Noisy
from assay_core.workflows.statistics.distribution import Distribution, after, cells_of
from assay_core.workflows.statistics.intervals import added
from assay_core.workflows.statistics.tallies import ALL_ROWS, Tally, release

_SPREADS = (0.5, 1, 1.5, 2, 3, 4.5, 8, 16, 64, *(1 << bits for bits in range(9, 40, 5)))
"""The first edges, in spreads from the centre."""
_MOST_CELLS = 48
_MOST_ROUNDS = 6
_CROWDED = 3.0
"""A cell that holds this many times its due is split in another round."""
_BINS = 10
"""About how many bins the histogram that people see has."""


def refine(values: Values, scale: Scale, allocator: BudgetAllocator) -> Asking[Distribution]:
    """Split the fullest cells until none is crowded, and then measure the tails more closely."""
    reach = [sign * spreads * scale.spread for spreads in _SPREADS for sign in (-1, 1)]
    edges = _edges([scale.centre, *(scale.centre + offset for offset in reach)])
    for number in range(_MOST_ROUNDS):
        cost = allocator.take(allocator.share_for(1, 1.0, 0.006, most=0.08))
        found = yield from _measured(f"histogram {number + 1}", values, edges, cost)
        cells = cells_for(1 / allocator.noise(1, cost))
        edges = edges_for(found, cells)
        crowded = any(
            share > _CROWDED / cells and high != after(low) for low, high, share in found.cells()
        )
        if not crowded or allocator.left.mu2 < 12 * cost.mu2:
            break
    return (yield from _measured("histogram of the tails", values, edges, allocator.take(0.12)))


def cells_for(signal: float) -> int:
    """More cells resolve more, and add more noise. `signal` is the rows over one cell's noise."""
    return min(max(round(1.4 * math.sqrt(max(signal, 0.0))), 4), _MOST_CELLS)


def edges_for(known: Distribution, cells: int) -> list[float]:
    """Edges for about so many equally full cells, with further ones in each tail."""
    shares = [at / cells for at in range(1, cells)]
    tail, least = 0.5 / cells, max(known.counts[0].error / known.rows, 1e-4)
    while tail > least:
        shares, tail = [tail, *shares, 1 - tail], tail / 2
    marks = sorted({known.at(share) for share in shares})
    middle = known.at(0.5)
    for side, end in ((-1, marks[0]), (1, marks[-1])):
        width = abs(end - middle)
        marks += [end + side * width * factor for factor in (0.3, 1)]
    exact = list(known.common_values())
    for low, high, share in known.cells():
        if share > 1.5 / cells and high != after(low):  # One value may fill it, often a round one.
            marks += [low, high]
            exact.append(roundest(low, high))
    return sorted({*_edges(marks), *exact, *map(after, exact)})


def shown_edges(known: Distribution, cells: int) -> list[float]:
    """The edges that people see: round and evenly spaced, or else the column's few values."""
    common, bins = known.common_values(), max(min(_BINS, cells // 2), 3)
    low, high = known.at(0.2 / bins), known.at(1 - 0.2 / bins)
    if low == high:
        return [low]
    if math.fsum(common.values()) > 0.9 and 1 < len(common) <= 2 * _BINS:
        return sorted(common)
    rough = Decimal(high - low) / bins
    unit = Decimal(1).scaleb(rough.adjusted())
    step = next(unit * factor for factor in (1, 2, 5, 10) if 10 * unit * factor >= 8 * rough)
    first, last = (round(Decimal(end) / step) for end in (low, high))
    return sorted({float(step * at) + 0.0 for at in range(first, last + 1)})


def roundest(low: float, high: float) -> float:
    """The number from `low` up to, but not including, `high` that has the fewest digits."""
    if low <= 0 < high:
        return 0.0
    first = Decimal(max(abs(low), abs(high))).adjusted()
    for digits in range(17):
        step = Decimal(1).scaleb(first - digits)
        if low <= (candidate := float(math.ceil(Decimal(repr(low)) / step) * step)) < high:
            return candidate
    return low


def _edges(marks: Sequence[float]) -> list[float]:
    """The marks, each moved a little to a round number."""
    marks = sorted(set(marks))
    gaps = [high - low for low, high in pairwise(marks)]
    if not gaps:
        return marks
    rooms = [min(pair) / 8 for pair in zip([gaps[0], *gaps], [*gaps, gaps[-1]], strict=True)]
    return sorted({roundest(m - room, m + room) for m, room in zip(marks, rooms, strict=True)})


def _measured(name: str, values: Values, edges: list[float], cost: Cost) -> Asking[Distribution]:
    tally = Tally(ALL_ROWS, len(edges) + 1, lambda rows: cells_of(values(rows), edges), 1.0)
    [[counts]] = yield from release(name, [tally], cost)
    return _without_empty_ends(edges, counts)


def _without_empty_ends(edges: list[float], counts: list[Noisy]) -> Distribution:
    """Drop the outer cells that hold only noise, which would put the tails far too far out."""
    filled = [at for at, count in enumerate(counts) if count.value > 3.3 * count.error]
    filled += [
        at + side
        for at, pair in enumerate(map(added, pairwise(counts)))
        for side in (0, 1)
        if pair.value > 3.5 * pair.error and counts[at + side].value > 1.5 * counts[at].error
    ]
    first = max(min(filled, default=0) - 2, 0)
    last = min(max(filled, default=len(counts)) + 2, len(edges))
    return Distribution(edges[first:last], counts[first : last + 1])
