"""How the sensors move together, and which of them have heavy tails."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats, total
from assay_core.data.manifest import Column
from assay_core.features.arrays import in_parts
from assay_core.features.histograms import indicators
from assay_core.models.anomalies.normal import Normal
from assay_core.privacy.accounting import Cost
from assay_core.privacy.pooled import Asking
from assay_core.privacy.steps import Examples, Outer, Sum
from assay_core.workflows.anomalies.cells import Cell, values_of
from assay_core.workflows.anomalies.refining import distances_in

_LIMIT = 4.0
_LEVELS = np.ldexp(3.0, np.arange(12))
"""The lower ends of the bins in which large deviations are counted."""
_COMMON = 0.025
"""Deviations of one size in this share of the rows are normal, and no anomalies."""


def learn_relations(
    sensors: Sequence[Column], cells: Sequence[Cell], normal: Normal, noise: float, cost: Cost
) -> Asking[Normal]:
    """Each pass whitens the rows by the ones before, and so sees tighter relations.

    `noise` is that of a pooled sum, as a multiple of one plant's.
    """
    count, rows = len(sensors), math.fsum(cell.size for cell in cells)
    varying = max(sum(ridge < 1 for ridge in normal.settings.ridges), 1)
    clip = varying + 2 * math.sqrt(varying)
    # Noise of deviation σ in a symmetric matrix moves its eigenvalues by up to σ √(2 n).
    blur = clip / cost.mu * noise / rows * math.sqrt(2 * varying)
    passes = 1 if blur > 0.35 else 2 if blur > 0.1 else 3
    present = total(np.array([cell.size * cell.present for cell in cells])) / rows
    used = np.array(normal.settings.ridges) < 1
    for number in range(passes):
        measure = _whitened(sensors, cells, normal, used)
        pooled = yield Sum("relations", measure, count * count, clip, cost.share(1 / passes))
        moments = pooled.total.reshape(count, count) / rows * used * used[:, None]
        moments = (moments + moments.T) / 2
        if not number:  # A missing value counted as zero.
            shares = np.maximum(present, 0.2)
            moments /= np.where(np.eye(count), shares, shares * shares[:, None])
        floor = 1.1 * pooled.sigma / rows * math.sqrt(2 * varying) + math.sqrt(varying / rows)
        stacked = np.concatenate([normal.moments, [np.clip(moments, -clip, clip) + 0.0]])
        floors = (*normal.settings.floors, min(max(floor, 0.05), 100.0))
        normal = Normal(normal.changed(floors=floors).settings, stacked.astype(np.float32))
    return normal


def _whitened(
    sensors: Sequence[Column],
    cells: Sequence[Cell],
    normal: Normal,
    used: NDArray[np.bool_],
) -> Callable[[Examples], list[Outer]]:
    def measure(examples: Examples) -> list[Outer]:
        values = values_of(sensors, examples)
        distances, _ = distances_in(cells, values, examples.place)
        distances = normal.completed(distances * used, np.isnan(values))
        whitened = distances @ normal.whitening
        # Shortening the whole row keeps its relations, where clipping one value would break them.
        whitened /= np.maximum(np.abs(whitened).max(axis=1, keepdims=True) / _LIMIT, 1)
        return [Outer(whitened, whitened)]

    return measure


def learn_tolerances(
    sensors: Sequence[Column], cells: Sequence[Cell], normal: Normal, cost: Cost
) -> Asking[Normal]:
    """A deviation that is often large is scaled down, so that it does not set the threshold."""
    count, plants = 2 * len(sensors), {plant for cell in cells for plant in cell.rows}

    def sizes(values: Floats) -> NDArray[np.float32]:
        return np.asarray(np.abs(np.hstack(normal.deviations(values))), np.float32)

    def measure(examples: Examples) -> list[Outer]:
        found = in_parts(sizes, values_of(sensors, examples), count) * (examples.place in plants)
        return [indicators(list(np.searchsorted(_LEVELS, found).T - 1), [len(_LEVELS)] * count)]

    pooled = yield Sum("large deviations", measure, count * len(_LEVELS), 1.5, cost)
    shares = pooled.total.reshape(count, -1) / pooled.rows
    return normal.changed(
        tolerances=tuple(_tolerance(s, pooled.sigma / pooled.rows) for s in shares)
    )


def _tolerance(shares: Floats, sigma: float) -> float:
    """A heavy tail thins out from bin to bin. A few faults far out leave the first bin empty."""
    reach = 0
    if shares[0] > max(3.5 * sigma, 0.008):
        reach = 1
        while reach < len(shares) and max(2.5 * sigma, 0.002) < shares[reach] < shares[reach - 1]:
            reach += 1
    common = np.flatnonzero(shares > max(4.2 * sigma, _COMMON))
    ends = [float(_LEVELS[reach - 1]) / 2.4] if reach else []
    return max([1.0, *ends, *(float(_LEVELS[at]) / 1.5 for at in common)])
