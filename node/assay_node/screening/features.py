"""Rows as the numbers that the mimic model reads. No target is used here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import OneHotEncoder, normalize

from assay_core.data.manifest import Column, Rows
from assay_node.screening.images import as_images, describe

Matrix = NDArray[Any]
Block = Callable[[NDArray[Any]], Matrix]

_LANDMARKS = 500
_TOPICS = 200
_MOST_CATEGORIES = 30
_FARTHEST = 8
"""In standard deviations. A number beyond it is read as this far."""


class Features:
    """Scaled inputs, and features that approximate a Gaussian kernel on them."""

    def __init__(self, columns: Sequence[Column], sample: Rows) -> None:
        flat = sum(column.type in ("number", "category") for column in columns)
        self.is_table = flat == len(columns)
        self._blocks = {c.name: _BLOCKS[c.type](sample[c.name]) for c in columns}
        self._weights, parts = {}, []
        for column in columns:
            part = self._blocks[column.name](sample[column.name])
            # A text or an array weighs as much as all numbers and categories together.
            variance = max(flat, 1) if column.type in ("text", "array") else None
            found = float(part.var(axis=0).sum())
            self._weights[column.name] = (variance / found) ** 0.5 if variance and found else 1.0
            parts.append(part * self._weights[column.name])
        inputs = np.hstack(parts)
        self._length = float(inputs.var(axis=0).sum()) ** 0.5 or 1.0
        landmarks = min(_LANDMARKS, len(inputs))
        self._kernel = Nystroem(gamma=0.3, n_components=landmarks, random_state=0)
        self._kernel.fit(inputs.astype(np.float64) / self._length)

    def of(self, rows: Rows) -> tuple[Matrix, Matrix]:
        """The scaled inputs, and the kernel's features."""
        parts = [block(rows[name]) * self._weights[name] for name, block in self._blocks.items()]
        inputs = np.hstack(parts).astype(np.float64) / self._length
        return inputs.astype(np.float32), self._kernel.transform(inputs).astype(np.float32)


def _numbers(sample: NDArray[Any]) -> Block:
    known = sample[~np.isnan(sample)]
    low, middle, high = np.quantile(known, [0.01, 0.5, 0.99]) if len(known) else (0, 0, 0)
    spread = (np.clip(known, low, high).std() or known.std()) if len(known) else 0

    def block(values: NDArray[Any]) -> Matrix:
        scaled = np.clip((values - middle) / (spread or 1), -_FARTHEST, _FARTHEST)
        gaps = [np.isnan(values)] if len(known) < len(sample) else []
        return np.column_stack([np.nan_to_num(scaled), *gaps])

    return block


def _categories(sample: NDArray[Any]) -> Block:
    encoder = OneHotEncoder(
        handle_unknown="ignore", max_categories=_MOST_CATEGORIES, sparse_output=False
    ).fit(sample[:, None])
    return lambda values: encoder.transform(values[:, None])


def _texts(sample: NDArray[Any]) -> Block:
    words = TfidfVectorizer(sublinear_tf=True, min_df=2, max_features=20_000, dtype=np.float32)
    try:
        counts = words.fit_transform([text or "" for text in sample])
        topics = TruncatedSVD(min(_TOPICS, *counts.shape), n_iter=2, random_state=0)
        with np.errstate(all="ignore"):
            topics.fit(counts)
    except ValueError:  # Fewer than two words occur twice.
        return lambda values: np.zeros((len(values), 1))
    return lambda values: normalize(topics.transform(words.transform([t or "" for t in values])))


def _arrays(sample: NDArray[Any]) -> Block:
    def block(values: NDArray[Any]) -> Matrix:
        values = np.nan_to_num(np.clip(values, -1e12, 1e12).astype(np.float32))
        images = as_images(values)
        return values.reshape(len(values), -1) if images is None else describe(images)

    return block


_BLOCKS = {"number": _numbers, "category": _categories, "text": _texts, "array": _arrays}
