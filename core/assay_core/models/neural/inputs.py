"""What `mlp` and `cnn` see of a row: planes for its arrays, and flat vectors for the rest."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from assay_core.data.manifest import Column
from assay_core.features.arrays import Float32Array, in_parts, layout
from assay_core.features.pretrained.catalogue import WIDTH
from assay_core.models.header import Header
from assay_core.models.neural.arithmetic import pooled
from assay_core.models.neural.built_in import block_for
from assay_core.models.neural.computation import Shape
from assay_core.privacy.steps import Examples

TEXT_LENGTH = np.float32(16)
"""The length of a text's vector. A scaled number has a length of about 1."""
MLP_SETTINGS = {"side": 16}
"""A dense layer gains little from finer pixels, and each of its weights gets noise."""
_IMAGE_SIDE = 32
_WINDOW_LENGTH = 512


def text_width(header: Header) -> int:
    return WIDTH if header.recipe.encoder else header.recipe.buckets


def shapes(header: Header) -> list[Shape]:
    """Of the parts that `read` gives."""
    found: list[Shape] = []
    for column in header.encoding.of("array"):
        (channels, height, width), (down, across) = _shrinking(header, column)
        found.append((channels, height // down, width // across))
    return found + [(width,) for width in (header.encoding.width, text_width(header)) if width]


def read(header: Header, examples: Examples) -> list[Any]:
    """A part for each array, then the table and the text, if any. Hashed terms stay sparse."""
    encoding, recipe = header.encoding, header.recipe

    def compute() -> list[Any]:
        parts = [_planes(header, column, examples) for column in encoding.of("array")]
        if encoding.width:
            parts.append(encoding.table(examples.rows))
        if recipe.encoder:
            parts.append(encoding.embedded(examples.rows, recipe.encoder) * TEXT_LENGTH)
        elif recipe.buckets:
            parts.append(encoding.unit_terms(examples.rows, recipe.buckets) * TEXT_LENGTH)
        return parts

    return examples.memo(("inputs", encoding.model_dump_json(), recipe, *shapes(header)), compute)


def _shrinking(header: Header, column: Column) -> tuple[Shape, Shape]:
    """A plane, and the blocks that it is averaged over first. A window has a height of 1."""
    channels, *sides = layout(column.shape)
    plane, side = (1, *sides)[-2:], header.settings.get("side", _IMAGE_SIDE)
    if type(side) is not int or not 1 <= side <= _IMAGE_SIDE:
        raise ValueError(f"the side of its images is not from 1 to {_IMAGE_SIDE}")
    return (channels, *plane), block_for(plane, side if sides[1:] else _WINDOW_LENGTH)


def _planes(header: Header, column: Column, examples: Examples) -> Float32Array:
    plane, block = _shrinking(header, column)

    def shrunk(values: Any) -> Any:
        scaled = header.encoding.array(values, column).reshape(-1, *plane)
        return scaled if block == (1, 1) else pooled(scaled, "AveragePool", block, block)

    return in_parts(shrunk, examples.rows[column.name], math.prod(column.shape))
