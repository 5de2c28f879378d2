"""A member is one of the models that an adapted model mixes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from assay_core.base.exact import Floats
from assay_core.features.arrays import Tensors
from assay_core.models.trees.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class Member:
    """A model's cross-validated scores, and its parameters once it is fitted to all rows."""

    uses_shared: bool
    scores: Floats
    """(rows, outputs). Each row's come from a fit that did not see it. Zero outside the folds."""
    tensors: Tensors = field(default_factory=dict)
    """The weights of the blocks that it reads, and its bias, as the model file names them."""
    trees: Ensemble | None = None
    trust: float = 0.0
    """For labels: the weight that it has unless the rows show otherwise."""


def mixed(members: Sequence[Member], weights: Floats, zeros: Tensors) -> Tensors:
    """The tensors of the members' weighted sum, added to `zeros`."""
    tensors, trees = dict(zeros), []
    for member, weight in zip(members, weights.tolist(), strict=True):
        if weight > 0:
            tensors |= {name: tensors[name] + weight * t for name, t in member.tensors.items()}
            trees += [member.trees.scaled(weight)] if member.trees else []
    rounded = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    return rounded | dict(Ensemble.joined(trees).tensors() if trees else {})
