"""Images as histograms of their edges' directions, which a few examples are enough to learn."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_SHORTEST_SIDE = 8
_MOST_CHANNELS = 4
_CELLS = 6
"""Along each side."""
_DIRECTIONS = 8
_VALUES_AT_ONCE = 2**18


def as_images(values: NDArray[Any]) -> NDArray[Any] | None:
    """The arrays in the shape (rows, channels, height, width), or None if they are no images."""
    if values.ndim == 3:
        values = values[:, None]
    elif values.ndim == 4 and values.shape[3] <= _MOST_CHANNELS:
        values = np.moveaxis(values, 3, 1)
    if values.ndim != 4 or values.shape[1] > _MOST_CHANNELS:
        return None
    return values if min(values.shape[2:]) >= _SHORTEST_SIDE else None


def describe(images: NDArray[Any]) -> NDArray[Any]:
    """For each cell of a grid: the strength of edges in each direction, and the mean colour."""
    step = max(1, _VALUES_AT_ONCE // images[0].size)
    return np.vstack([_describe(images[at : at + step]) for at in range(0, len(images), step)])


def _describe(images: NDArray[Any]) -> NDArray[Any]:
    down, across = np.gradient(images.mean(axis=1), axis=(1, 2))
    planes = [images / _DIRECTIONS]
    strength = np.sqrt(down**2 + across**2)
    for angle in np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS:
        along = down * float(np.sin(angle)) + across * float(np.cos(angle))
        # An edge counts for the directions within 45° of its own.
        planes.append(np.maximum(along - 0.7 * strength, 0)[:, None] / 0.3)
    pooled = _pooling(images.shape[2]) @ np.hstack(planes) @ _pooling(images.shape[3]).T
    flat: NDArray[Any] = (np.sign(pooled) * np.sqrt(np.abs(pooled))).reshape(len(images), -1)
    return flat


def _pooling(side: int) -> NDArray[np.float32]:
    """The weight of each pixel in each cell. Neighbouring cells overlap."""
    apart = (np.arange(side) + 0.5) * _CELLS / side - (np.arange(_CELLS)[:, None] + 0.5)
    weights: NDArray[np.float32] = np.exp(-2 * apart**2).astype(np.float32)
    return weights
