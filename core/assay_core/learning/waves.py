"""Random Fourier features of a table (Rahimi and Recht 2007), so that a linear head can bend.

Three families of waves stand beside the table itself. Even waves across all columns give squares
and products, waves of any phase give finer shapes, and waves along one column give it a curve.
"""

from __future__ import annotations

import math

import numpy as np

from assay_core.exact import Floats, product, total
from assay_core.learning.encoding import Encoding
from assay_core.learning.features import Features
from assay_core.learning.learner import Asking
from assay_core.learning.purse import Purse
from assay_core.learning.whitening import normals, uniforms, whiten

FAMILY = 64
TABLE_MOST, TABLE_FLOOR = 0.08, 0.005
CAT, CATW = 1.0, 0.5
WE, WM, WA = 0.8, 0.5, 0.5
BE, BM, BA = 0.8, 1.8, 1.2
WIDE = 20


def with_waves(features: Features, purse: Purse) -> Asking[Features]:
    encoding = features.encoding
    numbers, width = len(encoding.of("number")), encoding.width
    columns = numbers + len(encoding.of("category"))
    mixing = np.eye(width) * CAT / math.sqrt(columns)
    centre = np.concatenate(
        [np.zeros(numbers)] + [np.full(len(c), 1 / (len(c) or 1)) for c in _categories(encoding)]
    )
    if numbers:
        whitening, _ = yield from whiten(
            "table",
            lambda examples: encoding.table(examples.rows)[:, :numbers],
            numbers,
            1.3 * math.sqrt(numbers),
            purse,
            most=TABLE_MOST,
            floor=TABLE_FLOOR,
            usual=0.4,
        )
        mixing[:numbers, :numbers] = whitening.matrix() * math.sqrt(numbers / columns)
        centre[:numbers] = whitening.mean
    damped = mixing.copy()
    damped[numbers:] *= CATW if numbers else 1.0
    damped[:numbers] *= math.sqrt(columns / (numbers + CATW * CATW * (columns - numbers)))
    draws = normals(width, 2 * FAMILY)
    even, mixed = draws[:, :FAMILY] * BE, draws[:, FAMILY:] * BM
    count = min(max(FAMILY, 3 * numbers), 2 * FAMILY) if numbers else 0
    along = np.zeros((width, count))
    along[np.arange(count) % max(numbers, 1), np.arange(count)] = BA * (0.5 + uniforms(count))
    frequencies = np.hstack([product(damped, even), product(damped, mixed), along])
    phases = np.concatenate([np.zeros(FAMILY), uniforms(FAMILY + count) * 2 * math.pi])
    variances = np.concatenate(
        [total(even * even) / width, total(mixed * mixed) / width, total(along * along)]
    )
    fade = np.exp(-variances / 2)
    narrow = 1 / math.sqrt(1 + (columns / WIDE) ** 2)
    heights = np.concatenate(
        [
            np.full(FAMILY, narrow * WE * 1.41 / (1 - math.exp(-BE * BE)) / math.sqrt(FAMILY)),
            np.full(FAMILY, narrow * WM * 1.41 / math.sqrt(FAMILY)),
            np.full(count, WA * 1.6 / math.sqrt(count or 1)),
        ]
    )
    whole = math.sqrt(1 + narrow * narrow * (WE * WE + WM * WM) + WA * WA * bool(count))
    tensors = {
        "table.centre": centre,
        "table.mixing": mixing / whole,
        "waves.frequencies": frequencies,
        "waves.phases": phases,
        "waves.means": fade * np.cos(phases),
        "waves.heights": heights / whole,
    }
    singles = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    return features.adding({"waves": len(phases)}, **singles)


def _categories(encoding: Encoding) -> list[tuple[str, ...]]:
    return [encoding.categories[column.name] for column in encoding.of("category")]
