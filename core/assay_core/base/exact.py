"""Arithmetic that gives the same bytes on every machine.

Matrix products, `solve`, `exp` and NumPy's own sums of floats differ between BLAS kernels and SIMD
levels. Integers, sorting, √ and elementwise + − × ÷ in a fixed order do not, and whatever is hashed
or decides uses only those.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def total(values: NDArray[Any]) -> Any:
    """The sum along the first axis, by halves in a fixed order."""
    values = np.asarray(values, dtype=np.float64)
    if len(values) == 0:
        return np.zeros(values.shape[1:])
    while len(values) > 1:
        half = len(values) // 2
        folded = values[:half] + values[half : 2 * half]
        if len(values) % 2:
            folded[0] += values[-1]
        values = folded
    return values[0]


def middle(values: NDArray[Any]) -> Any:
    """The median along the first axis."""
    ranked = np.sort(values, axis=0)
    return (ranked[len(ranked) // 2] + ranked[(len(ranked) - 1) // 2]) / 2


def length(vector: NDArray[Any]) -> float:
    """The Euclidean norm."""
    flat = np.asarray(vector, dtype=np.float64).ravel()
    return math.sqrt(total(flat * flat))


def logarithm(values: Sequence[float]) -> Floats:
    """Close to the natural logarithms, by square roots, which are exact."""
    roots = np.array(values, dtype=np.float64)
    for _ in range(20):
        roots = np.sqrt(roots)
    return np.asarray((roots - 1) * 2**20)


def product(left: Floats, right: Floats) -> Floats:
    """`left @ right`, after rounding both to whole multiples of a power of two.

    Every partial sum stays below 2^53, so it is exact in whatever order a BLAS takes them. About
    20 bits of each factor's largest entry are kept.
    """
    bits = (53 - left.shape[-1].bit_length()) // 2

    def whole(matrix: Floats) -> tuple[Floats, int]:
        shift = bits - math.frexp(float(np.abs(matrix).max(initial=0.0)))[1]
        return np.rint(np.ldexp(matrix, shift)), shift

    (a, a_shift), (b, b_shift) = whole(left), whole(right)
    # Adding zero turns −0 into 0, whose sign would depend on the order.
    result: Floats = np.ldexp(a @ b, -a_shift - b_shift) + 0.0
    return result


def solve(matrix: Floats, right: Floats) -> Floats | None:
    """x with `matrix` · x = `right`, by Gauss-Jordan. None unless `matrix` is positive definite."""
    size, rows = len(matrix), np.hstack([matrix, right])
    for at in range(size):
        if not rows[at, at] > 0:
            return None
        pivot = rows[at] / rows[at, at]
        rows -= rows[:, at, None] * pivot
        rows[at] = pivot
    return rows[:, size:]
