"""Write an ONNX graph as one writes NumPy."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

ROWS = "rows"
_OPSETS = {"": 20, "ai.onnx.ml": 4}
_IR_VERSION = 9

Shape = Sequence[int | str]


@dataclass
class Graph:
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)
    inputs: list[onnx.ValueInfoProto] = field(default_factory=list)
    outputs: list[onnx.ValueInfoProto] = field(default_factory=list)

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Value:
        value = Value(self, name, np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, _code(dtype), shape))
        return value

    def output(self, name: str, value: Value, shape: Shape) -> None:
        while any(name == taken.name for taken in self.inputs):
            name += "_"
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, _code(value.dtype), shape))

    def constant(self, values: Any, dtype: DTypeLike = np.int64) -> Value:
        if isinstance(values, Value):
            return values
        array = np.asarray(values, dtype)
        # A name with a line break cannot clash with one from a file's header.
        self.constants.append(numpy_helper.from_array(array, f"constant\n{len(self.constants)}"))
        return Value(self, self.constants[-1].name, array.dtype)

    def model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, "assay", self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="assay"
        )
        helper.set_model_props(model, metadata)
        return model


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the graph. In arithmetic, a constant takes the type of the tensor beside it."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]

    def op(self, kind: str, *others: Any, dtype: DTypeLike | None = None, **options: Any) -> Value:
        """Apply an operator. Plain further inputs, such as axes, become int64."""
        names = [self.name, *(self.graph.constant(other).name for other in others)]
        name = f"{kind}\n{len(self.graph.nodes)}"
        self.graph.nodes.append(helper.make_node(kind, names, [name], **options))
        return Value(self.graph, name, self.dtype if dtype is None else np.dtype(dtype))

    def like(self, values: Any) -> Value:
        return self.graph.constant(values, self.dtype)

    def __add__(self, other: Any) -> Value:
        return self.op("Add", self.like(other))

    def __sub__(self, other: Any) -> Value:
        return self.op("Sub", self.like(other))

    def __mul__(self, other: Any) -> Value:
        return self.op("Mul", self.like(other))

    def __truediv__(self, other: Any) -> Value:
        return self.op("Div", self.like(other))

    def __matmul__(self, other: Any) -> Value:
        return self.op("MatMul", self.like(other))

    def __and__(self, other: Value) -> Value:
        return self.op("And", other)

    def __or__(self, other: Value) -> Value:
        return self.op("Or", other)

    def __invert__(self) -> Value:
        return self.op("Not")

    def __le__(self, other: Any) -> Value:
        return self.op("LessOrEqual", self.like(other), dtype=bool)

    def __ge__(self, other: Any) -> Value:
        return self.op("GreaterOrEqual", self.like(other), dtype=bool)

    def __getitem__(self, index: Value) -> Value:
        """The entries at some places of a vector, or those that a mask keeps."""
        return self.op("Compress" if index.dtype == bool else "Gather", index, axis=0)

    def equals(self, other: Any) -> Value:
        return self.op("Equal", self.like(other), dtype=bool)

    def unless(self, condition: Value, other: Any) -> Value:
        return condition.op("Where", self.like(other), self, dtype=self.dtype)

    def cast(self, dtype: DTypeLike) -> Value:
        return self.op("Cast", dtype=dtype, to=_code(dtype))

    def sqrt(self) -> Value:
        return self.op("Sqrt")

    def squares(self) -> Value:
        """Each row's squared length, as a column."""
        return self.op("ReduceSumSquare", [1])

    def flat(self) -> Value:
        return self.op("Flatten", axis=1)

    def cut(self, axis: int, start: int, end: int = 2**62) -> Value:
        return self.op("Slice", [start], [end], [axis])

    def shifted(self, by: int) -> Value:
        """Entry i is entry i + `by` along the last axis, and zero beyond the ends."""
        padded = self.op("Pad", [max(-by, 0), max(by, 0)], self.like(0), [-1])
        return padded.cut(-1, by) if by >= 0 else padded.cut(-1, 0, by)

    def size(self) -> Value:
        """The length of the first axis, as a vector of one entry."""
        return self.op("Shape", dtype=np.int64, end=1)

    def places(self) -> Value:
        """0, 1, 2 and so on along the first axis."""
        return self.graph.constant(0).op("Range", self.size().op("Squeeze"), 1)

    def looked_up(self, table: Mapping[int, int]) -> Value:
        """Each whole number's entry in `table`, or -1."""
        keys, values = zip(*(table or {0: -1}).items(), strict=True)
        entries = {"keys_int64s": keys, "values_int64s": values, "default_int64": -1}
        return self.op("LabelEncoder", domain="ai.onnx.ml", **entries)  # type: ignore[arg-type]

    def summed_at(self, places: Value, size: Value) -> Value:
        """A vector of `size` zeros, with each of these entries added at its place."""
        zeros = self.like(0).op("Expand", size)
        return zeros.op("ScatterElements", places, self, reduction="add")


def joined(parts: Sequence[Value], axis: int = 1) -> Value:
    return parts[0].op("Concat", *parts[1:], axis=axis)


def signature(values: Iterable[onnx.ValueInfoProto]) -> list[dict[str, Any]]:
    """The name, type and shape of a graph's inputs or outputs."""
    return [
        {
            "name": value.name,
            "type": onnx.TensorProto.DataType.Name(value.type.tensor_type.elem_type).lower(),
            "shape": [
                axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim
            ],
        }
        for value in values
    ]


def _code(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
