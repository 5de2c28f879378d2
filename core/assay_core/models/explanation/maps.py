"""Which parts of an image or a window a prediction follows."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from assay_core.data.manifest import Column
from assay_core.features.arrays import channels_first, layout
from assay_core.models.explanation.probe import Probe

_PATCHES = 8
"""Along each side, at most."""
_MOST_CHANNELS = 16
_ROWS = 64


def of_array(probe: Probe, column: Column) -> list[list[float]]:
    """Each patch in turn is replaced with the same patch of another row."""
    probe, shape = probe.among(slice(_ROWS)), column.shape
    values, sides = probe.rows[column.name], layout(shape)[-2:]
    others = channels_first(np.roll(values, 1, axis=0), shape)

    def importance(down: slice, across: slice) -> float:
        changed = values.copy()
        channels_first(changed, shape)[..., down, across] = others[..., down, across]
        return probe.importance_of({column.name: changed})

    downs = _cut(sides[0], _PATCHES if len(layout(shape)) == 3 else _MOST_CHANNELS)
    return [[importance(down, across) for across in _cut(sides[1], _PATCHES)] for down in downs]


def _cut(length: int, most: int) -> list[slice]:
    ends = np.linspace(0, length, min(length, most) + 1).round().astype(int).tolist()
    return [slice(*pair) for pair in pairwise(ends)]
