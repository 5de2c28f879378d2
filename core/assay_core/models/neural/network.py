"""A network's shape, its scores, and each row's gradient.

In a `cnn`, each array goes through a tower of two convolutions. In an `mlp` it is flattened. Dense
layers then take all parts side by side. Every layer but the last ends in a ReLU.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from assay_core.features.arrays import Float32Array, Shapes, Tensors
from assay_core.models.header import Header
from assay_core.models.neural import CNN
from assay_core.models.neural.inputs import shrinking, text_width
from assay_core.models.neural.layers import Convolution, Dense, Means, Plane
from assay_core.privacy.steps import Outer

Tower = tuple[tuple[Convolution, Means], ...]
Trace = dict[str, tuple[Float32Array, Float32Array]]
"""What each layer took and what it gave."""


@dataclass(frozen=True)
class Network:
    """The layers that a header describes. Their weights are passed in."""

    towers: tuple[Tower, ...]
    """One for each array. Those of an `mlp` are empty."""
    widths: tuple[int, ...]
    """What each part hands to the first dense layer."""
    layers: tuple[Dense, ...]

    @classmethod
    def of(cls, header: Header) -> Network:
        towers, widths = [], []
        for at, column in enumerate(header.encoding.of("array")):
            plane = shrinking(column).result
            towers.append(tower := _tower(f"tower{at}", plane) if header.head == CNN.head else ())
            widths.append(math.prod(tower[-1][1].result if tower else plane))
        widths += filter(None, (header.encoding.width, text_width(header)))
        sizes = pairwise((sum(widths), *header.layers, header.target.outputs))
        layers = tuple(Dense(f"dense{at}", *size) for at, size in enumerate(sizes))
        return cls(tuple(towers), tuple(widths), layers)

    @cached_property
    def shapes(self) -> Shapes:
        """The tensors, in the order in which they lie in one vector of weights."""
        convolutions = [layer.dense for tower in self.towers for layer, _ in tower]
        return {k: v for layer in (*convolutions, *self.layers) for k, v in layer.shapes.items()}

    @cached_property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def tensors(self, weights: Float32Array) -> dict[str, Float32Array]:
        """Views into a vector of weights."""
        tensors, start = {}, 0
        for name, shape in self.shapes.items():
            tensors[name] = weights[start : start + math.prod(shape)].reshape(shape)
            start += math.prod(shape)
        return tensors

    def scores(self, tensors: Tensors, parts: list[Float32Array], trace: Trace) -> Float32Array:
        flats = []
        for at, (values, width) in enumerate(zip(parts, self.widths, strict=True)):
            for convolution, means in self.towers[at] if at < len(self.towers) else ():
                patches, values = convolution.forward(tensors, values)
                trace[convolution.name] = patches, (values := _relu(values))
                values = means.forward(values)
            flats.append(values.reshape(-1, width))
        values = flats[0] if len(flats) == 1 else np.hstack(flats)
        for layer in self.layers:
            outputs = layer.forward(tensors, values)
            trace[layer.name] = values, outputs
            values = outputs if layer is self.layers[-1] else _relu(outputs)
        return values

    def gradients(self, tensors: Tensors, trace: Trace, errors: Float32Array) -> list[Outer]:
        """Each row's gradient, from that of its loss with respect to its scores."""
        dense: list[Outer] = []
        for layer in reversed(self.layers):
            inputs, _ = trace[layer.name]
            dense = layer.gradients(inputs, errors) + dense
            if layer is not self.layers[0]:
                errors = layer.backward(tensors, errors)
                errors *= (inputs > 0).astype(np.float32)
        if not any(self.towers):
            return dense
        parts = np.hsplit(self.layers[0].backward(tensors, errors), np.cumsum(self.widths))
        towers = (_back(*both, tensors, trace) for both in zip(self.towers, parts, strict=False))
        return [block for blocks in towers for block in blocks] + dense


def _tower(name: str, plane: Plane) -> Tower:
    first = Convolution.over(f"{name}.0", plane, outputs=16, kernel=8)
    halved = Means.of_pairs(first.result)
    second = Convolution.over(f"{name}.1", halved.result, outputs=32, kernel=3)
    return (first, halved), (second, Means.down_to(second.result, 4))


def _back(tower: Tower, errors: Float32Array, tensors: Tensors, trace: Trace) -> list[Outer]:
    blocks: list[Outer] = []
    for convolution, means in reversed(tower):
        patches, outputs = trace[convolution.name]
        errors = means.backward(errors)
        errors *= outputs > 0
        blocks = convolution.gradients(patches, errors) + blocks
        if convolution is not tower[0][0]:
            errors = convolution.backward(tensors, errors)
    return blocks


def _relu(values: Float32Array) -> Float32Array:
    return np.maximum(values, 0, out=values)
