"""With few rows, noise can make a model worse than a constant. It is then scaled towards one."""

from __future__ import annotations

import math

import numpy as np

from assay_core.base.exact import logarithm
from assay_core.features.arrays import Tensors
from assay_core.models.header import Header
from assay_core.models.model import Model
from assay_core.privacy.accounting import FREE, Cost
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking
from assay_core.privacy.steps import Examples, Outer, Sum

_FACTORS = (1.0, 0.4)
_LEAST_FACTOR = 0.1
_NOISY = 1 / 250
"""With more noise than this in a mean that takes the whole allowance, the model is checked."""


def reserve(allocator: BudgetAllocator) -> Cost:
    return allocator.take(0.05) if allocator.noise(1, allocator.left) > _NOISY else FREE


def shrunk_if_harmful(model: Model, cost: Cost) -> Asking[Model]:
    """The model, scaled by the factor that gains most over the constant on the training rows."""
    if cost == FREE:
        return model
    constant, *candidates = (_scaled(model, factor) for factor in (0.0, *_FACTORS))

    def measure(examples: Examples) -> list[Outer]:
        gains = [_losses(constant, examples) - _losses(other, examples) for other in candidates]
        return [Outer(np.clip(np.column_stack(gains), -1, 1))]

    pooled = yield Sum("shrinkage", measure, len(_FACTORS), math.sqrt(len(_FACTORS)), cost)
    whole, part = pooled.total.tolist()
    if whole > max(part - pooled.sigma, pooled.sigma):
        return model
    return candidates[1] if part > 0 else _scaled(model, _LEAST_FACTOR)


def _losses(model: Model, examples: Examples) -> np.ndarray:
    """A miss, or the error in spreads. NaN for a row without a target."""
    outputs, target = model.outputs(examples), model.header.target
    if target.scale:
        return np.asarray(np.abs(outputs - examples.rows[model.target.name]) / target.scale.spread)
    truth = target.truth(examples)
    return np.where(truth == -1, np.nan, outputs.argmax(axis=1) != truth)


def _scaled(model: Model, factor: float) -> Model:
    return Model(model.header, model.header.predicting.shrunk(model.header, model.tensors, factor))


def of_last_layer(header: Header, tensors: Tensors, factor: float, prefix: str = "") -> Tensors:
    """`shrunk` for a model that ends in a linear layer, with the tensors `weights` and `bias`."""
    return of_weights_and_bias(header, tensors, factor, f"{prefix}weights", f"{prefix}bias")


def of_weights_and_bias(
    header: Header, tensors: Tensors, factor: float, weights: str, bias: str
) -> Tensors:
    """`shrunk` for scores that are linear in the tensor named `weights`, plus that named `bias`."""
    prior = logarithm(header.target.shares or [1.0])
    return {
        **tensors,
        weights: tensors[weights] * np.float32(factor),
        bias: (prior + (tensors[bias] - prior) * factor).astype(np.float32),
    }
