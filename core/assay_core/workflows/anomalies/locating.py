"""Find the operating points roughly, with no known range.

All rows start in one cell. A first histogram gives each sensor's order of magnitude, and further
ones zoom in until its values span several bins. A plant whose histograms differ from the others'
gets a cell of its own. So does each group of rows that empty bins keep apart in several sensors.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from assay_core.aggregation.plain import Scoring
from assay_core.base.exact import Floats, middle, total
from assay_core.data.manifest import Column
from assay_core.features.histograms import indicators
from assay_core.privacy.accounting import Cost
from assay_core.privacy.steps import Examples, Outer, Sum
from assay_core.workflows.anomalies.cells import ByPlant, Cell, cell_of, values_of
from assay_core.workflows.anomalies.histograms import (
    LEAST_CELL,
    difference,
    gaps,
    run_sums,
    shortest_run,
)

_BINS = 32
_WIDTH = _BINS + 3
"""A sensor's histogram: the values below its span, the bins, those above, and the missing ones."""
_POWERS = np.arange(-24, 36)
"""Magnitudes are told apart by powers of four."""
_MOST_ZOOMS = 12
_MOST_CELLS = 32
_MOST_SHARE = 0.5
"""Of the allowance, for all of these histograms."""
_SETTLED = 5
"""A sensor whose values span this many bins needs no further zoom."""
_FINEST = 2.0**-24
"""Values that differ by less than this share of their magnitude count as one."""
_CONSTANT_SPREAD = 0.0025
"""A constant's spread, as a share of its value. It may flicker in its last digit."""

_Modes = list[tuple[float, dict[int, float]]]
"""For each group of a sensor's values: its upper end, and each plant's rows in it."""


@dataclass(frozen=True)
class _Search:
    """A cell, and the span that each sensor's next histogram covers."""

    cell: Cell
    spans: Floats
    active: NDArray[np.bool_]
    modes: Mapping[int, _Modes]
    """For the sensors whose values were seen to fall into groups."""


def locate(
    sensors: Sequence[Column], rows: Mapping[int, float], allowance: Cost
) -> Scoring[list[Cell]]:
    """`rows` has each plant's noisy count. A cell with too few rows to be located is left out."""
    count, zeros = len(sensors), np.zeros(len(sensors))
    # The share that each histogram needs for its noise to be a given part of the rows.
    unit = count * len(rows) / (allowance.mu * allowance.mu) / (size := _size(rows)) / size
    share = min(max(min(unit / 0.006**2, 0.055), unit / 0.08**2, 0.01), 0.1)
    tops = yield from _magnitudes(sensors, allowance.share(share))
    whole = Cell(rows, (), zeros, tops, zeros + 1, zeros != 0)
    searches, left = (
        [_Search(whole, np.stack([-tops, tops], 1), zeros == 0, {})],
        _MOST_SHARE - share,
    )
    for _ in range(_MOST_ZOOMS):
        most = max((int(search.active.sum()) for search in searches), default=0)
        part = max(share * most / count, 0.002)
        if not most or (left := left - part) < 0:
            break
        released = yield _zoom(sensors, searches, most, allowance.share(part))
        cells, room = [search.cell for search in searches], _MOST_CELLS - len(searches)
        found = []
        for search, counts in zip(
            searches, ByPlant.split(released, cells, count, _WIDTH), strict=True
        ):
            parts = _read(search, counts, tops, room)
            room -= max(len(parts) - 1, 0)
            found += parts
        searches = found
    return _with_room_for_constants([search.cell for search in searches], tops)


def _magnitudes(sensors: Sequence[Column], cost: Cost) -> Scoring[Floats]:
    """For each sensor, a power of four that nearly all of its values lie below."""

    def measure(examples: Examples) -> list[Outer]:
        values = values_of(sensors, examples)
        bins = np.clip((np.frexp(values)[1] + 1) // 2, _POWERS[0], _POWERS[-1]) - _POWERS[0]
        bins = np.where(np.isfinite(values) & (values != 0), bins, -1)
        return [indicators(list(bins.T), [len(_POWERS)] * len(sensors))]

    size = len(sensors) * len(_POWERS)
    released = yield Sum("sensor magnitudes", measure, size, math.sqrt(len(sensors)), cost)
    shaped = {p: released.of(p).reshape(len(sensors), -1) for p in released.participants}
    counts = ByPlant(released.sigma, shaped)
    pairs = run_sums(counts.total, 2)
    seen = counts.total > 4.6 * counts.noise
    for own in counts.of.values():
        seen |= own > 5.2 * counts.sigma
    tops = []
    for own_seen, own_pairs in zip(seen, pairs, strict=True):
        if own_seen.any():
            power = _POWERS[np.flatnonzero(own_seen)[-1]]
        else:  # A span that is too narrow widens again.
            power = _POWERS[np.argmax(own_pairs) + 1] if own_pairs.max() > 5 * counts.noise else 0
        tops.append(math.ldexp(1, 2 * int(power)))
    return np.array(tops)


def _zoom(sensors: Sequence[Column], searches: Sequence[_Search], most: int, cost: Cost) -> Sum:
    spans, active = np.array([s.spans for s in searches]), np.array([s.active for s in searches])

    def measure(examples: Examples) -> list[Outer]:
        values = values_of(sensors, examples)
        own = cell_of((search.cell for search in searches), values, examples.place)
        low, high = spans[own, :, 0], spans[own, :, 1]
        places = np.clip((values - low) / (high - low) * _BINS + 1, 0, _BINS + 1)
        bins = np.nan_to_num(places, nan=_BINS + 2).astype(np.intp)
        bins = np.where(active[own] & (own >= 0)[:, None], bins, -1)
        by_sensor = indicators(list(bins.T), [_WIDTH] * len(sensors)).right
        return [Outer(by_sensor, (own[:, None] == np.arange(len(searches))).astype(np.float32))]

    return Sum("sensor values", measure, active.size * _WIDTH, math.sqrt(most), cost)


def _read(search: _Search, counts: ByPlant, tops: Floats, room: int) -> list[_Search]:
    """What becomes of a cell: itself with narrower spans, or up to `room` more cells."""
    if not search.active.any() or not counts.of:
        return [search]
    groups = _alike(search, counts, room)
    found: list[_Search] = []
    room -= len(groups) - 1
    for plants in groups:
        own, rows = counts.among(plants), {p: search.cell.rows[p] for p in plants}
        if _size(rows) < LEAST_CELL * own.noise * 0.7:
            continue
        start = replace(search, cell=replace(search.cell, rows=rows))
        if len(groups) > 1:  # The groups that were seen may have been the plants.
            start = replace(start, modes={})
        narrowed = _narrowed(start, own, tops)
        if len(groups) > 1:
            narrowed = replace(narrowed, active=narrowed.active | ~search.active)
        parts = _by_mode(narrowed, own.noise, room)
        found, room = found + parts, room - len(parts) + 1
    return found


def _alike(search: _Search, counts: ByPlant, room: int) -> list[list[int]]:
    """The plants that answered, in groups whose histograms agree."""
    rows, rest, groups = search.cell.rows, list(counts.of), list[list[int]]()

    def apart(some: Sequence[int], others: Sequence[int]) -> float:
        sides = counts.among(some), counts.among(others)
        own, theirs = (side.total[search.active, :-1] for side in sides)
        sizes = _size({p: rows[p] for p in some}), _size({p: rows[p] for p in others})
        return difference(own, theirs, sizes, np.array([side.noise for side in sides]))

    while len(rest) > 1 and len(groups) < room:
        clearness, plant = max((apart([p], [q for q in rest if q != p]), p) for p in rest)
        if clearness < 5:
            break
        rest.remove(plant)
        groups.append([plant])
    return [rest, *groups]


def _narrowed(search: _Search, counts: ByPlant, tops: Floats) -> _Search:
    cell, sigma, pooled = search.cell, counts.noise, counts.total
    spans, active, modes = search.spans.copy(), search.active.copy(), dict(search.modes)
    centres, spreads = cell.centres.copy(), cell.spreads.copy()
    present, constant = cell.present.copy(), cell.constant.copy()
    for at in np.flatnonzero(active).tolist():
        (low, high), bins, missing = spans[at].tolist(), pooled[at, :-1], float(pooled[at, -1])
        values, width = cell.size - missing * (missing > 3 * sigma), (high - low) / _BINS
        if values < max(cell.size / 10, 4 * sigma):
            present[at], active[at] = 0, False
            continue
        present[at] = values / cell.size
        # After some zooms, a crowd in two bins is one value, however far the other rows lie.
        crowded = width < tops[at] / 500 and run_sums(bins[1:-1], 2).max() > 0.6 * values
        if not (run := shortest_run(bins, values, sigma)):  # The values fill the span.
            centres[at], spreads[at] = low / 2 + high / 2, (high - low) / 5
            active[at], constant[at] = False, crowded
            continue
        first, length, deviations = run
        start, end = low + width * (first - 1), low + width * (first - 1 + length)
        centres[at], spreads[at] = start / 2 + end / 2, width * length / deviations
        below = first == 0 and bins[0] > 3 * sigma
        above = first + length == len(bins) and bins[-1] > 3 * sigma
        constant[at] = (crowded or length <= 2) and not (below or above)
        if below or above:
            spans[at] = low - 3 * (high - low) * below, high + 3 * (high - low) * above
            continue
        margin = 0.75 * width * length
        spans[at] = start - margin, end + margin
        if length >= _SETTLED:
            spans[at] = max(start - margin, low), min(end + margin, high)
        active[at] = length < _SETTLED and width > _FINEST * max(abs(centres[at]), tops[at] / 64)
        if not active[at] and (cuts := gaps(bins, values, sigma)):
            ends = [*(low + width * (cut - 1) for cut in cuts), math.inf]
            kept = bins > 2 * sigma
            modes[at] = [
                (upper, {p: float(total(own[at, a:b][kept[a:b]])) for p, own in counts.of.items()})
                for upper, (a, b) in zip(ends, pairwise([0, *cuts, len(bins)]), strict=True)
            ]
    found = replace(cell, centres=centres, spreads=spreads, present=present, constant=constant)
    return _Search(found, spans, active, modes)


def _by_mode(search: _Search, sigma: float, room: int) -> list[_Search]:
    """Groups in one or two of many sensors are no modes: those sensors are merely discrete."""
    cell = search.cell
    varying = int((~cell.constant & (cell.present > 0)).sum())
    if len(search.modes) < max(min(2, len(cell.centres)), varying / 4):
        return [search]
    sensor = max(search.modes, key=lambda at: (len(search.modes[at]), cell.present[at], -at))
    if len(modes := search.modes[sensor]) > room + 1:
        return [search]
    lows = [-math.inf, *(upper for upper, _ in modes[:-1])]
    parts = []
    for low, (high, rows) in zip(lows, modes, strict=True):
        # A plant that does not run in this mode would only add its noise.
        clear = {p: own for p, own in rows.items() if own > 3 * sigma}
        rows = clear if _size(clear) > 0.85 * _size(rows) else rows
        part = replace(cell, rows=rows, bounds=(*cell.bounds, (sensor, low, high)))
        parts.append(_Search(part, search.spans, cell.present > 0, {}))
    return parts


def _with_room_for_constants(cells: Sequence[Cell], tops: Floats) -> list[Cell]:
    """A constant has no spread of its own. It gets one from its size, and from the other cells."""
    spreads = np.array([cell.spreads for cell in cells])
    for at, top in enumerate(tops.tolist()):
        known = [cell for cell in cells if cell.present[at]]
        varying = [cell.spreads[at] for cell in known if not cell.constant[at]]
        values = sorted(cell.centres[at] for cell in known if cell.constant[at])
        steps = [high - low for low, high in pairwise(values) if high - low > top / 200]
        least = float(middle(np.array(varying))) / 2 if varying else min(steps, default=0) / 4
        for place, cell in enumerate(cells):
            if cell.constant[at]:
                size = abs(cell.centres[at])
                own = top / 32 if size < 4 * cell.spreads[at] else _CONSTANT_SPREAD * size
                spreads[place, at] = max(cell.spreads[at], own, least)
    return [replace(cell, spreads=own) for cell, own in zip(cells, spreads, strict=True)]


def _size(rows: Mapping[int, float]) -> float:
    return max(math.fsum(rows.values()), 1.0)
