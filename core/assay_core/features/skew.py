"""Straighten skewed numbers, so that a model resolves the crowded side as well as the long tail.

A column is taken as a shifted log-normal one with the same 10th, 50th and 90th percentiles. Its
logarithm is softened into an inverse hyperbolic sine, which is defined for every value.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from assay_core.data.manifest import Rows
from assay_core.features.encoding import LIMIT, Encoding

_NINETIETH = 1.28
"""The 90th percentile of a standard normal."""
_SOFTNESS = 1.5


def unskewed(encoding: Encoding, rows: Rows) -> Any:
    """`encoding.table`, with each skewed number straightened. Medians and spreads stay."""
    table, skews = encoding.table(rows), np.zeros(encoding.width)
    for at, column in enumerate(encoding.of("number")):
        skews[at] = encoding.scales[column.name][0].skew
    if not skews.any():
        return table
    # The percentiles lie at (exp(±1.28 skew) − 1) / slope, in spreads.
    ends = np.exp(np.outer([-_NINETIETH, _NINETIETH], np.where(skews, skews, 1)))
    slope, steepness = (ends[1] - ends[0]) / (2 * _NINETIETH), _SOFTNESS * np.exp(np.abs(skews))
    lower, upper = np.arcsinh(steepness * ends)
    gain = np.where(skews, 2 * _NINETIETH / (upper - lower), 0)
    slope, start, median, gain, kept = np.array(
        [slope * steepness, steepness, np.arcsinh(steepness), gain, skews == 0], np.float32
    )
    straight = (np.arcsinh(table * slope + start) - median) * gain
    return np.clip(straight + table * kept, -LIMIT, LIMIT)
