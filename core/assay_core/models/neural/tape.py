"""Each row's gradient from torch, in the factored form that the privacy filter clips.

The weights take no part in autograd. The tape notes what each layer took and gave, and one backward
pass finds the loss's gradient at those results. A row's gradient for a layer's weights is then the
sum of errors ⊗ inputs over the places where the layer was applied (Goodfellow 2015; Li et al.
2022). All uses of one tensor make one block, so shared weights are clipped as what they are.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from assay_core.features.arrays import Float32Array, Shapes, Tensors
from assay_core.models.neural.arithmetic import Pair
from assay_core.models.neural.operators import (
    Convolution,
    Product,
    applied,
    float_for,
    from_array,
    patches,
    product,
    to_array,
)
from assay_core.privacy.steps import Outer


@dataclass(frozen=True)
class _Use:
    """One use of a tensor, whose gradient follows from the errors at `result`."""

    result: Tensor
    """(rows, places…, outputs)"""
    inputs: Tensor | None = None
    """(rows, places, inputs). Without them, the errors are the gradient."""
    ids: Tensor | None = None
    """(rows, places): the entries of an embedding, or -1 for one that is not trained."""


class Tape:
    """One forward pass over `rows` rows. Its methods are the layers that have weights."""

    def __init__(self, tensors: Tensors, trained: Shapes, rows: int) -> None:
        """`trained` names the tensors that are not frozen, in the order of the blocks."""
        self._tensors = {name: from_array(tensor) for name, tensor in tensors.items()}
        self._trained, self.rows = trained, rows
        self._uses: dict[str, list[_Use]] = defaultdict(list)

    def weights(self, name: str) -> Tensor:
        """The tensor once for each row, for any use that does not mix rows."""
        tensor = self._tensors[name]
        self._note(name, _Use(copies := tensor.reshape(-1).expand(self.rows, -1)))
        return copies.view(self.rows, *tensor.shape)

    def linear(self, values: Tensor, weight: str, bias: str | None = None) -> Tensor:
        result = applied(Product, values, self._tensors[weight].T)
        return self._with_bias(result, values.detach(), weight, bias)

    def conv(
        self,
        planes: Tensor,
        weight: str,
        bias: str | None,
        kernel: Pair,
        stride: Pair,
        dilation: Pair,
    ) -> Tensor:
        """The weights are (outputs, height · width · channels)."""
        kind = float_for(planes[:, 0].numel() // math.prod(stride) * self._tensors[weight].numel())
        cut = patches(planes, kind, kernel, stride, dilation)
        result = applied(Convolution, planes, cut, self._tensors[weight], kernel, stride, dilation)
        return self._with_bias(result, cut, weight, bias).permute(0, 3, 1, 2)

    def embedding(self, ids: Tensor, weight: str, padding: int | None = None) -> Tensor:
        table = self._tensors[weight]
        ids = ids.detach().nan_to_num().clamp(0, len(table) - 1).long()
        result, ids = functional.embedding(ids, table), ids.reshape(self.rows, -1)
        trained = ids if padding is None else ids.where(ids != padding, -1)
        self._note(weight, _Use(result, ids=trained))
        return result

    def gradients(self, scores: Tensor, errors: Float32Array) -> list[Outer]:
        """A block for each trained tensor, from the loss's gradient at the scores.

        `errors` may have fewer rows than the pass. The others were padding, and are left out.
        """
        count, padded = len(errors), torch.zeros_like(scores)
        padded[:count] = from_array(errors)
        results = {id(use.result): use.result for uses in self._uses.values() for use in uses}
        found = torch.autograd.grad(
            (scores * padded).sum(), [*results.values()], materialize_grads=True
        )
        at_results = dict(zip(results, map(self._by_place, found), strict=True))
        return [
            _block(shape, self._uses[name], at_results, count)
            for name, shape in self._trained.items()
        ]

    def _with_bias(self, result: Tensor, inputs: Tensor, weight: str, bias: str | None) -> Tensor:
        self._note(weight, _Use(result, self._by_place(inputs)))
        self._note(bias, _Use(result))
        return result.float() + self._tensors[bias] if bias else result.float()

    def _note(self, name: str | None, use: _Use) -> None:
        if name in self._trained:
            use.result.requires_grad_()
            self._uses[name].append(use)

    def _by_place(self, values: Tensor) -> Tensor:
        return values.reshape(self.rows, -1, values.shape[-1])


def _block(
    shape: tuple[int, ...], uses: Sequence[_Use], at_results: Mapping[int, Tensor], count: int
) -> Outer:
    errors = [at_results[id(use.result)] for use in uses]
    if all(use.ids is not None for use in uses):
        ids = _joined([use.ids for use in uses if use.ids is not None])
        return Outer(_sparse(shape, ids[:count], _joined(errors)[:count]))
    if any(use.inputs is None for use in uses):
        parts = (_formed(shape, use, own) for use, own in zip(uses, errors, strict=True))
        return Outer(to_array(sum(parts, next(parts))[:count]))
    left, right = _joined(errors), _joined([use.inputs for use in uses if use.inputs is not None])
    if (places := left.shape[1]) == 1:
        return Outer(to_array(right)[:count, 0], to_array(left)[:count, 0])
    if math.prod(shape) <= 2 * places * sum(shape):  # Its factors would take about as much room.
        return Outer(to_array(_summed_products(left, right))[:count])
    return Outer(to_array(right)[:count], to_array(left)[:count])


def _formed(shape: tuple[int, ...], use: _Use, errors: Tensor) -> Tensor:
    """(rows, entries): each row's gradient for one use of one tensor."""
    if use.inputs is not None:
        return _summed_products(errors, use.inputs)
    if use.ids is None:
        return errors[:, 0] if errors.shape[1] == 1 else errors.sum(1)
    errors = errors.float()
    table = errors.new_zeros(len(errors), shape[0] + 1, shape[1])
    places = (use.ids + 1)[..., None].expand_as(errors)
    return table.scatter_add_(1, places, errors)[:, 1:].flatten(1)


def _summed_products(errors: Tensor, inputs: Tensor) -> Tensor:
    return product(errors.mT, inputs).flatten(1)


def _sparse(shape: tuple[int, ...], ids: Tensor, errors: Tensor) -> Any:
    """An embedding's gradient has the entries that a row holds, each once."""
    from scipy.sparse import csr_array

    (entries, width), held = shape, ids.cpu().numpy()
    rows, places = np.nonzero(held >= 0)
    keys, merged = np.unique(rows * entries + held[rows, places], return_inverse=True)
    sums = torch.zeros(len(keys), width)
    sums.index_add_(0, torch.from_numpy(merged), errors.float().cpu()[rows, places])
    columns = (keys % entries * width)[:, None] + np.arange(width)
    bounds = np.searchsorted(keys, np.arange(len(held) + 1) * entries) * width
    return csr_array((sums.numpy().ravel(), columns.ravel(), bounds), (len(held), entries * width))


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, 1)
