"""The scores of a model of trees. One definition serves NumPy and the ONNX graph."""

from __future__ import annotations

from typing import Any

from assay_core.features.arrays import Shapes, Tensors
from assay_core.features.skew import unskewed
from assay_core.models import shrinkage
from assay_core.models.header import Header
from assay_core.models.trees import ensemble
from assay_core.privacy.steps import Examples


def shapes(header: Header, tensors: Tensors) -> Shapes:
    outputs = header.target.outputs
    return ensemble.shapes(tensors, header.encoding.width, outputs) | {"bias": (outputs,)}


def indices(header: Header) -> dict[str, int]:
    return ensemble.indices()


def scores(header: Header, tensors: Tensors, examples: Examples) -> Any:
    table = unskewed(header.encoding, examples.rows)
    return ensemble.Ensemble.of(tensors).scores(table, header.target.outputs) + tensors["bias"]


export = scores


def shrunk(header: Header, tensors: Tensors, factor: float) -> Tensors:
    return shrinkage.of_weights_and_bias(header, tensors, factor, "trees.values", "bias")
