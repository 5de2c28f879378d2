"""Choose the trees' tests from public facts and from the screening of the columns."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from assay_core.features.encoding import Encoding
from assay_core.features.feature_map import Features, Recipe
from assay_core.features.relevance import signal, survey_table
from assay_core.features.splits import with_trees
from assay_core.features.target import Target
from assay_core.features.vocabulary import Vocabulary
from assay_core.models.linear.planning import descent_on
from assay_core.models.task import Task
from assay_core.models.trees.leaves import LeafDescent
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking

_SIZES: tuple[tuple[float, int, tuple[int, ...]], ...] = (
    (1_200, 512, (1, 1, 2, 2, 3)),
    (300, 384, (1, 1, 2)),
    (0, 288, (1, 1, 1, 2)),
)
"""The least signal, and then the number of trees and the depths that they repeat."""
_UNDER_LAPLACE = 48, (1,)
"""Laplace noise grows with the size of a release."""


def array_width(task: Task) -> int:
    return 0


def prepare(
    task: Task, encoding: Encoding, target: Target, allocator: BudgetAllocator
) -> Asking[LeafDescent]:
    strength = signal(target, allocator)
    count, depths = next(size[1:] for size in _SIZES if strength >= size[0])
    if task.mechanism == "laplace":
        count, depths = _UNDER_LAPLACE
    found = yield from survey_table(encoding, target, allocator)
    found = replace(found, curves=found.weights)  # Here trees must fit the straight lines too.
    features = with_trees(Features(encoding, Recipe(), {}), found, count, depths)
    no_terms = Vocabulary(features, np.zeros((target.outputs, 0)))
    return LeafDescent(**vars((yield from descent_on(no_terms, task, target, allocator))))
