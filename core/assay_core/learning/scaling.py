"""Find where numbers lie, with no known range.

A first histogram finds each column's order of magnitude. Even histograms then zoom in until the
values span several bins. Only the edges of well-filled bins reach the result,
so an outlier moves nothing, and 1013 ± 6 is scaled as well as 0 ± 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from assay_core.exact import Floats, total
from assay_core.frozen import Frozen
from assay_core.learning.learner import Asking
from assay_core.learning.purse import Purse
from assay_core.privacy.steps import Examples, Outer

Values = Callable[[Examples], NDArray[Any]]
"""One number a row, NaN where it is missing."""
Span = tuple[float, float]

_POWERS = np.arange(-39, 62)
"""Magnitudes from 1e-12 to 1e18 are told apart."""
_BINS = 32
_ZOOMS = 5
_CROWDED = 0.7
"""While two neighbouring bins hold this share of the values, the zoom goes on."""
_ENOUGH = 0.65
"""The share of the values that must stand out of the noise for their spread to be believed."""


class Scale(Frozen):
    centre: float
    spread: float = Field(gt=0)


def scales(
    columns: Sequence[Values], ranges: Sequence[Span | None], purse: Purse
) -> Asking[list[Scale | None]]:
    """A robust centre and spread for each column, or None if the noise hides it.

    A declared range saves the first histogram.
    """
    spans = {j: span for j, span in enumerate(ranges) if span and span[0] < span[1]}
    unknown = [j for j in range(len(columns)) if j not in spans]
    hidden, lesser = set(), {}
    if unknown:
        binners = [partial(_magnitude, columns[j]) for j in unknown]
        counts, sigma = yield from _count("magnitudes", binners, len(_POWERS), purse, 0.02, 0.08)
        for j, row in zip(unknown, counts, strict=True):
            filled = _filled(row, sigma)
            if not filled.any():  # All zeros, perhaps.
                hidden.add(j)
            spans[j] = (-1.0, 1.0) if j in hidden else _reach(filled)
            small = filled * (np.ldexp(_BINS / 2, _POWERS) <= spans[j][1])
            if 2 * total(small) > total(filled):
                lesser[j] = _reach(small)

    found = {j: _whole(span) for j, span in spans.items() if j not in hidden}
    widest: dict[int, float] = {}
    for zoom in range(_ZOOMS):
        if not spans:
            break
        binners = [partial(_position, columns[j], span) for j, span in spans.items()]
        error, most = (0.02, 0.08) if zoom == 0 else (0.015, 0.08 / zoom)
        counts, sigma = yield from _count(f"zoom {zoom}", binners, _BINS + 2, purse, error, most)
        narrower = {}
        for (j, (low, high)), row in zip(spans.items(), counts, strict=True):
            filled = _filled(row, sigma)
            if not filled.any():
                continue
            width, mass = (high - low) / _BINS, float(total(filled))
            edges = low + width * np.arange(-1, _BINS + 2)
            first, last = _bin_at(filled, 0.1), _bin_at(filled, 0.9)
            if j in lesser and not zoom and _BINS // 2 <= first <= last <= _BINS // 2 + 1:
                # The largest magnitudes were chance, or those of a few far values.
                narrower[j], found[j] = lesser[j], _whole(lesser[j])
                continue
            lower, upper = _quantile(filled, edges, 0.1), _quantile(filled, edges, 0.9)
            centre, spread = _quantile(filled, edges, 0.5), (upper - lower) / 2.56
            # Where most values are zero, the magnitudes still showed how large the others are.
            least = (high - low) / 8 if abs(centre) < width else 0.0
            widest.setdefault(j, max(_deviation(filled) * width, least))
            seen = mass / max(float(total(row)), sigma)
            crowded = (filled[1:] + filled[:-1]).max() > _CROWDED * mass
            if crowded and seen > 0.5 and 0 < first <= last <= min(first + _BINS // 3, _BINS):
                narrower[j] = (edges[first] - width / 2, edges[last + 1] + width / 2)
                # Where nearly all rows hold one value, the others give the spread.
                spread = widest[j] if zoom == _ZOOMS - 1 else spread
            elif zoom and (first == 0 or last > _BINS):  # The zoom has gone past many values.
                spread = max(spread, widest[j])
            elif seen < _ENOUGH:  # Noise hides the flanks.
                spread /= max(seen, 0.2)
            if spread > 0:
                found[j] = Scale(centre=centre, spread=spread)
        spans = narrower
    return [found.get(j) for j in range(len(columns))]


def indicators(bins: Sequence[NDArray[np.intp]], width: int) -> Outer:
    """A 1 in each column's bin, the columns end to end. A negative bin stands for no value."""
    from scipy.sparse import csr_array

    stacked = np.stack(bins, axis=1)
    present = stacked >= 0
    places = (stacked + width * np.arange(len(bins)))[present]
    starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))])
    layout = (np.ones(len(places), np.float32), places, starts)
    return Outer(csr_array(layout, shape=(len(stacked), width * len(bins))))


def _count(
    name: str, binners: Sequence[Values], width: int, purse: Purse, error: float, most: float
) -> Asking[tuple[Floats, float]]:
    def measure(examples: Examples) -> list[Outer]:
        return [indicators([binner(examples) for binner in binners], width)]

    size, clip = width * len(binners), math.sqrt(len(binners))
    pooled = yield purse.sum(name, measure, size, clip, error=error, most=most)
    return pooled.total.reshape(-1, width), pooled.sigma


def _magnitude(column: Values, examples: Examples) -> NDArray[np.intp]:
    """The power of two above each value. Zero has no magnitude."""
    values = column(examples)
    bins = np.clip(np.frexp(values)[1], _POWERS[0], _POWERS[-1]) - _POWERS[0]
    return np.where(np.isfinite(values) & (values != 0), bins, -1)


def _position(column: Values, span: Span, examples: Examples) -> NDArray[np.intp]:
    """Each value's bin in `span`, with one more bin on either side for all that lies beyond."""
    with np.errstate(all="ignore"):
        places = (column(examples) - span[0]) / (span[1] - span[0]) * _BINS + 1
    return np.nan_to_num(np.clip(places, 0, _BINS + 1), nan=-1).astype(np.intp)


def _filled(counts: Floats, sigma: float) -> Floats:
    """The counts that noise does not explain: the best run of bins, and any that stands out."""
    gains = np.concatenate([[0.0], np.cumsum(counts - sigma)])
    end = int(np.argmax(gains - np.minimum.accumulate(gains)))
    start = int(np.argmin(gains[: end + 1]))
    kept = counts > 4.5 * sigma
    if gains[end] - gains[start] > 2.5 * sigma:
        # A run may bridge two peaks. Beside a tall peak, a low bin is only noise.
        kept[start:end] = counts[start:end] > min(2.5 * sigma, counts.max() / 10)
    return np.where(kept, np.maximum(counts, 0), 0.0)


def _reach(magnitudes: Floats) -> Span:
    top = math.ldexp(1, int(_POWERS[_bin_at(magnitudes, 0.95)]))
    return -top, top


def _bin_at(counts: Floats, share: float) -> int:
    running = np.cumsum(counts)
    return int(np.searchsorted(running, share * running[-1]))


def _quantile(counts: Floats, edges: Floats, share: float) -> float:
    running, at = np.cumsum(counts), _bin_at(counts, share)
    beyond = (running[at] - share * running[-1]) / counts[at]
    return float(edges[at + 1] - beyond * (edges[at + 1] - edges[at]))


def _deviation(counts: Floats) -> float:
    """The standard deviation, in bins."""
    shares, places = counts / total(counts), np.arange(len(counts))
    offsets = places - total(shares * places)
    return math.sqrt(total(shares * offsets * offsets) + 1 / 12)


def _whole(span: Span) -> Scale:
    """The best guess where the histograms show nothing."""
    return Scale(centre=span[0] / 2 + span[1] / 2, spread=span[1] / 4 - span[0] / 4)
