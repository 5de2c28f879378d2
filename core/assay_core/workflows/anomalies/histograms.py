"""Reading one sensor's noisy histogram: where its values lie, and whether they fall into groups."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np

from assay_core.base.exact import Floats, total

_COVERED = 0.95
_STANDS_OUT = 4.2
"""In standard deviations of a bin's noise."""
LEAST_CELL = 7.0
"""A cell needs this many times a bin's noise in rows for its sensors to be found."""
_LEAST_MODE = 0.05
"""A smaller share of a cell's rows is no operating mode. It could be a fault."""


def run_sums(counts: Floats, length: int) -> Any:
    """The sum of each run of so many neighbouring bins, along the last axis."""
    running = np.cumsum(np.insert(counts, 0, 0.0, axis=-1), axis=-1)
    return running[..., length:] - running[..., :-length]


def shortest_run(counts: Floats, values: float, sigma: float) -> tuple[int, int, float] | None:
    """The first bin and the length of the shortest run that may hold nearly all of the values.

    The third number is about how many standard deviations of a normal distribution it spans.
    """
    for length in range(1, len(counts) + 1):
        sums = run_sums(counts, length)
        needed = max(_COVERED * values - 2.5 * sigma * math.sqrt(length + 1), values / 2)
        if sums.max() >= max(needed, 3 * sigma * math.sqrt(length)):
            return int(np.argmax(sums)), length, 1.4 + 5.4 * (needed / values - 0.5)
    return None


def gaps(counts: Floats, values: float, sigma: float) -> list[int]:
    """The bins at which to cut the values into groups that nearly empty bins keep apart."""
    filled = np.flatnonzero(counts > max(_STANDS_OUT * sigma, values / 100)).tolist()
    least, cuts, start = max(LEAST_CELL * sigma, _LEAST_MODE * values), [], 0
    kept = np.where(counts > 2 * sigma, counts, 0.0)
    for before, after in pairwise(filled):
        if after - before < 3:
            continue
        cut, valley = (before + after + 1) // 2, counts[before + 1 : after]
        peak = min(counts[start:cut].max(), counts[cut:].max())
        large = min(total(kept[start:cut]), total(kept[cut:])) >= least
        if large and total(valley) / len(valley) < 0.15 * peak:
            cuts.append(start := cut)
    return cuts


def difference(own: Floats, others: Floats, rows: tuple[float, float], noise: Floats) -> float:
    """How clearly two sets of histograms differ, in standard deviations. 0 if it is by little.

    `rows` and `noise` have an entry for each of the two.
    """
    shares = own / rows[0] - others / rows[1]
    relative = noise / np.array(rows)
    sigma, clearest = math.sqrt(total(relative * relative)), 0.0
    for length in (1, 2, 4, 8):
        if (largest := float(np.abs(run_sums(shares, length)).max())) > 0.45:
            clearest = max(clearest, largest / (sigma * math.sqrt(length)))
    return clearest
