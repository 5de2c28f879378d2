"""The graph's inputs, and their scaling. It restates `learning.encoding`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from assay_core.data.manifest import Column
from assay_core.data.names import label_key
from assay_core.data.numbers import parse
from assay_core.features.arrays import channel_axis
from assay_core.features.encoding import LIMIT, Encoding
from assay_core.features.scaling import Scale
from assay_requester.export.graph import ROWS, Graph, Value, joined

_SPACE = r"[\s\p{Z}]"


class Columns:
    """An input for each feature, under the feature's name."""

    def __init__(self, graph: Graph, encoding: Encoding) -> None:
        self.encoding = encoding
        self._inputs = {column.name: _input(graph, column) for column in encoding.features}

    def zeros(self) -> Value:
        """A column of zeros, for a model whose features say nothing."""
        rows = next(iter(self._inputs.values())).places()
        return (rows * 0).cast(np.float32).flat()

    def table(self) -> Value:
        encoding = self.encoding
        parts = [
            _scaled(self._inputs[column.name], column, encoding.scales[column.name]).flat()
            for column in encoding.of("number")
        ]
        for column in encoding.of("category"):
            cells = self._inputs[column.name]
            for category in encoding.categories[column.name]:
                found = cells.op("RegexFullMatch", dtype=bool, pattern=_pattern(category))
                parts.append(found.cast(np.float32).flat())
        return joined(parts)

    def array(self, column: Column) -> Value:
        """(rows, channels, height, width) or (rows, channels, time)"""
        values, axis = self._inputs[column.name], channel_axis(column.shape)
        if axis is None:
            planes = values.op("Unsqueeze", [1])
        else:
            others = [1 + other for other in range(len(column.shape)) if other != axis]
            planes = values.op("Transpose", perm=[0, 1 + axis, *others])
        return _scaled(planes, column, self.encoding.scales[column.name])

    def texts(self) -> list[Value]:
        return [self._inputs[column.name].cast(np.int64) for column in self.encoding.of("text")]


def _input(graph: Graph, column: Column) -> Value:
    if column.type == "text":  # No standard operator can look into a string's characters.
        return graph.input(column.name, np.int32, (ROWS, f"length of {column.name}"))
    kind = object if column.type == "category" else np.float64
    return graph.input(column.name, kind, (ROWS, *column.shape))


def _scaled(values: Value, column: Column, scales: Sequence[Scale]) -> Value:
    sides = len(column.shape) - (channel_axis(column.shape) is not None)
    centres, spreads = np.reshape(
        [[scale.centre for scale in scales], [scale.spread for scale in scales]],
        (2, -1, *[1] * sides),
    )
    missing = values.op("IsNaN", dtype=bool)
    for mark in map(parse, column.missing):
        if mark is not None:
            missing = missing | values.equals(mark)
    scaled: Value = ((values - centres) / spreads).cast(np.float32)
    return scaled.op("Clip", scaled.like(-LIMIT), scaled.like(LIMIT)).unless(missing, 0)


def _pattern(category: str) -> str:
    """A category in any letter case and spacing, and `1.0` for `1`."""
    key = label_key(category)
    spellings = (
        f"{_SPACE}+".join("".join(f"\\x{{{ord(c):x}}}" for c in word) for word in text.split())
        for text in dict.fromkeys((category, key))
    )
    zeros = r"(\.0+|,00?)?" if key.lstrip("+-").isdecimal() else ""
    return f"(?i){_SPACE}*({'|'.join(spellings)}){zeros}{_SPACE}*"
