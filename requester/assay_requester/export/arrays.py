"""The fixed features of images and windows. It restates `learning.arrays`."""

from __future__ import annotations

import math

import numpy as np

from assay_core.features.arrays import (
    BANDS,
    CELLS,
    DIRECTIONS,
    PATCHES,
    SEGMENTS,
    SIDE,
    TINY,
    pooling,
)
from assay_requester.export.graph import Value, joined


def described(scaled: Value, layout: tuple[int, ...]) -> Value:
    return _image(scaled, *layout) if len(layout) == 3 else _window(scaled, *layout)


def unit(matrix: Value) -> Value:
    return matrix / (matrix.squares().sqrt() + TINY)


def _pooled(planes: Value, height: int, width: int, cells: int) -> Value:
    return planes.like(pooling(height, cells).T) @ (planes @ pooling(width, cells))


def _image(images: Value, channels: int, height: int, width: int) -> Value:
    if max(height, width) > SIDE:
        images = _pooled(images, height, width, SIDE)
        height, width = min(height, SIDE), min(width, SIDE)
    grey = images.op("ReduceMean", [1]).op("Pad", [0, 0, 1, 1] * 2, mode="edge")
    across = (grey.cut(3, 2) - grey.cut(3, 0, -2)).cut(2, 1, -1)
    down = (grey.cut(2, 2) - grey.cut(2, 0, -2)).cut(3, 1, -1)
    floor = (across * across + down * down).sqrt() * math.cos(2 * math.pi / DIRECTIONS)
    angles = (2 * math.pi * np.arange(DIRECTIONS) / DIRECTIONS)[:, None, None]
    along = (across * np.cos(angles) + down * np.sin(angles) - floor).op("Relu")
    edges = unit(_pooled(along, height, width, CELLS).flat().sqrt())
    count = channels * min(height, PATCHES) * min(width, PATCHES)
    patches = _pooled(images, height, width, PATCHES).flat()
    return joined([edges, patches * (0.3 / math.sqrt(count))])


def _window(windows: Value, channels: int, time: int) -> Value:
    mean = windows.op("ReduceMean", [2])
    deviation = ((windows - mean).op("ReduceSumSquare", [2]) / time).sqrt()
    extremes = (windows.op("ReduceMin", [2]), windows.op("ReduceMax", [2]))
    parts = [
        (windows @ pooling(time, SEGMENTS), min(time, SEGMENTS)),
        (joined([mean, deviation, *extremes], axis=2), 4),
    ]
    if time > SEGMENTS:
        spectrum = windows.cast(np.float64).op("Unsqueeze", [3]).op("DFT", onesided=1)
        power = spectrum.cast(np.float32).op("ReduceSumSquare", [3], keepdims=0).cut(2, 1) / time
        bands = (power @ pooling(time // 2, BANDS) + 0.01).op("Log") / 2
        parts.append((bands, min(time // 2, BANDS)))
    return joined([part.flat() / math.sqrt(channels * count) for part, count in parts])
