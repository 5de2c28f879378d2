"""A linear head's scores. `export` defines them for NumPy and for the ONNX graph."""

from __future__ import annotations

from functools import reduce
from itertools import accumulate, pairwise
from operator import add
from typing import Any

from assay_core.features.arrays import Shapes, Tensors
from assay_core.features.feature_map import Features
from assay_core.features.folding import can_fold, folded_scores
from assay_core.models import shrinkage
from assay_core.models.header import Header
from assay_core.privacy.steps import Examples


def shapes(header: Header, tensors: Tensors) -> Shapes:
    features, outputs = Features(header.encoding, header.recipe, tensors), header.target.outputs
    return features.shapes() | {"weights": (outputs, features.size), "bias": (outputs,)}


def indices(header: Header) -> dict[str, int]:
    return {"terms": header.recipe.buckets, "stumps.inputs": header.encoding.width}


def scores(header: Header, tensors: Tensors, examples: Examples) -> Any:
    features = header.features_with(tensors)
    if can_fold(features) and not features.are_kept_by(examples):
        return folded_scores(features, tensors["weights"], examples.rows) + tensors["bias"]
    return export(header, tensors, examples)


def export(header: Header, tensors: Tensors, examples: Examples) -> Any:
    return weighed(header.features_with(tensors)(examples), tensors["weights"]) + tensors["bias"]


shrunk = shrinkage.of_last_layer


def weighed(blocks: list[Any], weights: Any) -> Any:
    """The blocks of features, side by side, times the (outputs, features) `weights`."""
    ends = [0, *accumulate(block.shape[1] for block in blocks)]
    parts = zip(blocks, pairwise(ends), strict=True)
    return reduce(add, (block @ weights[:, start:end].T for block, (start, end) in parts))
