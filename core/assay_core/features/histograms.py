"""Noisy histograms: how rows are put into bins, and which bins stand out of the noise."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats
from assay_core.privacy.steps import Mechanism, Outer

_THRESHOLDS = {"gaussian": 4.7, "laplace": 8.0}
"""In standard deviations. Noise alone passes these in fewer than 1 histogram in 1,000."""


def indicators(
    bins: Sequence[NDArray[np.intp]], widths: Sequence[int], weights: Sequence[float] | None = None
) -> Outer:
    """Each column's weight in its bin, the columns end to end. A negative bin means no value."""
    from scipy.sparse import csr_array

    stacked = np.stack(bins, axis=1)
    present, offsets = stacked >= 0, np.cumsum([0, *widths])
    entries = np.broadcast_to(np.array(weights or [1] * len(bins), np.float32), stacked.shape)
    starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))])
    layout = (entries[present], (stacked + offsets[:-1])[present], starts)
    return Outer(csr_array(layout, shape=(len(stacked), offsets[-1])))


def significant(counts: Floats, sigma: float, mechanism: Mechanism) -> Floats:
    """The counts that noise does not explain, and zero for all others.

    These are the best run of neighbouring bins, if its sum stands out, and any one bin that does.
    """
    threshold = sigma * _THRESHOLDS[mechanism] * (1.25 if len(counts) > 256 else 1)
    gains = np.concatenate([[0.0], np.cumsum(counts - sigma)])
    end = int(np.argmax(gains - np.minimum.accumulate(gains)))
    start = int(np.argmin(gains[: end + 1]))
    kept, length = counts > threshold, end - start
    if length and gains[end] - gains[start] + length * sigma > threshold * math.sqrt(length):
        # A run may bridge two peaks. Beside a tall peak, a low bin is only noise.
        kept[start:end] = counts[start:end] > min(2.5 * sigma, counts.max() / 10)
    return np.where(kept, np.maximum(counts, 0), 0.0)


def bin_at(counts: Floats, share: float) -> int:
    """The bin in which the running sum reaches this share of the whole."""
    running = np.cumsum(counts)
    return int(np.searchsorted(running, share * running[-1]))
