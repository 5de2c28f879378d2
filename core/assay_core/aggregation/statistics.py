"""Combine what is released only once: histograms, means, covariances and keys.

Statistics that describe the rows must cover every honest plant, or its values are clipped and its
labels lost. So a plant stays in them however much it differs, unless its numbers are of another
order of magnitude, where one scale could not serve both it and the others.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from assay_core.aggregation.distance import distances
from assay_core.aggregation.plain import Released
from assay_core.aggregation.updates import Updates
from assay_core.aggregation.weights import RowWeights, tolerated
from assay_core.base.exact import Floats, total
from assay_core.features.scaling import MAGNITUDE_BINS
from assay_core.privacy.pooled import Pooled
from assay_core.privacy.steps import GRID, Purpose, SparseHistogram, Step

UNLABELLED = 20.0
"""A statistic also covers rows without a label, and so may exceed the count this many times."""
_OWN_KEYS = 16
"""A provider may always bring this many keys that too few others vouch for."""
_OCTAVES = 6
"""A plant's numbers may be 2 to this power larger or smaller than any of the core's."""
_ELSEWHERE = 1.0
_WHITENING_GAIN = 2.0
"""About the most by which whitening lengthens the gap between two plants' mean features."""


@dataclass(frozen=True)
class Differences:
    """What the statistics showed about each participant's rows."""

    unlike: frozenset[int] = frozenset()
    """Those whose rows differ from the others' by more than noise and chance."""
    apart: frozenset[int] = frozenset()
    """Those of them that differ far more than the others do among themselves."""
    shifts: Mapping[int, float] = field(default_factory=dict)
    """How far each one's mean features may lie from the centre of all."""

    def elsewhere(self, participant: int) -> bool:
        """Whether its inputs lie a whole row's length away, where the others have no rows."""
        return self.shifts.get(participant, 0.0) > _ELSEWHERE


class RobustStatistics:
    """Pools a job's one-off releases, and remembers who differed and who was left out."""

    def __init__(self) -> None:
        self.differences = Differences()
        self.left_out: list[tuple[str, list[int]]] = []
        self._out_of_scale: set[int] = set()

    def pool(
        self, released: Released, rows: RowWeights, suspects: Collection[int], hostile: int
    ) -> Pooled:
        if isinstance(released.step, SparseHistogram):
            return pool_keys(released, rows.claimed)
        updates = Updates.of(released, rows.claimed, rows.weights)
        updates = updates.among(
            [at for at in updates.participants if at not in suspects] or updates.participants
        )
        if tolerated(len(rows.claimed)):
            updates = updates.bounded(rows.spare_rows + UNLABELLED * updates.claimed)
        return self.pool_sums(released.step, updates, hostile)

    def pool_sums(self, step: Step, updates: Updates, hostile: int) -> Pooled:
        if len(updates.participants) < 4:
            return updates.combined(updates.weights)
        found, among, known = (
            distances(updates, hostile),
            np.array(updates.participants),
            self.differences,
        )
        left_out = found.levels > 1
        # Initial weights are part of the model, and no later round can correct them.
        if step.part != "held_out" and step.purpose is not Purpose.INITIAL_WEIGHTS:
            unlike, apart = among[found.gaps > 0].tolist(), among[left_out].tolist()
            known = replace(known, unlike=known.unlike | {*unlike}, apart=known.apart | {*apart})
            if step.purpose is Purpose.MAGNITUDES:
                self._out_of_scale.update(among[_out_of_scale(updates, found.core)].tolist())
            left_out &= [at in self._out_of_scale for at in updates.participants]
        weights = np.where(left_out, 0.0, updates.weights)
        if step.purpose is Purpose.FEATURE_MEAN:
            gaps = found.gaps * (updates.unit * _WHITENING_GAIN)
            shifts = gaps + total(gaps * weights) / total(weights)
            known = replace(
                known, shifts=dict(zip(updates.participants, shifts.tolist(), strict=True))
            )
        self.differences = known
        if left_out.any():
            self.left_out.append((step.name, among[left_out].tolist()))
        return updates.combined(weights)


def _out_of_scale(magnitudes: Updates, core: Floats) -> list[bool]:
    """Whether each participant fills a bin that is far from all that the core fills."""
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
    for participant, keys in lists.items():
        own = sorted((key for key in keys if backers[key] <= hostile), key=lambda k: (-keys[k], k))
        beyond = set(own[room:])
        kept = {key: weight for key, weight in keys.items() if key not in beyond}
        most = GRID * (rows[participant] * math.sqrt(step.most) / step.sigma() + 6 * len(kept))
        factor = min(most / max(sum(kept.values()), 1), 1.0) if hostile else 1.0
        bounded[participant] = {key: math.ceil(weight * factor) for key, weight in kept.items()}
    return replace(released, values=bounded).pool(rows)
