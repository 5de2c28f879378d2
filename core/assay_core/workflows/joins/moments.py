"""The means and covariances of all owners' vectors on the shared ids."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from assay_core.aggregation.calls import Calling
from assay_core.base.exact import Floats
from assay_core.privacy.accounting import Cost
from assay_core.privacy.joint import LEADER, Factor, Product, cost_of_sums
from assay_core.privacy.steps import Examples, Outer, Part, Sum
from assay_core.workflows.joins.overlap import Overlap
from assay_core.workflows.joins.sums import BOTH, encrypted, shared_sums
from assay_core.workflows.state import JobState

_CONSTANT = 0.45
"""Every vector begins with this, so that the products also hold the counts and the sums."""
_MOST_VALUES = 2_000_000
"""The ids times the columns that one owner encrypts. They make a letter of about 35 MB."""
_MOST_IDS = 90_000
"""With more, a product could pass the encryption's plain modulus."""
_PRODUCT_WEIGHT = 2.0
"""A product gets this much more of the budget than an owner's own moments."""


@dataclass(frozen=True)
class Vectors:
    """One owner's vector for each row. A row with a NaN counts for nothing."""

    measure: Callable[[Examples], Any]
    width: int
    length: float
    """No row's vector is longer."""


@dataclass(frozen=True)
class Moments:
    """Of the owners' vectors, end to end."""

    mean: Floats
    covariance: Floats
    noise: Floats
    """The standard deviation of the error in each entry of the covariance."""
    mean_noise: Floats
    spans: list[slice]
    """Each owner's entries."""
    rows: float


def moments(
    state: JobState, overlap: Overlap, vectors: Sequence[Vectors], cost: Cost, part: Part
) -> Calling[Moments]:
    factors = [_factor(owner, each) for owner, each in enumerate(vectors)]
    ranked = sorted(factors, key=lambda factor: factor.width)  # The narrower one encrypts.
    pairs = list(combinations(ranked, 2))

    def steps(unit: int) -> tuple[dict[int, Sum], list[Product]]:
        own = {factor.owner: _own(factor, Cost(mu2=unit)) for factor in factors}
        return own, [Product(*pair, Cost(mu2=int(unit * _PRODUCT_WEIGHT))) for pair in pairs]

    own, products = steps(max(cost.mu2 * 1_000 // cost_of_sums(*steps(1_000)).mu2, 1))
    assert state.held_out
    share = state.held_out if part == "held_out" else 1 - state.held_out
    shared, share = overlap.sampled(share, min(_MOST_VALUES // ranked[-2].width, _MOST_IDS))
    inbox = yield from encrypted(state, shared, [(a, b.owner) for a, b in pairs], part)
    sums = yield from shared_sums(state, "moments", shared, own, products, inbox, part)

    blocks = {}
    for factor in factors:
        square = sums.own[factor.owner].reshape(factor.width, factor.width)
        sigma = own[factor.owner].sigma("gaussian")
        blocks[factor.owner, factor.owner] = (square + square.T) / 2, sigma
    for product, matrix in zip(products, sums.products, strict=True):
        blocks[product.left.owner, product.right.owner] = matrix, product.sigma * BOTH
    return _assembled(blocks, [each.width for each in vectors], overlap, share)


def _assembled(
    blocks: dict[tuple[int, int], tuple[Floats, float]],
    widths: Sequence[int],
    overlap: Overlap,
    share: float,
) -> Moments:
    """Each block is centred on its own rows, which are fewer where an owner has empty ones."""
    ends = np.cumsum([0, *widths]).tolist()
    spans = [slice(ends[at], ends[at + 1]) for at in range(len(widths))]
    covariance, noise = np.zeros((2, ends[-1], ends[-1]))
    mean, mean_noise = np.zeros((2, ends[-1]))
    labelled, every = (max(count.rows * share, 1.0) for count in (overlap.labelled, overlap.ids))
    for (a, b), (block, sigma) in blocks.items():
        counted, doubt = (value / (_CONSTANT * _CONSTANT) for value in (block[0, 0], sigma))
        # One count for all blocks keeps them in step, unless a block clearly has fewer rows.
        usual = 4 * math.sqrt(doubt * doubt + labelled)
        rows = labelled if abs(counted - labelled) < usual else min(max(counted, doubt), every)
        left, right = block[1:, 0] / (_CONSTANT * rows), block[0, 1:] / (_CONSTANT * rows)
        centred = block[1:, 1:] / rows - left[:, None] * right
        covariance[spans[a], spans[b]], covariance[spans[b], spans[a]] = centred, centred.T
        # A block of other rows differs by chance too. An entry is about 1 / √width.
        chance = abs(1 / rows - 1 / labelled) / max(widths[a] * widths[b], 1)
        error = math.sqrt(sigma * sigma / (rows * rows) + chance)
        noise[spans[a], spans[b]] = noise[spans[b], spans[a]] = error
        if LEADER in (a, b):  # The means are those of the rows that have a target.
            other = a + b - LEADER
            mean[spans[other]] = left if a == other else right
            mean_noise[spans[other]] = sigma / (_CONSTANT * rows)
    return Moments(mean, covariance, noise, mean_noise, spans, labelled)


def _factor(owner: int, vectors: Vectors) -> Factor:
    def measure(examples: Examples) -> Any:
        return np.column_stack([np.full(len(examples), _CONSTANT), vectors.measure(examples)])

    clip = math.sqrt(_CONSTANT * _CONSTANT + vectors.length * vectors.length)
    return Factor(owner, measure, vectors.width + 1, clip)


def _own(factor: Factor, cost: Cost) -> Sum:
    def measure(examples: Examples) -> list[Outer]:
        rows = factor.measure(examples)
        return [Outer(rows, rows)]

    return Sum("moments", measure, factor.width * factor.width, factor.clip * factor.clip, cost)


def clipped(rows: Any) -> Any:
    """Each row, cut to the length 1."""
    return rows / np.maximum(np.sqrt(np.vecdot(rows, rows)), 1)[:, None]
