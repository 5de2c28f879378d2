"""Choose the terms that say something about the target.

A text's gradient is clipped as a whole, so each uninformative word takes weight from the rest. One
noisy table of terms against the target shows which to keep, and is also where training starts.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from assay_core.base.errors import InputError
from assay_core.base.exact import Floats, length, total
from assay_core.features.feature_map import Features
from assay_core.features.graphs import serialised_size
from assay_core.features.target import Target
from assay_core.features.terms import hashed, terms
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking
from assay_core.privacy.steps import Examples, Outer, Purpose

MOST_TERMS = 1_024

_TABLE_ENTRIES = 1 << 19
_COMMON = 0.05
"""A term with this mean weight counts half in the table."""
_CUT = 2.2
"""The σ that an entry must exceed to count for its term."""
_HINT = 6.0
"""The σ that a term gains for standing in a label's name."""
_MOST_VERTICES = 80
_VERTICES_A_ROW = 4


@dataclass(frozen=True)
class Vocabulary:
    """The features with their chosen terms."""

    features: Features
    first: Floats
    """(outputs, terms): the weights that training starts from."""


def informative_terms(
    features: Features, target: Target, allocator: BudgetAllocator
) -> Asking[Vocabulary]:
    outputs = target.outputs
    buckets = min(1 << 15, 1 << (_TABLE_ENTRIES // outputs).bit_length() - 1)
    features, everything = features.adding({"buckets": buckets}), np.arange(buckets)

    def frequencies(examples: Examples) -> list[Outer]:
        return [Outer(_using(features, everything, np.ones(buckets)).terms(examples))]

    pooled = yield allocator.sum("term counts", frequencies, buckets, 1.0, error=3e-4, most=0.05)
    counted, blur = pooled.total / pooled.rows, pooled.sigma / pooled.rows
    common = np.maximum(counted - 2 * blur, 0)
    rarity = _COMMON / (_COMMON + common)

    def table(examples: Examples) -> list[Outer]:
        weighted = _using(features, everything, 8 * rarity).terms(examples)
        return [Outer(weighted, _centred(target, examples))]

    size = outputs * buckets
    pooled = yield allocator.sum(
        "term table", table, size, 1.0, error=1e-4, most=0.38, purpose=Purpose.INITIAL_WEIGHTS
    )
    scores = pooled.total.reshape(outputs, buckets) / pooled.sigma
    hints = _hints(target, buckets)
    # The labels' names count only if the table agrees with them on the whole.
    if total((scores * hints).ravel()) > 3 * length(hints):
        scores = scores + _HINT * hints

    # A term's merit grows with the share of its rows that point one way.
    excess = np.maximum((np.abs(scores) if target.scale else scores) - _CUT, 0)
    peak = np.sqrt(total(excess * excess)) * pooled.sigma / pooled.rows
    idle = np.maximum(counted - blur / 2, 0) * rarity / 2 + 1.5 * blur
    merit = np.sqrt(peak / (peak + idle)) + 0.05 * np.minimum(common / blur, 2) * rarity
    kept = np.sort(np.argsort(-merit, kind="stable")[:MOST_TERMS])
    clear = scores[:, kept] - np.clip(scores[:, kept], -1.8, 1.8)
    first = np.clip(clear / 3.75, -1, 1) * (0.5 if target.scale else 4.8)
    return Vocabulary(_using(features, kept, 4 * merit[kept]), first)


def context_graph(
    vocabulary: Vocabulary, target: Target, allocator: BudgetAllocator
) -> Asking[Vocabulary]:
    """Serialised context graphs (Lu et al. 2020), over the chosen terms that many rows hold."""
    features = vocabulary.features
    buckets, kept = features.recipe.buckets, features.tensors["terms"]
    merit, first = np.zeros(buckets), np.zeros((target.outputs, buckets))
    merit[kept], first[:, kept] = features.tensors["terms.weights"], vocabulary.first

    def ranked(words: set[str]) -> dict[str, int]:
        """The words that have any merit, the best first, with their buckets."""
        listed = sorted(words)
        counts = hashed(listed, buckets)
        whole = np.flatnonzero(np.diff(counts.indptr) == 1)
        places = counts.indices[counts.indptr[whole]]
        order = np.argsort(-merit[places], kind="stable")
        return {listed[whole[at]]: int(places[at]) for at in order if merit[places[at]]}

    def measure(examples: Examples) -> list[list[str]]:
        rows = [set(terms(text)) for text in features.encoding.texts(examples.rows)]
        rank = {word: at for at, word in enumerate(ranked(set().union(*rows)))}
        return [sorted(row & rank.keys(), key=rank.__getitem__)[:_VERTICES_A_ROW] for row in rows]

    pooled = yield allocator.keys("vertices", measure, _VERTICES_A_ROW, rarest=0.005, most=0.22)
    named = terms(" ".join(target.column.categories))
    vertices = dict(list(ranked({*pooled.keys, *named}).items())[:_MOST_VERTICES])
    if not vertices:
        raise InputError(
            "too_few_rows",
            "No term stands in enough rows to be a vertex. Raise epsilon, or try the model 'auto'.",
        )
    size, places = serialised_size(len(vertices)), list(vertices.values())
    edges = size - len(vertices)
    features = features.adding({"buckets": size, "vertices": tuple(vertices)})
    weights = np.concatenate([merit[places], np.full(edges, 0.75)])
    first = np.hstack([first[:, places], np.zeros((target.outputs, edges))])
    return Vocabulary(_using(features, np.arange(size), weights), first)


def _using(features: Features, buckets: Any, weights: Floats) -> Features:
    tensors = {"terms": buckets.astype(np.int32), "terms.weights": weights.astype(np.float32)}
    return features.adding(None, **tensors)


def _centred(target: Target, examples: Examples) -> Any:
    truth = target.truth(examples)
    if target.scale:
        return np.clip(truth, -1, 1)[:, None]
    hits = truth[:, None] == np.arange(target.outputs)
    return (hits - np.array(target.shares)) * (truth >= 0)[:, None]


def _hints(target: Target, buckets: int) -> Floats:
    """The words of each label's name. A word of several names counts most for the commonest."""
    if target.scale:
        return np.zeros((1, buckets))
    names = [
        " ".join(f"{word} {word}s" for word in terms(label) if len(word) > 2 or not word.isascii())
        for label in target.column.categories
    ]
    shares = (hashed(names, buckets).toarray() > 0) * np.array(target.shares)[:, None]
    hints: Floats = shares / np.maximum(shares.max(axis=0), 1e-12)
    return hints
