"""Binary decision trees as plain arrays. One definition serves NumPy and the ONNX graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from assay_core.features.arrays import Float32Array, Shapes, Tensors, in_graph, in_parts

MAX_DEPTH = 64


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trees whose leaves are summed. The nodes of all trees are numbered in one sequence.

    A leaf holds a value for each output, or else a single value. With single values, tree `t`
    adds to output `t % outputs`, as in boosting.
    """

    roots: NDArray[np.int32]
    """(trees,)"""
    columns: NDArray[np.int32]
    """(nodes,): the input that a node tests. Any input will do for a leaf."""
    thresholds: Float32Array
    """(nodes,): a row goes to the first child if its input is at most this."""
    children: NDArray[np.int32]
    """(nodes, 2). A leaf is its own two children."""
    values: Float32Array
    """(nodes, outputs) or (nodes, 1). Only those of leaves are read."""

    @classmethod
    def of(cls, tensors: Tensors, prefix: str = "trees.") -> Self:
        return cls(*(tensors[prefix + part.name] for part in fields(cls)))

    @classmethod
    def joined(cls, parts: Sequence[Ensemble]) -> Self:
        """The ensemble whose scores are the sum of the parts' scores."""
        starts = np.cumsum([0, *(len(part.columns) for part in parts[:-1])]).tolist()
        moved = [
            replace(part, roots=part.roots + start, children=part.children + start)
            for part, start in zip(parts, starts, strict=True)
        ]
        return cls(*(np.concatenate([vars(p)[part.name] for p in moved]) for part in fields(cls)))

    def tensors(self, prefix: str = "trees.") -> Tensors:
        return {prefix + name: tensor for name, tensor in vars(self).items()}

    def scaled(self, factor: float) -> Self:
        return replace(self, values=self.values * np.float32(factor))

    def scores(self, inputs: Any, outputs: int) -> Any:
        """(rows, outputs), for float32 `inputs` that hold no NaN."""
        depth, width = self.depth(), len(self.roots) * self.values.shape[1]
        tables = self.columns.astype(np.int64), self.children.ravel().astype(np.int64)
        columns, children, thresholds, values = (
            inputs.graph.constant(table, table.dtype) if in_graph(inputs) else table
            for table in (*tables, self.thresholds, self.values)
        )

        def summed(rows: Any) -> Any:
            nodes = (rows[:, :1] * 0).astype(np.int64) + self.roots
            for _ in range(depth):
                tested = np.take_along_axis(rows, columns[nodes], axis=1)
                second = ~(tested <= thresholds[nodes])
                nodes = children[nodes * 2 + second.astype(np.int64)]
            return np.sum(values[nodes].reshape(-1, width // outputs, outputs), axis=1)

        return in_parts(summed, inputs, width // 8)

    def depth(self) -> int:
        """The most tests on any way from a root to a leaf."""
        nodes = self.roots
        for depth in range(MAX_DEPTH + 1):
            below = self.children[nodes]
            nodes = np.unique(below[below != nodes[:, None]])
            if not len(nodes):
                return depth
        raise ValueError(f"a tree is deeper than {MAX_DEPTH}")


def shapes(tensors: Tensors, inputs: int, outputs: int, prefix: str = "trees.") -> Shapes:
    """The shapes that a file's trees must have. A ValueError refuses trees that cannot be run."""
    trees, nodes = (np.size(tensors.get(prefix + name, ())) for name in ("roots", "columns"))
    width = 1 if np.shape(tensors.get(f"{prefix}values", ()))[1:] == (1,) else outputs
    sizes = (trees,), (nodes,), (nodes,), (nodes, 2), (nodes, width)
    wanted = {prefix + part.name: size for part, size in zip(fields(Ensemble), sizes, strict=True)}
    if all(np.shape(tensors.get(name, ())) == size for name, size in wanted.items()):
        for name, bound in (("roots", nodes), ("children", nodes), ("columns", inputs)):
            found = tensors[prefix + name]
            if found.dtype != np.int32 or not np.all((found >= 0) & (found < bound)):
                raise ValueError(f"tensor {prefix + name!r} holds impossible values")
        if not trees or trees * width % outputs:
            raise ValueError("its trees do not match its outputs")
        Ensemble.of(tensors, prefix).depth()
    return wanted


def indices(prefix: str = "trees.") -> dict[str, int]:
    """The int32 tensors. `shapes` checks their exact bounds."""
    return dict.fromkeys((prefix + name for name in ("roots", "columns", "children")), 2**31 - 1)
