"""A number that holds only 0 and 1. It is described by its rate, as a category would be."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from assay_core.data.manifest import Column
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import Asking
from assay_core.privacy.steps import Examples
from assay_core.workflows.statistics.distribution import Distribution
from assay_core.workflows.statistics.tallies import ALL_ROWS, Grouping, Tally, release


def flag_cells(column: Column) -> Grouping:
    """The zeros, the ones, all other values, and the missing values."""

    def cell_of(examples: Examples) -> NDArray[np.intp]:
        values = examples.rows[column.name]
        return np.select([values == 0, values == 1, np.isfinite(values)], [0, 1, 2], 3)

    return Grouping(4, cell_of)


def is_flag(column: Column, known: Distribution, allocator: BudgetAllocator) -> Asking[bool]:
    """Nothing is spent on the question unless most rows were seen to hold 0 or 1."""
    common = known.common_values()
    if common.get(0.0, 0.0) + common.get(1.0, 0.0) < 0.7:
        return False
    cells = flag_cells(column)
    cost = allocator.take(allocator.share_for(1, 1.0, 0.003, most=0.2))
    [[(zeros, ones, others, _)]] = yield from release(
        "counts of 0 and 1", [Tally(ALL_ROWS, cells.size, cells.of, 1.0)], cost
    )
    both = min(zeros.value, ones.value) > max(2 * ones.error, others.value)
    return others.value < 3 * others.error and (both or column.range == (0, 1))
