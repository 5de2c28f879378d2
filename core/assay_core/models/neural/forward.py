"""A network's scores for many rows."""

from __future__ import annotations

import numpy as np

from assay_core.features.arrays import Float32Array
from assay_core.models.header import Header
from assay_core.models.neural import inputs
from assay_core.models.neural.layers import Tensors
from assay_core.models.neural.network import Network
from assay_core.privacy.steps import Examples

_ROWS_AT_ONCE = 512


def scores(header: Header, tensors: Tensors, examples: Examples) -> Float32Array:
    """(rows, outputs)"""
    network, parts = Network.of(header), inputs.read(header, examples)
    found = np.zeros((len(examples), header.target.outputs), np.float32)
    for start in range(0, len(found) if parts else 0, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        found[rows] = network.scores(tensors, inputs.take(parts, rows), {})
    return found
