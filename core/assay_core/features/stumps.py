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

from assay_core.features.arrays import Float32Array, Shapes, Tensors, in_graph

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
        if not in_graph(table):
            return self._by_tree(np.ascontiguousarray(table.T)).T
        trees = self.heights
        for level, selection in enumerate(self._selections):
            values = (table @ selection <= self.thresholds[level]).astype(np.float32)
            values *= self.below[level] - self.above[level]
            values += self.above[level]
            trees = values * trees
        return trees

    def _by_tree(self, columns: Float32Array) -> Float32Array:
        """(trees, rows). Whole columns are picked at once, and unused tests cost nothing."""
        levels, order = self._levels
        trees = None
        for inputs, thresholds, steps, above in levels:
            values = columns.take(inputs, axis=0)
            values[:] = (values <= thresholds).view(np.uint8)  # Bytes convert faster than truths.
            values *= steps
            values += above
            if trees is None:
                trees = values
            else:
                trees[: len(values)] *= values
        assert trees is not None
        return np.asarray(trees.take(order, axis=0))

    @cached_property
    def _levels(self) -> tuple[list[tuple[NDArray[Any], ...]], NDArray[np.intp]]:
        """Each level's tests in use, the deepest trees first, and where each tree then lies."""
        used = (self.below != 1) | (self.above != 1)
        depths = (used * np.arange(1, DEPTH + 1)[:, None]).max(axis=0, initial=1)
        order, levels = np.argsort(-depths, kind="stable"), []
        for level in range(DEPTH):
            own = order[: np.count_nonzero(depths > level)]
            height = np.float32(1) if level else self.heights
            below, above = self.below[level] * height, self.above[level] * height
            values = (each[own, None] for each in (self.thresholds[level], below - above, above))
            levels.append((self.inputs[level, own], *values))
        return levels, np.argsort(order)

    @cached_property
    def _selections(self) -> Float32Array:
        """(DEPTH, width, trees). In a graph, a product with these picks the inputs."""
        return np.asarray(np.arange(self.width)[:, None] == self.inputs[:, None], np.float32)


def shapes(trees: int) -> Shapes:
    found: Shapes = {f"stumps.{part.name}": (DEPTH, trees) for part in fields(Stumps)[1:]}
    return found | {"stumps.heights": (trees,)}
