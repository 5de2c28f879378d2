"""Products and patches in torch, whose rounding in a row does not depend on that row's place."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from assay_core.features.arrays import Float32Array
from assay_core.models.neural import arithmetic, products
from assay_core.models.neural.arithmetic import Pair

Layout = tuple[tuple[int, ...], tuple[int, ...]]


@cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads split a batch at places where the rounding then differs."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def from_array(values: Any) -> Tensor:
    return torch.from_numpy(values if values.flags.writeable else values.copy()).to(device())


def to_array(values: Tensor) -> Float32Array:
    return values.detach().float().cpu().numpy()


def float_for(multiplications: int) -> torch.dtype:
    """bfloat16 for a large product, where the hardware multiplies it."""
    return _short_float() if multiplications >= products.LARGE else torch.float32


def product(left: Tensor, right: Tensor) -> Tensor:
    """As `products.product`, and without a gradient. A large one may come back in bfloat16."""
    if (multiplications := left.numel() * right.shape[-1]) >= products.LARGE:
        first, second = (factor.to(float_for(multiplications)) for factor in (left, right))
        if _treats_rows_alike(first.dtype, *((f.shape, f.stride()) for f in (first, second))):
            return first @ second
    return from_array(products.product(to_array(left), to_array(right)))


class Product(torch.autograd.Function):
    """`product`, with its gradient. A `right` that all rows share has none."""

    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.factors = left.detach(), right.detach()
        return product(*context.factors).detach()

    @staticmethod
    def backward(context: Any, *errors: Tensor) -> Any:
        (left, right), wanted = context.factors, context.needs_input_grad
        return (
            product(errors[0], right.mT) if wanted[0] else None,
            product(left.mT, errors[0]) if wanted[1] else None,
        )


def patches(planes: Tensor, kind: torch.dtype, *geometry: Pair) -> Tensor:
    """`arithmetic.patches` in the given kind of float, without a gradient."""
    bits = planes.detach().to(kind).view(torch.int16 if kind.itemsize == 2 else kind)
    return from_array(arithmetic.patches(bits.cpu().numpy(), *geometry)).view(kind)


class Convolution(torch.autograd.Function):
    """The product of the planes' patches with the weights, and its gradient at the planes."""

    @staticmethod
    def forward(
        context: Any, planes: Tensor, cut: Tensor, weights: Tensor, *geometry: Pair
    ) -> Tensor:
        context.given = weights, (*planes.shape[1:],), *map(tuple, geometry)
        return product(cut, weights.T).detach()

    @staticmethod
    def backward(context: Any, *errors: Tensor) -> Any:
        (weights, *geometry), (found,) = context.given, errors
        alike = _spreads_rows_alike(found.dtype, found.shape, weights.shape, *geometry)
        parts = [
            _spread(part, weights, *geometry)
            for part in torch.split(found, len(found) if alike else 1)
        ]
        return parts[0] if alike else torch.cat(parts), None, None, None, None, None


def _spread(
    errors: Tensor, weights: Tensor, plane: Pair, kernel: Pair, stride: Pair, dilation: Pair
) -> Tensor:
    """The errors at a convolution's input. They and the weights come with their channels last."""
    kernels = weights.to(errors.dtype).reshape(len(weights), *kernel, -1)
    given, kernels = (factor.contiguous().permute(0, 3, 1, 2) for factor in (errors, kernels))
    sides = zip(plane[1:], kernel, stride, dilation, strict=True)
    unread = [(side - (size - 1) * gap - 1) % step for side, size, step, gap in sides]
    return functional.conv_transpose2d(given, kernels, None, stride, 0, unread, 1, dilation)


class Tanh(torch.autograd.Function):
    """On a CPU, NumPy's tanh can be ten times faster than torch's."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        result = from_array(np.tanh(to_array(values))) if values.is_cpu else values.tanh()
        context.save_for_backward(result)
        return result

    @staticmethod
    def backward(context: Any, *errors: Tensor) -> Any:
        return torch.ops.aten.tanh_backward(*errors, *context.saved_tensors)


def applied(function: Any, *arguments: Any) -> Tensor:
    """The result of one of the functions above."""
    result: Tensor = function.apply(*arguments)
    return result


@cache
def _short_float() -> torch.dtype:
    if device().type == "cuda":
        fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        fast = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.bfloat16 if fast else torch.float32


@lru_cache(maxsize=1_024)
def _treats_rows_alike(kind: torch.dtype, left: Layout, right: Layout) -> bool:
    def laid_out(values: Any, layout: Layout) -> Tensor:
        return torch.empty_strided(*layout, dtype=kind, device=device()).copy_(from_array(values))

    def multiply(rows: Any, weights: Any) -> Tensor:
        return laid_out(rows, left) @ laid_out(weights, right)

    repeats = 0 in (*left[1], *right[1])
    return not repeats and products.treats_rows_alike(multiply, (*left[0],), (*right[0],))


@lru_cache(maxsize=256)
def _spreads_rows_alike(
    kind: torch.dtype, errors: tuple[int, ...], weights: tuple[int, ...], *geometry: Pair
) -> bool:
    def multiply(rows: Any, kernels: Any) -> Tensor:
        return _spread(from_array(rows).to(kind), from_array(kernels), *geometry)

    return products.treats_rows_alike(multiply, (*errors,), (*weights,))
