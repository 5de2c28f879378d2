"""The mean of a number whose owners declare its range. It needs no assumption about the tails."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats
from assay_core.features.scaling import Span, Values
from assay_core.privacy.pooled import Noisy
from assay_core.privacy.steps import Examples
from assay_core.workflows.statistics.intervals import UNMEASURED, figure, ratio
from assay_core.workflows.statistics.report import Figure
from assay_core.workflows.statistics.tallies import Grouping, Tally


class RangeMean:
    """A row within the range adds its offset from the centre. One outside it is only counted."""

    def __init__(self, values: Values, declared: Span, centre: float) -> None:
        self._values, (self._low, self._high) = values, declared
        self._centre = min(max(centre, self._low), self._high)
        self._radius = max(self._high - self._centre, self._centre - self._low)

    def tally(self, groups: Grouping, share: float) -> Tally:
        def cell_of(examples: Examples) -> NDArray[np.intp]:
            values = self._values(examples)
            return np.where(np.isfinite(values), (values < self._low) | (values > self._high), -1)

        def amount_of(examples: Examples) -> Floats:
            offsets = (self._values(examples) - self._centre) / self._radius
            return np.where(cell_of(examples) == 0, offsets, 1.0)

        return Tally(groups, 2, cell_of, share, amount_of)

    def read(self, line: list[Noisy], count: Noisy) -> Figure:
        offsets, outside = line
        if outside.value > 3 * outside.error or not (found := ratio(offsets, count)):
            return UNMEASURED
        value, low, high = (self._centre + self._radius * offset for offset in found)
        if high - low > 0.7 * (self._high - self._low):
            return UNMEASURED
        return figure(value, low, high)
