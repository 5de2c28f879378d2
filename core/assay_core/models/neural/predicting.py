"""A network's scores, in NumPy and as an ONNX graph."""

from __future__ import annotations

from typing import Any

import numpy as np

from assay_core.features.arrays import Float32Array, Shapes, Tensors
from assay_core.models import shrinkage
from assay_core.models.header import Header
from assay_core.models.neural import inputs
from assay_core.models.neural.network import Network
from assay_core.privacy.steps import Examples

_ROWS_AT_ONCE = 512


def shapes(header: Header, tensors: Tensors) -> Shapes:
    return Network.of(header).shapes


def indices(header: Header) -> dict[str, int]:
    return {}


def scores(header: Header, tensors: Tensors, examples: Examples) -> Float32Array:
    network, parts = Network.of(header), inputs.read(header, examples)
    found = np.zeros((len(examples), header.target.outputs), np.float32)
    for start in range(0, len(found), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        found[rows] = network.scores(tensors, inputs.take(parts, rows), {})
    return found


def export(header: Header, tensors: Tensors, examples: Examples) -> Any:
    return Network.of(header).scores(tensors, inputs.read(header, examples), {})


def shrunk(header: Header, tensors: Tensors, factor: float) -> Tensors:
    last = Network.of(header).layers[-1]
    return shrinkage.of_last_layer(header, tensors, factor, f"{last.name}.")
