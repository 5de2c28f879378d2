"""Each row's loss gradient with respect to its scores. Every family uses these."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.features.arrays import Float32Array


def softmax(scores: NDArray[Any]) -> NDArray[Any]:
    odds = np.array(scores, order="F")  # NumPy reduces short rows slowly, and long columns fast.
    odds -= odds.max(axis=1, keepdims=True)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def of_cross_entropy(scores: Float32Array, labels: NDArray[Any]) -> Float32Array:
    """Probabilities minus the indicator of the label. Zero for a row with a negative label."""
    gradients: Float32Array = softmax(scores)
    gradients[np.arange(len(labels)), np.maximum(labels, 0)] -= 1
    gradients[labels < 0] = 0
    return gradients


def of_huber(scores: Float32Array, values: NDArray[Any], delta: float) -> Float32Array:
    """The residual in units of Huber's delta, held within ±1. Zero for a row without a value."""
    residuals = np.clip((scores - values[:, None]) / delta, -1, 1)
    return np.asarray(np.nan_to_num(residuals), np.float32)
