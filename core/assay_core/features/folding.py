"""A linear head's scores on a table with curves, without forming the whitened features.

Centring, heights and whitening are linear, so they are folded into the head's weights. That leaves
a row's cosines and trees, and one product with each. The scores are those of `Features`, up to
rounding.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from assay_core.base.exact import Floats
from assay_core.data.manifest import Rows
from assay_core.features.arrays import Float32Array, in_parts
from assay_core.features.feature_map import Features, levelling
from assay_core.features.skew import unskewed

_CACHED_WIDTH = 128
"""For `in_parts`: parts of 1,024 rows. On fewer, threads would wait for the interpreter's lock."""


def can_fold(features: Features) -> bool:
    """Whether all the features are those of a table with curves."""
    return bool(features.recipe.fourier) and features.size == features.of_arrays.start


def folded_scores(features: Features, weights: Float32Array, rows: Rows) -> Float32Array:
    """The (rows, outputs) products of the features and the (outputs, features) `weights`."""
    scores = partial(_scores, features, *_folded(features, weights))
    return in_parts(scores, unskewed(features.encoding, rows), _CACHED_WIDTH)


def _folded(features: Features, weights: Float32Array) -> list[Float32Array]:
    """Linear maps of the plain features, their offsets, and the weights of those features' squares.

    The first maps give the scores. The others, and the squares, give a levelled row's length.
    """
    tensors, whitening = features.tensors, features.whitening
    # A plain feature times its height, plus its offset, is the centred one.
    heights, offsets = np.ones(features.width), -whitening.mean.astype(np.float64)
    waves = slice(features.encoding.width, features.encoding.width + features.recipe.fourier)
    heights[waves] = tensors["waves.heights"]
    offsets[waves] -= heights[waves] * tensors["waves.means"]
    heights, offsets = heights * whitening.gain, offsets * whitening.gain
    directions = whitening.directions.astype(np.float64)
    maps: Floats = weights + (weights @ directions.T * whitening.changes) @ directions
    if features.recipe.levelled:
        maps = np.vstack([maps, directions, 2 * offsets])
    constants = maps @ offsets
    if features.recipe.levelled:
        constants[-1] /= 2
    changes = directions * whitening.changes[:, None]
    # Whitening adds pᵀ·this·p to a row's square length, where p are its parts along the directions.
    lengthening = 2 * np.diag(whitening.changes) + changes @ changes.T
    found = (maps * heights, constants[:, None], heights * heights, lengthening)
    return [each.astype(np.float32) for each in found]


def _scores(
    features: Features,
    maps: Float32Array,
    constants: Float32Array,
    squared_heights: Float32Array,
    lengthening: Float32Array,
    table: Float32Array,
) -> Float32Array:
    mapped, squares, start = constants, np.zeros(len(table), np.float32), 0
    for block in _plain(features, table):
        own = slice(start, start := start + len(block))
        mapped = mapped + maps[:, own] @ block
        if features.recipe.levelled:
            squares += squared_heights[own] @ np.square(block, out=block)
    if not features.recipe.levelled:
        return mapped.T
    scores, along, rest = np.split(mapped, [-1 - len(lengthening), -1])
    squares += rest[0] + (along * (lengthening @ along)).sum(axis=0)
    return np.asarray(scores * levelling(np.maximum(squares, 0))).T


def _plain(features: Features, table: Float32Array) -> list[Float32Array]:
    """The straight lines, the cosines and the trees, each as (features, rows)."""
    tensors = features.tensors
    centred = np.ones((table.shape[1] + 1, len(table)), np.float32)  # The ones add the phases.
    centred[:-1] = (table - tensors["table.centre"]).T
    angles = np.vstack([tensors["waves.frequencies"], tensors["waves.phases"]]).T @ centred
    blocks = [tensors["table.mixing"].T @ centred[:-1], np.cos(angles, out=angles)]
    return [*blocks, features.stumps(table).T] if features.recipe.trees else blocks
