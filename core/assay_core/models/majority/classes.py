"""The check of an array's label against the majority's mean row of each label.

A trigger may be made of what honest arrays hold too. But the rest of a marked array still looks
like its true label, and the nearest of the means follows the whole array. The risk is how much
nearer the row lies to another label's mean than to that of the model's answer.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from assay_core.features.arrays import Shapes, Tensors, unit
from assay_core.features.feature_map import Features
from assay_core.models.checks import Check
from assay_core.models.header import Header
from assay_core.models.majority.query import Opinion, Query, of_answers
from assay_core.privacy.steps import Examples

_RULED_OUT = 100.0
"""In logits: what a label loses where the row lies too far from its mean."""


def width(header: Header, tensors: Tensors) -> int:
    """The number of features that the means have. Without any there is no check."""
    fits = header.head == "linear" and header.encoding.of("array") and not header.target.scale
    return np.size(tensors.get("dense.mean", ())) if fits else 0


def directions(features: Features, examples: Examples) -> Any:
    """Each row's whitened features, at length 1."""
    return unit(features(examples)[0])


def shapes(header: Header, tensors: Tensors, size: int) -> Shapes:
    """`size` is the model's `width`."""
    if not size:
        raise ValueError("its check of labels does not fit its features")
    labels = header.target.outputs
    points = max(np.size(tensors.get("offsets", ())) // labels, 1), labels
    return {"means": (*points, size), "offsets": points, "doubts": points, "factors": (labels,)}


def opinion(check: Check, tensors: Tensors, query: Query) -> Opinion:
    """The tensors have a first axis of operating points: the majority's, and any plant's own."""
    rows = directions(query.header.features_with(query.tensors), query.examples)
    means, doubts = tensors["means"], tensors["doubts"]
    nearness = (rows @ means.reshape(-1, means.shape[2]).T).reshape(-1, *doubts.shape)
    nearness = nearness + tensors["offsets"]
    nearest = np.max(np.max(nearness - doubts, axis=1), axis=1)
    gaps = np.maximum(nearest[:, None] - np.max(nearness + doubts, axis=1), 0)
    gaps = gaps * tensors["factors"]
    ruled_out = (gaps > check.threshold).astype(query.scores.dtype)
    return Opinion(of_answers(gaps, query.scores), query.scores - _RULED_OUT * ruled_out)
