"""Combine what is released only once: histograms, means, covariances and keys.

Statistics that describe the rows must cover every honest plant, or its values are clipped and its
labels lost. So a plant stays in them however much it differs, unless its numbers are of another
order of magnitude, where one scale could not serve both it and the others.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from assay_core.aggregation.distance import distances
from assay_core.aggregation.plain import Released
from assay_core.aggregation.updates import Updates, tolerated
from assay_core.base.exact import Floats, total
from assay_core.features.scaling import MAGNITUDE_BINS
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import GRID, Purpose, SparseHistogram, Step

_OWN_KEYS = 16
"""A provider may always bring this many keys that too few others vouch for."""
_OCTAVES = 6
"""A plant's numbers may be 2 to this power larger or smaller than any of the core's."""
_ELSEWHERE = 1.0
_WHITENING_GAIN = 2.0
"""About the most by which whitening lengthens the gap between two plants' mean features."""


class Statistics:
    """Pools a job's one-off sums, and remembers what they showed about each seat's rows."""

    def __init__(self) -> None:
        self.unlike: set[int] = set()
        """Seats whose rows differ from the others' by more than noise and chance."""
        self.apart: set[int] = set()
        """Those of them that differ far more than the others do among themselves."""
        self.shifts: dict[int, float] = {}
        """How far each seat's mean features may lie from the centre of all."""
        self._out_of_scale: set[int] = set()

    def elsewhere(self, seat: int) -> bool:
        """Whether a seat's inputs lie a whole row's length away, where the others have no rows."""
        return self.shifts.get(seat, 0.0) > _ELSEWHERE

    def pool(self, step: Step, updates: Updates, hostile: int) -> tuple[Pooled, list[int]]:
        """The weighted sum, and the seats that were left out of it."""
        if len(updates.seats) < 4:
            return updates.combined(updates.weights), []
        found, seats = distances(updates, hostile), np.array(updates.seats)
        left_out = found.levels > 1
        # The table of terms and labels is part of the model, and no later round can correct it.
        if step.part != "held_out" and step.purpose is not Purpose.INITIAL_WEIGHTS:
            self.unlike.update(seats[found.gaps > 0].tolist())
            self.apart.update(seats[left_out].tolist())
            if step.purpose is Purpose.MAGNITUDES:
                self._out_of_scale.update(seats[_out_of_scale(updates, found.core)].tolist())
            left_out &= [seat in self._out_of_scale for seat in updates.seats]
        weights = np.where(left_out, 0.0, updates.weights)
        if step.purpose is Purpose.FEATURE_MEAN:
            gaps = found.gaps * (updates.unit * _WHITENING_GAIN)
            shifts = gaps + total(gaps * weights) / total(weights)
            self.shifts = dict(zip(updates.seats, shifts.tolist(), strict=True))
        return updates.combined(weights), seats[left_out].tolist()


def _out_of_scale(magnitudes: Updates, core: Floats) -> list[bool]:
    """Whether each seat fills a bin of the histogram that is far from all that the core fills."""
    values, usual = magnitudes.values, magnitudes.combined(core)
    powers = np.arange(magnitudes.size) % MAGNITUDE_BINS > 1
    filled = powers & (usual.total > 4 * usual.sigma)
    near = np.convolve(filled.astype(int), np.ones(2 * _OCTAVES + 1, int), "same") > 0
    # A bin with under a tenth of the rows may be a long tail, which moves no scale.
    least = np.maximum(magnitudes.claimed / (10 * magnitudes.unit), 5 * GRID)
    return [bool(bins.any()) for bins in (values > least[:, None]) & powers & ~near]


def pool_keys(released: Released, rows: Mapping[int, float]) -> Pooled:
    """A key that only a minority holds may be real, so it stays. But nobody can flood the list.

    A provider brings at most twice as many such keys as the longest list that must be honest,
    and its keys weigh no more together than its rows can make them.
    """
    step, lists = released.step, released.values
    assert isinstance(step, SparseHistogram)
    hostile, backers = tolerated(len(lists)), dict[str, int]()
    for keys in lists.values():
        for key in keys:
            backers[key] = backers.get(key, 0) + 1
    room = max(2 * sorted(map(len, lists.values()), reverse=True)[hostile], _OWN_KEYS)
    bounded = {}
    for seat, keys in lists.items():
        own = sorted((key for key in keys if backers[key] <= hostile), key=lambda k: (-keys[k], k))
        beyond = set(own[room:])
        kept = {key: weight for key, weight in keys.items() if key not in beyond}
        most = GRID * (rows[seat] * math.sqrt(step.most) / step.sigma() + 6 * len(kept))
        factor = min(most / max(sum(kept.values()), 1), 1.0) if hostile else 1.0
        bounded[seat] = {key: math.ceil(weight * factor) for key, weight in kept.items()}
    return replace(released, values=bounded).pool(rows)
