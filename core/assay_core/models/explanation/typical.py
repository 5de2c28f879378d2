"""Made-up rows like those that a model was trained on, from what its file holds."""

from __future__ import annotations

import numpy as np

from assay_core.base.exact import Floats
from assay_core.data.manifest import Rows
from assay_core.features.arrays import channels_first
from assay_core.models.adapted.shared import shared_in
from assay_core.models.model import Model


def typical_rows(model: Model, count: int) -> Rows:
    """The first row has the typical value of every number."""
    encoding, random = model.header.encoding, np.random.default_rng(0)
    rows: Rows = {  # What is not made up below stays missing.
        column.name: np.full(count, None if column.type == "text" else np.nan)
        for column in encoding.features
    }
    names, mixing = _correlations(model)
    normals = dict(zip(names, mixing @ random.normal(size=(len(names), count)), strict=True))
    for column in encoding.of("number"):
        (scale,), draws = encoding.scales[column.name], random.normal(size=count)
        values = scale.centre + scale.spread * normals.get(column.name, draws)
        values[0] = scale.centre
        rows[column.name] = values.clip(*column.range) if column.range else values
    for name, categories in encoding.categories.items():
        rows[name] = random.permutation(np.resize(np.array(categories, object), count))
    for column in encoding.of("array"):
        rows[column.name] = random.standard_normal((count, *column.shape), np.float32)
        planes = channels_first(rows[column.name], column.shape)
        for at, scale in enumerate(encoding.scales[column.name]):
            planes[:, at] = scale.centre + scale.spread * planes[:, at]
    return rows


def knows_correlations(model: Model) -> bool:
    return len(_correlations(model)[0]) > 1


def _correlations(model: Model) -> tuple[list[str], Floats]:
    """Some numbers' names, and a matrix that gives independent normals their correlations.

    A model that whitens its table holds the inverse of that matrix, from a noisy covariance.
    """
    shared = shared_in(model)
    names = [column.name for column in shared.header.encoding.of("number")]
    if not names or (whitening := shared.tensors.get("table.mixing")) is None:
        return [], np.zeros((0, 0))
    whitening = whitening[: len(names), : len(names)].astype(np.float64)
    # Its columns are also weighted by relevance, which says nothing about correlation.
    mixing = np.linalg.pinv(whitening / np.maximum(np.linalg.norm(whitening, axis=0), 1e-300)).T
    return names, mixing / np.maximum(np.linalg.norm(mixing, axis=1, keepdims=True), 1e-300)
