"""A linear head's scores. One definition serves NumPy and the ONNX graph."""

from __future__ import annotations

from typing import Any

import numpy as np

from assay_core.features.arrays import Shapes, Tensors
from assay_core.features.feature_map import Features
from assay_core.models import shrinkage
from assay_core.models.header import Header
from assay_core.privacy.steps import Examples


def shapes(header: Header, tensors: Tensors) -> Shapes:
    features, outputs = Features(header.encoding, header.recipe, tensors), header.target.outputs
    return features.shapes() | {"weights": (outputs, features.size), "bias": (outputs,)}


def indices(header: Header) -> dict[str, int]:
    return {"terms": header.recipe.buckets, "stumps.inputs": header.encoding.width}


def scores(header: Header, tensors: Tensors, examples: Examples) -> Any:
    constants = {k: v for k, v in tensors.items() if k not in ("weights", "bias")}
    blocks = Features(header.encoding, header.recipe, constants)(examples)
    return weighed(blocks, tensors["weights"]) + tensors["bias"]


export = scores
shrunk = shrinkage.of_last_layer


def weighed(blocks: list[Any], weights: Any) -> Any:
    """The blocks of features, side by side, times the (outputs, features) `weights`."""
    ends = np.cumsum([block.shape[1] for block in blocks])[:-1]
    parts = zip(blocks, np.split(weights, ends, axis=1), strict=True)
    return sum(block @ part.T for block, part in parts)
