"""A table of very many rows is trained on a random sample, which bounds its time and memory."""

from __future__ import annotations

import math

from assay_core.features.target import Target
from assay_core.models.task import Task
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.row_counts import RowCount

_SIGNAL = 20_000
"""The sample's rows over the noise in their sum. The richest features need a quarter of it."""
_ROWS, _ROWS_OF_A_PLANT = 160_000, 20_000
"""The fewest rows in the sample, and the fewest of each plant."""
_LARGEST = 0.7
"""A larger sample would save too little."""


def share(task: Task, allocator: BudgetAllocator, labels: Target | None) -> float:
    """The share of each plant's rows that the job reads. A request that names rounds gets all."""
    is_table = all(column.type not in ("text", "array") for column in task.features)
    if task.rounds or task.series or not is_table or task.family.head != "linear":
        return 1.0
    needed = max(_SIGNAL * allocator.noise(1, allocator.left), _ROWS / allocator.rows)
    if labels:  # The rarest label keeps as many rows as each of two even ones would.
        needed /= 2 * min(labels.shares)
    needed = max(needed, _ROWS_OF_A_PLANT / min(allocator.row_counts.rows))
    return needed if needed < _LARGEST else 1.0


def counted(count: RowCount, share: float) -> RowCount:
    """A plant's rows in the sample. Their number is partly chance."""
    noise, chance = share * count.noise, share * (1 - share) * max(count.rows, 0)
    return RowCount(rows=share * count.rows, noise=max(math.sqrt(noise * noise + chance), 1e-6))
