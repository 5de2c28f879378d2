"""The peer's training: one epoch of Opacus's DP-SGD a round, and FedAvg's weighted mean.

It is written to be fast. Rows lie in memory as one scaled tensor, and a Poisson batch is one
indexing of it, with no data loader. The noise is Opacus's default, which is not cryptographic.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.accountants.utils import get_noise_multiplier
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from opacus.optimizers import DPOptimizer, DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping
from torch import nn

BATCH = 256
CLIP = 1.0
DELTA = 1e-5

Weights = list[np.ndarray]

torch.set_num_threads(1)
warnings.filterwarnings("ignore", "Full backward hook is firing|Optimal order is the")


def network(kind: str) -> nn.Module:
    """The `cnn` is that of Opacus's MNIST example, with tanh (Papernot et al. 2021)."""
    if kind == "mlp":
        return nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 8, 2, padding=3), nn.Tanh(), nn.MaxPool2d(2, 1)),
        *(nn.Conv2d(16, 32, 4, 2), nn.Tanh(), nn.MaxPool2d(2, 1)),
        *(nn.Flatten(), nn.Linear(512, 32), nn.Tanh(), nn.Linear(32, 10)),
    )


def digits(path: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Scaled by MNIST's known mean and deviation, which cost the peer no privacy."""
    with np.load(path) as file:
        images = torch.from_numpy(file["image"]).float().div_(255).sub_(0.1307).div_(0.3081)
        return images[:, None], torch.from_numpy(file["label"]).long()


def steps_of(rows: int) -> int:
    return max(round(rows / BATCH), 1)


@cache
def noise_multiplier(epsilon: float, rounds: int, steps: int) -> float:
    """By Opacus's tightest accountant. The peer spends all of ε on training."""
    return get_noise_multiplier(
        target_epsilon=epsilon,
        target_delta=DELTA,
        sample_rate=1 / steps,
        steps=rounds * steps,
        accountant="prv",
    )


class Trainer:
    """One provider. Ghost clipping is faster for dense layers, and plain hooks for convolutions."""

    def __init__(
        self,
        model: nn.Module,
        rows: tuple[torch.Tensor, torch.Tensor],
        rate: float,
        noise: float,
        loss: nn.Module | None = None,
    ) -> None:
        self.model, (self.inputs, self.targets) = model, rows
        self.steps, self.loss = steps_of(len(self.inputs)), loss or nn.CrossEntropyLoss()
        plain = torch.optim.SGD(model.parameters(), lr=rate)
        privacy = {
            "noise_multiplier": noise,
            "max_grad_norm": CLIP,
            "expected_batch_size": len(self.inputs) / self.steps,
        }
        if any(isinstance(layer, nn.Conv2d) for layer in model.modules()):
            self.private, self.optimizer = GradSampleModule(model), DPOptimizer(plain, **privacy)
        else:
            self.private = GradSampleModuleFastGradientClipping(model, max_grad_norm=CLIP)
            self.optimizer = DPOptimizerFastGradientClipping(plain, **privacy)
            self.loss = DPLossFastGradientClipping(self.private, self.optimizer, self.loss)

    def epoch(self, weights: Weights) -> Weights:
        load(self.model, weights)
        for _ in range(self.steps):
            batch = (torch.rand(len(self.inputs)) < 1 / self.steps).nonzero()[:, 0]
            self.optimizer.zero_grad(set_to_none=True)
            scores = self.private(self.inputs.index_select(0, batch))
            self.loss(scores, self.targets[batch]).backward()
            self.optimizer.step()
        return weights_of(self.model)


def weights_of(model: nn.Module) -> Weights:
    return [tensor.detach().numpy().copy() for tensor in model.parameters()]


def load(model: nn.Module, weights: Weights) -> None:
    with torch.no_grad():
        for tensor, values in zip(model.parameters(), weights, strict=True):
            tensor.copy_(torch.from_numpy(values))


def scores(model: nn.Module, weights: Weights, inputs: torch.Tensor) -> torch.Tensor:
    load(model, weights)
    with torch.no_grad():
        return torch.cat([model(part) for part in inputs.split(1024)])


def averaged(trainers: Sequence[Trainer], weights: Weights) -> Weights:
    """One round of FedAvg, in this process."""
    rows = [len(trainer.inputs) for trainer in trainers]
    results = zip(*(trainer.epoch(weights) for trainer in trainers), strict=True)
    return [np.average(layer, axis=0, weights=rows).astype(np.float32) for layer in results]
