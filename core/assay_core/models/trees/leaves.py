"""Fit the leaves of all trees together, and write the result as plain decision trees."""

from __future__ import annotations

import numpy as np

from assay_core.base.exact import Floats
from assay_core.features.stumps import DEPTH, Stumps
from assay_core.models.header import Header
from assay_core.models.linear.descent import Descent, State
from assay_core.models.model import Model
from assay_core.models.trees import TREES
from assay_core.models.trees.ensemble import Ensemble

_TESTS, _NODES = 2**DEPTH - 1, 2 ** (DEPTH + 1) - 1


class LeafDescent(Descent):
    """Boosting in which every round corrects every tree. Each tree is one feature of a descent."""

    def model(self, state: State) -> Model:
        features, linear = self.features, super().model(state).tensors
        stumps = Stumps.of(features.tensors, features.encoding.width)
        weights, offsets = features.whitening.folded(linear["weights"].astype(np.float64))
        header = Header(target=self.target, encoding=features.encoding, head=TREES.head)
        bias = (linear["bias"] + offsets).astype(np.float32)
        return Model(header, {**_ensemble(stumps, weights).tensors(), "bias": bias})


def _ensemble(stumps: Stumps, weights: Floats) -> Ensemble:
    """`weights` is (outputs, trees). In a full tree, node n has the children 2n + 1 and 2n + 2."""
    nodes = np.arange(_NODES)
    levels = np.repeat(np.arange(DEPTH + 1), 2 ** np.arange(DEPTH + 1))
    used = np.vstack([stumps.below != stumps.above, np.zeros(len(stumps.heights), bool)])
    tests, kept = used[levels].T, used[np.maximum(levels - 1, 0)].T
    values = np.zeros(kept.shape)
    values[:, 0] = stumps.heights
    for node in range(_TESTS):
        for child, side in ((2 * node + 1, stumps.below), (2 * node + 2, stumps.above)):
            values[:, child] = values[:, node] * side[levels[node]]
    numbers = (np.cumsum(kept) - 1).reshape(kept.shape).astype(np.int32)
    below = np.minimum(2 * nodes[:, None] + [1, 2], _NODES - 1)
    children = np.where(tests[:, :, None], numbers[:, below], numbers[:, :, None])
    tested = np.minimum(levels, DEPTH - 1)
    leaves = (values * ~tests)[kept][:, None] * weights.T[np.nonzero(kept)[0]]
    return Ensemble(
        roots=numbers[:, 0],
        columns=stumps.inputs[tested].T[kept],
        thresholds=stumps.thresholds[tested].T[kept],
        children=children[kept],
        values=leaves.astype(np.float32),
    )
