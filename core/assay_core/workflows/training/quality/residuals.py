"""The prediction interval of a model that predicts a number, from a histogram of its residuals.

A residual is the truth minus the prediction. The histogram is taken on the training rows, which are
far more numerous than the held-out ones. Where the held-out rows show larger errors than noise and
chance explain, the interval is widened in proportion.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats, total
from assay_core.models.intervals import LEVEL
from assay_core.privacy.pooled import Noisy
from assay_core.workflows.training.quality.estimates import Z_95, figure

_EDGES = np.array([0.0, 0.06, 0.12, 0.25, 0.45, 0.7, 1.0, 1.5])
"""Where each bin starts, on either side of zero. 1 is a first guess at the 90th percentile."""
BINS = 2 * len(_EDGES)
_MOST_DOUBT = 0.025
"""With a larger standard error in the share of rows that it covers, no interval is given."""
_CHANCE = 1.5
"""Held-out errors that exceed the training errors by this many standard errors are ignored."""
TOO_NOISY = {"reason": "The rows are too few to measure the model's errors at this ε."}


def indicators(residuals: Floats, guess: float) -> NDArray[np.bool_]:
    """Each row's bin: first those of the negative residuals, from zero outwards."""
    bins = np.searchsorted(guess * _EDGES[1:], np.abs(residuals)) + len(_EDGES) * (residuals > 0)
    return np.asarray(bins[:, None] == np.arange(BINS))


def prediction_interval(
    counts: Floats, sigma: float, unbinned: Noisy, rows: float, guess: float, widening: float
) -> dict[str, Any]:
    """`unbinned` are rows with large errors of either sign, which `counts` lacks."""
    sides = counts.reshape(2, -1).copy()
    outer = np.maximum(sides[:, -1], 0) + sigma
    sides[:, -1] += unbinned.value * outer / total(outer)
    # The share of the rows beyond each edge. Noise can make it rise, which the true share cannot.
    beyond = np.cumsum(sides[:, ::-1], axis=1)[:, ::-1] / rows
    beyond = np.maximum(np.minimum.accumulate(beyond, axis=1), 0.002)
    # Each side leaves out half of the misses, or more where that many lie beyond its last edge.
    misses, (least_below, least_above) = 1 - LEVEL, beyond[:, -1].tolist()
    if least_below + least_above > misses + 0.01:
        return TOO_NOISY
    below = max(min(misses / 2, misses - least_above, beyond[0, 0]), least_below)
    below = max(below, misses - beyond[1, 0])
    low, high = _edge_at(beyond[0], below), _edge_at(beyond[1], max(misses - below, 0.002))
    used = sum(int((np.append(_EDGES[1:], np.inf) > end).sum()) - 0.5 for end in (low, high))
    doubt = math.sqrt(used * sigma * sigma + unbinned.variance + rows * LEVEL * misses) / rows
    if doubt > _MOST_DOUBT:
        return TOO_NOISY
    # The interpolation between edges, and the widening, are themselves a little uncertain.
    margin = Z_95 * doubt + 0.005 + 0.03 * (widening > 1)
    return {
        "level": LEVEL,
        "offsets": [figure(end * guess * widening)["value"] for end in (-low, high)],
        "coverage": figure(LEVEL, LEVEL - margin, min(LEVEL + margin, 1.0))["interval"],
    }


def widening(
    counts: Floats, sigma: float, unbinned: float, rows: float, limit: float, held_out: Noisy
) -> float:
    """How many times larger the errors are on rows that the model has not seen. At least 1.

    `held_out` is their mean error, clipped at `limit` times the guess, as a share of that limit.
    """
    middles = np.append((_EDGES[:-1] + _EDGES[1:]) / 2, 2.0)
    sizes = np.tile(np.minimum(middles / limit, 1), 2)
    seen = (float(total(counts * sizes)) + unbinned) / rows
    variance = held_out.variance + float(total(sizes * sizes) + 1) * sigma * sigma / (rows * rows)
    gap = held_out.value - seen
    if seen <= 0 or gap <= _CHANCE * math.sqrt(variance):
        return 1.0
    # Clipping hides about a quarter of a change in the errors' scale.
    return 1 + 1.3 * gap / seen * (1 - _CHANCE * _CHANCE * variance / (gap * gap))


def _edge_at(beyond: Floats, share: float) -> float:
    """Where this share of the rows lies further out. Its root is linear between edges."""
    after = int((beyond > share).sum())
    if after in (0, len(_EDGES)):
        return float(_EDGES[max(after - 1, 0)])
    inner, wanted, outer = map(math.sqrt, (beyond[after - 1], share, beyond[after]))
    part = (inner - wanted) / max(inner - outer, 1e-12)
    return float(_EDGES[after - 1] + part * (_EDGES[after] - _EDGES[after - 1]))
