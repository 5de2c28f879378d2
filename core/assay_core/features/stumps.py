"""Small trees as features. Each is a product of up to three tests, which are called stumps.

A stump has one value at or below its threshold and another above it, and a mean of about zero. So a
tree holds only what its tests say together, and the trees are close to uncorrelated.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from assay_core.features.arrays import Float32Array, Shapes, Tensors

DEPTH = 3


@dataclass(frozen=True, eq=False)
class Stumps:
    """The tests of all trees, as (DEPTH, trees) arrays. An unused test is 1 on both sides."""

    width: int
    """Of the table."""
    inputs: NDArray[np.int32]
    thresholds: Float32Array
    below: Float32Array
    above: Float32Array
    heights: Float32Array
    """(trees,): a factor for each whole tree."""

    @classmethod
    def of(cls, tensors: Tensors, width: int) -> Self:
        return cls(width, *(tensors[name] for name in shapes(0)))

    def __call__(self, table: Any) -> Any:
        """(rows, trees), for NumPy and for an ONNX graph."""
        trees = self.heights
        for level, selection in enumerate(self._selections):
            values = (table @ selection <= self.thresholds[level]).astype(np.float32)
            values *= self.below[level] - self.above[level]
            values += self.above[level]
            trees = values * trees
        return trees

    @cached_property
    def _selections(self) -> Float32Array:
        """(DEPTH, width, trees). A product with these is the fastest way to pick the inputs."""
        return np.asarray(np.arange(self.width)[:, None] == self.inputs[:, None], np.float32)


def shapes(trees: int) -> Shapes:
    found: Shapes = {f"stumps.{part.name}": (DEPTH, trees) for part in fields(Stumps)[1:]}
    return found | {"stumps.heights": (trees,)}
