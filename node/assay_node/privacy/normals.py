"""Gaussian draws in single precision, from a stream that the privacy filter keys.

DP-SGD needs a draw for every weight at every step. Box and Muller's transform works on whole
arrays, which makes it several times faster than NumPy's ziggurat, which draws one at a time.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from assay_node.privacy.masks import key_stream

_TAIL = 1 << 16
"""32 bits would end the distribution at 6.8 σ. So a word below this starts the radius afresh."""


def normals(generator: np.random.Generator, size: int, sigma: float) -> NDArray[np.float32]:
    """Independent draws with the standard deviation `sigma`."""
    words = key_stream(generator.bytes(32), size + size % 2).reshape(2, -1)
    radii, angles = words.astype(np.float32)
    tail = np.flatnonzero(words[0] < _TAIL)
    radii[tail] = _TAIL
    radii *= np.float32(2.0**-32)
    np.log(radii, out=radii)
    # Half the squared radius is exponential, and so what lies beyond any point is exponential too.
    radii[tail] -= generator.standard_exponential(len(tail))
    radii *= np.float32(-2 * sigma * sigma)
    np.sqrt(radii, out=radii)
    angles *= np.float32(2 * math.pi * 2.0**-32)
    pairs = np.empty(words.shape, np.float32)
    np.cos(angles, out=pairs[0])
    np.sin(angles, out=pairs[1])
    pairs *= radii
    return pairs.ravel()[:size]
