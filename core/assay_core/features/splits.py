"""Choose the trees' tests: relevant inputs, at random quantiles (Geurts et al. 2006).

A search for each best split would take a release for each level of each tree. Random thresholds
cost nothing, and leave the budget to the leaves.
"""

from __future__ import annotations

import math

import numpy as np

from assay_core.base.exact import logarithm
from assay_core.features.feature_map import Features
from assay_core.features.relevance import Relevance
from assay_core.features.stumps import DEPTH
from assay_core.features.whitening import uniforms

_RAREST_ALONE, _RAREST_JOINT = 0.03, 0.15
"""The least share of the rows on either side of a test, in a tree of one test and of more."""
_GOLDEN = 0.6180339887
"""Its multiples spread evenly, so one input's thresholds leave no wide gap."""


def with_trees(
    features: Features, found: Relevance, count: int, depths: tuple[int, ...]
) -> Features:
    """Add `count` trees, whose depths repeat `depths`. Together they have a length of about 1."""
    depth = np.resize(depths, count)
    alone, used = depth == 1, np.arange(DEPTH)[:, None] < depth
    singles = int(alone.sum())
    inputs, places = found.triples(count), uniforms(DEPTH, count)
    inputs[0, alone], places[0, alone] = found.singles(singles), np.arange(singles) * _GOLDEN % 1
    rarest, is_number = (
        np.where(alone, _RAREST_ALONE, _RAREST_JOINT),
        found.layout.is_number[inputs],
    )
    # The share of the rows that is expected below each threshold.
    shares = np.where(
        is_number,
        rarest + (1 - 2 * rarest) * places,
        1 - np.clip(found.layout.shares[inputs], _RAREST_ALONE, 0.5),
    )
    quantiles = logarithm((shares / (1 - shares)).tolist()) / 1.7  # Close to a normal's.
    deviations = np.sqrt(shares * (1 - shares))
    tensors = {
        "thresholds": np.where(is_number, found.centre[inputs] + quantiles, 0.5),
        "below": np.where(used, (shares - 1) / deviations, 1),
        "above": np.where(used, shares / deviations, 1),
        "heights": np.full(count, 1 / math.sqrt(count)),
    }
    rounded = {f"stumps.{name}": tensor.astype(np.float32) for name, tensor in tensors.items()}
    return features.adding(
        {"trees": count}, **rounded, **{"stumps.inputs": inputs.astype(np.int32)}
    )
