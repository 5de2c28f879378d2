"""A noisy histogram of a number, read as a distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats
from assay_core.privacy.pooled import Noisy
from assay_core.workflows.statistics.intervals import (
    UNMEASURED,
    Z,
    added,
    count_figure,
    figure,
    share_figure,
)
from assay_core.workflows.statistics.report import Bin, Figure


def cells_of(values: Floats, edges: Sequence[float]) -> NDArray[np.intp]:
    """Cell i holds the values from edge i − 1 up to edge i. A missing value gets −1."""
    return np.where(np.isfinite(values), np.searchsorted(edges, values, side="right"), -1)


def after(value: float) -> float:
    """The edge that makes a cell of this one value."""
    return math.nextafter(value, math.inf)


class Distribution:
    """Noisy counts between sorted edges. The first and the last cell have an open end."""

    def __init__(self, edges: Sequence[float], counts: Sequence[Noisy]) -> None:
        self.edges, self.counts = list(edges), list(counts)
        self.total = added(counts)
        self.rows = max(self.total.value, self.total.error)

    def mirrored(self) -> Distribution:
        """The distribution of the negated values, whose upper tail is this one's lower tail."""
        return Distribution([after(-edge) for edge in self.edges[::-1]], self.counts[::-1])

    @cached_property
    def shares(self) -> list[float]:
        """For each edge, the share of the values below it, made to rise from edge to edge."""
        running = np.cumsum([count.value for count in self.counts[:-1]]) / self.rows
        rising = np.maximum.accumulate(running) + np.minimum.accumulate(running[::-1])[::-1]
        shares: list[float] = np.clip(rising / 2, 0.0, 1.0).tolist()
        return shares

    def cells(self) -> list[tuple[float, float, float]]:
        """Each closed cell's two edges, and its share of the values."""
        shares = np.diff(self.shares).tolist()
        return list(zip(self.edges[:-1], self.edges[1:], shares, strict=True))

    def common_values(self) -> dict[float, float]:
        """The single values that many rows hold, with their shares."""
        return {
            low: share
            for (low, high, share), count in zip(self.cells(), self.counts[1:-1], strict=True)
            if high == after(low) and count.value > 3 * count.error
        }

    def at(self, share: float) -> float:
        """The value that has this share of the values below it, within the outermost edges."""
        cell = int(np.searchsorted(self.shares, share))
        if not 0 < cell < len(self.edges):
            return self.edges[min(cell, len(self.edges) - 1)]
        (low, high), (below, up_to) = (x[cell - 1 : cell + 1] for x in (self.edges, self.shares))
        if high == after(low):
            return low
        return low + (high - low) * ((share - below) / (up_to - below))

    def above(self, value: float) -> Noisy:
        """The rows in the cells that lie wholly above this value."""
        return added(self.counts[1 + int(np.searchsorted(self.edges, value, side="right")) :])

    def quantile(self, share: float) -> Figure:
        """The interval spans every cell that may hold the quantile, so it assumes no shape."""
        scores = []
        for cut in range(1, len(self.counts)):
            gap = added(self.counts[:cut]) * (1 - share) + added(self.counts[cut:]) * -share
            scores.append(gap.value / gap.error)
        first = next((at for at, score in enumerate(scores) if score > -Z), len(scores))
        last = max((at for at, score in enumerate(scores) if score < Z), default=-1)
        if first == 0 or last == len(scores) - 1:
            return UNMEASURED
        highest = math.nextafter(self.edges[last + 1], -math.inf)
        high = highest if highest == self.edges[last] else self.edges[last + 1]
        return figure(self.at(share), self.edges[first - 1], high)

    def histogram(self, edges: Sequence[float]) -> tuple[Bin, ...]:
        """The bins between some of the edges."""
        cuts = [0, *(1 + self.edges.index(edge) for edge in edges), len(self.counts)]
        ends, bins = [None, *edges, None], []
        for at in range(len(cuts) - 1):
            inside = added(self.counts[cuts[at] : cuts[at + 1]])
            rest = added([*self.counts[: cuts[at]], *self.counts[cuts[at + 1] :]])
            count, share = count_figure(inside), share_figure(inside, rest)
            bins.append(Bin(low=ends[at], high=ends[at + 1], count=count, share=share))
        return tuple(bins)
