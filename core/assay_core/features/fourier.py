"""Random Fourier features of a table (Rahimi and Recht 2007), so that a linear head fits curves.

Three groups are added to the whitened table. Low frequencies with no phase give squares and
products, higher ones give finer shapes, and those along one column give that column a curve.
"""

from __future__ import annotations

import math

import numpy as np

from assay_core.base.exact import Floats, product, total
from assay_core.features.encoding import Encoding
from assay_core.features.feature_map import Features
from assay_core.features.whitening import normals, uniforms, whiten
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking
from assay_core.privacy.steps import Examples

_GROUP = 96
FOURIER_FEATURES = 3 * _GROUP

_FREQUENCIES = (0.6, 1.6, 1.2)
_AMPLITUDES = (6.0, 0.55, 1.0)
"""Of the three groups. Low-frequency features have little variance, so they are scaled up."""
_STRENGTHS = (1.3, 0.4, 0.6)
"""The length that each group then has, where the table's is 1."""
_WIDE = 20
"""Features across many more columns than this are mostly noise, and are scaled down."""
_CATEGORY = 0.6
_CATEGORY_IN_FOURIER = 0.3
"""The weight of a category's indicator, where that of a number is 1."""


def with_fourier_features(features: Features, allocator: BudgetAllocator) -> Asking[Features]:
    encoding = features.encoding
    numbers, width = len(encoding.of("number")), encoding.width
    categories = len(encoding.of("category"))
    centre, mixing = yield from _whitened(encoding, allocator)

    def weighted(category: float) -> Floats:
        weights = np.where(np.arange(width) < numbers, 1.0, category)
        return mixing * weights[:, None] / math.sqrt(numbers + categories * category * category)

    across = normals(width, 2 * _GROUP) * np.repeat(_FREQUENCIES[:2], _GROUP)
    along, places = np.zeros((width, _GROUP)), np.arange(_GROUP)
    along[places % (numbers or width), places] = _FREQUENCIES[2] * (0.5 + uniforms(_GROUP))
    phases = np.concatenate([np.zeros(_GROUP), uniforms(2 * _GROUP) * 2 * math.pi])
    variances = np.concatenate([total(across * across) / width, total(along * along)])

    crowding = (numbers + categories) / _WIDE
    fades = np.array([1, 1, 0]) / math.sqrt(1 + crowding * crowding) + [0, 0, bool(numbers)]
    whole = math.sqrt(1 + total(fades * fades * _STRENGTHS * _STRENGTHS))
    tensors = {
        "table.centre": centre,
        "table.mixing": weighted(_CATEGORY) / whole,
        "waves.frequencies": np.hstack([product(weighted(_CATEGORY_IN_FOURIER), across), along]),
        "waves.phases": phases,
        "waves.means": _expected(variances, phases),
        "waves.heights": np.repeat(fades * _AMPLITUDES, _GROUP) / (whole * math.sqrt(_GROUP)),
    }
    rounded = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    return features.adding({"fourier": FOURIER_FEATURES}, **rounded)


def _whitened(encoding: Encoding, allocator: BudgetAllocator) -> Asking[tuple[Floats, Floats]]:
    """The table's centre, and a matrix that whitens its numbers and leaves its indicators."""
    numbers = len(encoding.of("number"))
    counts = [len(encoding.categories[column.name]) for column in encoding.of("category")]
    centre = np.array([0.0] * numbers + [1 / count for count in counts for _ in range(count)])
    mixing = np.eye(encoding.width)

    def scaled(examples: Examples) -> np.ndarray:
        return encoding.table(examples.rows)[:, :numbers]

    if numbers:
        reach = 1.3 * math.sqrt(numbers)
        whitening, _ = yield from whiten(
            "table", scaled, numbers, reach, allocator, most=0.04, floor=0.01, usual=0.4
        )
        centre[:numbers] = whitening.mean
        mixing[:numbers, :numbers] = whitening.matrix() * math.sqrt(numbers)
    return centre, mixing


def _expected(variances: Floats, phases: Floats) -> Floats:
    """The mean of cos(x + phase) for a normal x, exp(−variance / 2) cos(phase), in exact steps."""
    fade, angle = 1 - variances / 2048, phases / 1024
    cosine = 1 - angle * angle / 2
    for _ in range(10):
        fade, cosine = fade * fade, 2 * cosine * cosine - 1
    return fade * cosine
