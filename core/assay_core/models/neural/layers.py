"""The layers of a network, each with its forward and its backward pass.

A backward pass gives each row's own gradient, in the form that the privacy filter clips. Planes are
laid out as (rows, height, width, channels), and a sensor window is a plane of height 1.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from assay_core.features.arrays import Float32Array, Shapes, Tensors, in_graph
from assay_core.privacy.steps import Outer

Pair = tuple[int, int]
Plane = tuple[int, int, int]


@dataclass(frozen=True)
class Dense:
    """A fully connected layer."""

    name: str
    inputs: int
    outputs: int

    @property
    def shapes(self) -> Shapes:
        return {
            f"{self.name}.weights": (self.outputs, self.inputs),
            f"{self.name}.bias": (self.outputs,),
        }

    def forward(self, tensors: Tensors, inputs: Float32Array) -> Float32Array:
        outputs: Float32Array = inputs @ tensors[f"{self.name}.weights"].T
        outputs += tensors[f"{self.name}.bias"]
        return outputs

    def backward(self, tensors: Tensors, errors: Float32Array) -> Float32Array:
        passed: Float32Array = errors @ tensors[f"{self.name}.weights"]
        return passed

    def gradients(self, inputs: Float32Array, errors: Float32Array) -> list[Outer]:
        """A row's gradient is errors ⊗ inputs, which is never formed (Goodfellow 2015)."""
        return [Outer(inputs, errors), Outer(errors)]


@dataclass(frozen=True)
class Convolution:
    """A dense layer on every patch. Its weights are (outputs, height · width · channels)."""

    name: str
    plane: Plane
    outputs: int
    kernel: Pair
    stride: Pair
    padding: Pair

    @classmethod
    def over(cls, name: str, plane: Plane, outputs: int, kernel: int) -> Convolution:
        """One that halves each side, and leaves a side of 1 alone."""
        down, across = ((kernel, 2, (kernel - 1) // 2) if n > 1 else (1, 1, 0) for n in plane[:2])
        return cls(name, plane, outputs, *zip(down, across, strict=True))

    @property
    def dense(self) -> Dense:
        return Dense(self.name, math.prod(self.kernel) * self.plane[2], self.outputs)

    @property
    def result(self) -> Plane:
        sides = zip(self.plane[:2], self.kernel, self.stride, self.padding, strict=True)
        height, width = ((n + 2 * pad - k) // stride + 1 for n, k, stride, pad in sides)
        return height, width, self.outputs

    def patches(self, planes: Float32Array) -> Float32Array:
        """(rows · places, values in a patch)"""
        padded, inside = self._padded(len(planes))
        inside[...] = planes
        # A patch's line is copied as one item, which is several times faster than value by value.
        line = np.dtype((np.void, padded.itemsize * self.kernel[1] * self.plane[2]))
        row, down, across, _ = padded.strides
        strides = (row, down * self.stride[0], across * self.stride[1], down)
        shape = (len(planes), *self.result[:2], self.kernel[0])
        lines = np.ndarray(shape, line, padded, strides=strides).copy()
        return lines.view(np.float32).reshape(-1, self.dense.inputs)

    def forward(self, tensors: Tensors, planes: Any) -> tuple[Any, Any]:
        """The patches, which the backward pass needs, and the resulting planes."""
        if in_graph(planes):
            weights, bias = (tensors[name] for name in self.dense.shapes)
            kernels = np.moveaxis(weights.reshape(self.outputs, *self.kernel, -1), 3, 1)
            options = {"strides": self.stride, "pads": self.padding * 2}
            return None, planes.on_planes("Conv", kernels, bias, **options)
        patches = self.patches(planes)
        return patches, self.dense.forward(tensors, patches).reshape(-1, *self.result)

    def backward(self, tensors: Tensors, errors: Float32Array) -> Float32Array:
        padded, inside = self._padded(len(errors))
        patches = self.dense.backward(tensors, errors.reshape(-1, self.outputs))
        patches = patches.reshape(*errors.shape[:3], *self.kernel, self.plane[2])
        for y, x in np.ndindex(self.kernel):
            places = padded[:, y :: self.stride[0], x :: self.stride[1]]
            places[:, : errors.shape[1], : errors.shape[2]] += patches[:, :, :, y, x]
        return inside

    def gradients(self, patches: Float32Array, errors: Float32Array) -> list[Outer]:
        """A kernel is smaller than the patches it meets, so each row's gradient is formed."""
        rows, places = len(errors), math.prod(self.result[:2])
        errors = errors.reshape(rows, places, self.outputs)
        kernels = errors.swapaxes(1, 2) @ patches.reshape(rows, places, self.dense.inputs)
        biases = np.ones(places, np.float32) @ errors
        return [Outer(kernels.reshape(rows, self.outputs * self.dense.inputs)), Outer(biases)]

    def _padded(self, rows: int) -> tuple[Float32Array, Float32Array]:
        """Planes of zeros with their margins, and a view of them without."""
        (height, width, channels), (top, left) = self.plane, self.padding
        padded = np.zeros((rows, height + 2 * top, width + 2 * left, channels), np.float32)
        return padded, padded[:, top : top + height, left : left + width]


@dataclass(frozen=True)
class Means:
    """The mean of each block of a plane. What is left over at the far edges is dropped."""

    plane: Plane
    block: Pair

    @classmethod
    def of_pairs(cls, plane: Plane) -> Means:
        return cls(plane, (min(plane[0], 2), min(plane[1], 2)))

    @classmethod
    def down_to(cls, plane: Plane, side: int) -> Means:
        """The smallest blocks that leave at most `side` cells a side."""
        return cls(plane, (plane[0] // (side + 1) + 1, plane[1] // (side + 1) + 1))

    @property
    def result(self) -> Plane:
        return self.plane[0] // self.block[0], self.plane[1] // self.block[1], self.plane[2]

    def forward(self, planes: Any) -> Any:
        if self.block == (1, 1):
            return planes
        if in_graph(planes):
            return planes.on_planes("AveragePool", kernel_shape=self.block, strides=self.block)
        means = np.zeros((len(planes), *self.result), np.float32)
        for part in self._parts(planes):
            means += part
        return means / np.float32(math.prod(self.block))

    def backward(self, errors: Float32Array) -> Float32Array:
        shares = errors.reshape(-1, *self.result) / np.float32(math.prod(self.block))
        planes = np.zeros((len(errors), *self.plane), np.float32)
        for part in self._parts(planes):
            part[...] = shares
        return planes

    def _parts(self, planes: Float32Array) -> list[Float32Array]:
        (down, across), (height, width, _) = self.block, self.result
        kept = planes[:, : height * down, : width * across]
        return [kept[:, y::down, x::across] for y, x in np.ndindex(self.block)]
