"""Make rough operating points precise, from clipped moments, and tell near plants apart."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from assay_core.aggregation.plain import Scoring
from assay_core.base.exact import Floats, total
from assay_core.data.manifest import Column
from assay_core.models.anomalies.normal import MAX_POINTS, standardised
from assay_core.privacy.accounting import Cost
from assay_core.privacy.steps import Examples, Outer, Sum
from assay_core.workflows.anomalies.cells import ByPlant, Cell, cell_of, values_of

_LIMIT = 2.5
_USUAL = 0.8
"""The mean absolute value of a standard normal variable."""
_APART = 0.3
"""A plant gets its own point if a sensor's centre clearly differs by this many spreads."""


def refine(
    sensors: Sequence[Column], cells: list[Cell], costs: Sequence[Cost]
) -> Scoring[list[Cell]]:
    """One pass for each cost."""
    weight = math.sqrt(len(sensors)) / 2
    for number, cost in enumerate(costs):
        released = yield _moments(sensors, cells, weight, cost)
        parts = ByPlant.split(released, cells, 1 + 2 * len(sensors))
        found, room = [], MAX_POINTS - len(cells)
        for cell, sums in zip(cells, parts, strict=True):
            apart = _apart(cell, sums)[:room] if number < len(costs) - 1 else []
            room -= len(apart)
            groups = [[p for p in cell.rows if p not in apart], *([p] for p in apart)]
            found += [
                _moved(cell, plants, sums.among(plants), weight) for plants in groups if plants
            ]
        cells = found
    return _with_common_spreads(cells, released.sigma)


def distances_in(
    cells: Sequence[Cell], values: Floats, place: int
) -> tuple[Floats, NDArray[np.intp]]:
    """Each row's distances from its cell's centres, and that cell's index. 0 and -1 without one."""
    own = cell_of(cells, values, place)
    centres, spreads = np.array([c.centres for c in cells]), np.array([c.spreads for c in cells])
    known = np.array([cell.present > 0 for cell in cells])[own] & (own >= 0)[:, None]
    return standardised(values, centres[own], spreads[own]) * known, own


def _moments(sensors: Sequence[Column], cells: Sequence[Cell], weight: float, cost: Cost) -> Sum:
    varying = np.array([~cell.constant & (cell.present > 0) for cell in cells])

    def measure(examples: Examples) -> list[Outer]:
        values = values_of(sensors, examples)
        distances, own = distances_in(cells, values, examples.place)
        counted = varying[own] & ~np.isnan(values)
        near = np.clip(distances, -_LIMIT, _LIMIT) * counted
        right = np.column_stack(
            [np.full(len(own), weight), near, (np.abs(near) - _USUAL) * counted]
        )
        return [Outer(right, (own[:, None] == np.arange(len(cells))).astype(np.float32))]

    most = int(varying.sum(axis=1).max())
    clip = math.sqrt(weight * weight + 1.3 * most + 2 * math.sqrt(most))
    return Sum("operating points", measure, len(cells) * (1 + 2 * len(sensors)), clip, cost)


def _apart(cell: Cell, sums: ByPlant) -> list[int]:
    if len(sums.of) < 2:
        return []
    count, found = len(cell.centres), []
    for plant, own in sums.of.items():
        rows = max(cell.rows[plant], 1.0)
        others = max(cell.size - rows, 1.0)
        offsets = (own / rows - (sums.total - own) / others)[1 : 1 + count]
        noise = sums.sigma / rows + sums.noise / others
        if np.abs(offsets).max() > max(3.5 * noise, _APART) and sums.sigma < 0.25 * rows:
            found.append(plant)
    return found


def _moved(cell: Cell, plants: Sequence[int], sums: ByPlant, weight: float) -> Cell:
    """A noisy step is shortened, so a small cell stays near where it was."""
    cell = replace(cell, rows={p: cell.rows[p] for p in plants})
    if not sums.of:
        return cell
    rows = max(float(sums.total[0]) / weight, cell.size / 2) * np.maximum(cell.present, 0.1)
    noise = sums.noise / rows
    trust = np.where(cell.constant | (cell.present == 0), 0.0, 1 / (1 + 4 * noise * noise))
    shift, excess = np.clip(sums.total[1:].reshape(2, -1) / rows * trust, -_LIMIT, _LIMIT)
    ratio = np.maximum(1 + excess / _USUAL, 0.4)
    ratio = np.sqrt(np.maximum(ratio * ratio - shift * shift, ratio * ratio / 4))
    return replace(cell, centres=cell.centres + shift * cell.spreads, spreads=ratio * cell.spreads)


def _with_common_spreads(cells: Sequence[Cell], sigma: float) -> list[Cell]:
    """Spreads that may differ only by noise become one, so that the relations hold in all cells.

    A cell that lacks a sensor takes the largest other cell's figures for it.
    """
    cells = sorted(cells, key=lambda cell: -cell.size)
    sizes = np.array([[cell.size] for cell in cells])
    slack = 1.2 + 3 * sigma * np.sqrt([[len(cell.rows)] for cell in cells]) / sizes
    known = np.array([cell.present > 0 for cell in cells])
    first = np.argmax(known, axis=0), np.arange(known.shape[1])
    centres, spreads = np.array([c.centres for c in cells]), np.array([c.spreads for c in cells])
    ratios = spreads / spreads[first]
    alike = known & (ratios < slack) & (ratios * slack > 1)
    common = total(alike * sizes * spreads) / np.maximum(total(alike * sizes), 1)
    centres, spreads = (
        np.where(known, centres, centres[first]),
        np.where(alike | ~known, common, spreads),
    )
    return [replace(c, centres=centres[at], spreads=spreads[at]) for at, c in enumerate(cells)]
