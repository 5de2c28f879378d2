"""The architectures of `mlp` and `cnn`.

In a `cnn`, each array goes through a tower of two convolutions. In an `mlp` it is flattened. Dense
layers then take all parts side by side. Every layer but the last ends in a ReLU.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from assay_core.models.network import Layer, Network
from assay_core.models.neural.computation import Shape

_TOWER_GAIN, _HIDDEN_GAIN, _LAST_GAIN, _LAST_GAIN_ON_PIXELS = 2.0, 0.5, 2.0, 4.0
"""The starting weights' deviation, times √inputs."""


def network(shapes: Sequence[Shape], towers: bool, widths: Sequence[int]) -> tuple[Network, int]:
    """For arrays as (channels, height, width) and flat parts. Also the dense layers' inputs."""
    stack, flats, inputs = _Stack(), [], 0
    names = [f"part{at}" for at in range(len(shapes))]
    for at, (values, shape) in enumerate(zip(names, shapes, strict=True)):
        if len(shape) == 3:
            if towers:
                values, shape = _tower(stack, f"tower{at}", values, shape)
            values = stack.add("flatten", stack.add("permute", values, order=(0, 2, 3, 1)))
        flats.append(values)
        inputs += math.prod(shape)
    values = stack.add("concat", *flats, axis=1)
    last_gain = _LAST_GAIN_ON_PIXELS if has_images(shapes) and not towers else _LAST_GAIN
    for at, width in enumerate(widths, 1):
        gain = last_gain if at == len(widths) else _HIDDEN_GAIN
        values = stack.add("linear", values, outputs=width, gain=gain, **_named(f"dense{at - 1}"))
        values = values if at == len(widths) else stack.add("relu", values)
    return Network.model_construct(inputs=tuple(names), layers=tuple(stack.layers)), inputs


def has_images(shapes: Sequence[Shape]) -> bool:
    """A window has a height of 1."""
    return any(len(shape) == 3 and shape[1] > 1 for shape in shapes)


def block_for(sides: Sequence[int], most: int) -> tuple[int, ...]:
    """The smallest blocks whose means leave at most `most` cells a side."""
    return tuple(side // (most + 1) + 1 for side in sides)


@dataclass
class _Stack:
    """The layers so far."""

    layers: list[Layer] = field(default_factory=list)

    def add(self, op: str, *inputs: str, **options: Any) -> str:
        name = f"{op}{len(self.layers)}"
        self.layers.append(Layer.model_construct(name=name, op=op, inputs=inputs, options=options))
        return name


def _tower(stack: _Stack, name: str, values: str, shape: Shape) -> tuple[str, Shape]:
    """Each convolution halves each side, and leaves a side of 1 alone."""
    sides = shape[1:]
    for at, (outputs, size) in enumerate(((16, 8), (32, 3))):
        kernel = tuple(size if side > 1 else 1 for side in sides)
        padding = tuple((length - 1) // 2 for length in kernel)
        options = {"kernel": kernel, "stride": (2, 2), "padding": padding, **_named(f"{name}.{at}")}
        values = stack.add("conv", values, outputs=outputs, gain=_TOWER_GAIN, **options)
        sides = tuple(
            (n + 2 * p - k) // 2 + 1 for n, p, k in zip(sides, padding, kernel, strict=True)
        )
        block = block_for(sides, 4) if at else tuple(min(side, 2) for side in sides)
        values = stack.add("pool", stack.add("relu", values), by="mean", kernel=block)
        sides = tuple(side // length for side, length in zip(sides, block, strict=True))
    return values, (outputs, *sides)


def _named(layer: str) -> dict[str, Any]:
    return {"weight": f"{layer}.weights", "bias": f"{layer}.bias"}
