"""Slightly changed copies of the trusted rows. Each keeps its row's target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.data.manifest import Column, Rows
from assay_node.screening.images import as_images

_SHIFTS = ((1, 0), (-1, 0), (0, 1), (0, -1))
VERSIONS = 1 + len(_SHIFTS)
"""A row and its copies."""
_JITTER = 0.02
"""As a share of the distance between the column's quartiles."""
_WORDS_KEPT = 0.8


def augmented(rows: Rows, columns: Sequence[Column], random: np.random.Generator) -> Rows:
    """All the rows, then a copy of all of them, and so on."""
    return {
        c.name: np.concatenate(
            [rows[c.name], *(_changed(rows[c.name], c, shift, random) for shift in _SHIFTS)]
        )
        for c in columns
    }


def _changed(
    values: NDArray[Any], column: Column, shift: tuple[int, int], random: np.random.Generator
) -> NDArray[Any]:
    if column.type == "text":
        texts = ((text or "").split() for text in values)
        kept = (" ".join(w for w in words if random.random() < _WORDS_KEPT) for words in texts)
        return np.array(list(kept), object)
    if column.type == "number" and not np.isnan(values).all():
        low, high = np.nanquantile(values, [0.25, 0.75])
        return np.asarray(values + random.normal(0, _JITTER * (high - low), len(values)))
    if column.type == "array" and (images := as_images(values := values.copy())) is not None:
        images[:] = np.roll(images, shift, axis=(2, 3))  # `images` is a view of the copy.
    return values
