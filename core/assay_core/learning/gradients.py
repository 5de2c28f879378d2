"""Each row's loss gradient with respect to its scores. Only a provider that trains imports this."""

from __future__ import annotations

from typing import Any

import torch
from numpy.typing import NDArray

from assay_core.learning.arrays import Singles


def of_cross_entropy(scores: Singles, labels: NDArray[Any]) -> Singles:
    """Probabilities minus the indicator of the label. Zero for a row with a negative label."""
    leaf = torch.from_numpy(scores).requires_grad_()
    truth = torch.from_numpy(labels).clamp(min=-1)
    loss = torch.nn.functional.cross_entropy(leaf, truth, ignore_index=-1, reduction="sum")
    return torch.autograd.grad(loss, leaf)[0].numpy()


def of_huber(scores: Singles, values: NDArray[Any], bend: float) -> Singles:
    """The residual in units of `bend`, held within ±1. Zero for a row without a value."""
    leaf = torch.from_numpy(scores).requires_grad_()
    truth = torch.from_numpy(values).float()[:, None]
    truth = torch.where(truth.isfinite(), truth, leaf.detach())
    loss = torch.nn.functional.smooth_l1_loss(leaf, truth, beta=bend, reduction="sum")
    return torch.autograd.grad(loss, leaf)[0].numpy()
