"""How a step on a series wants rows cut into examples, and what each example may weigh.

The cutting itself is part of the privacy filter: see `assay_node.privacy.windows`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from assay_core.data.manifest import Rows
from assay_core.data.series import Indices, Lag, Times

STRETCH, STRETCHES = "\0stretch", 4
"""A column of the examples, which divides the held-out ones into this many runs of neighbours."""
_MOST_WEIGHT = 0.9
"""Of a training example. It leaves room for the held-out ones where a row has one example."""


@dataclass(frozen=True)
class Grid:
    """How one provider's time is divided into slots. All of it follows from releases."""

    step: float | None = None
    """The length of a slot. Without one, each row is a slot, and they are counted in order."""
    strict: bool = False
    """Whether an example needs exactly one row in each of its slots."""
    held_out: int = 0
    """How many of the last slots are held out."""

    def offset(self, lag: Lag) -> int | None:
        """How many slots back the lag lies. None if a row there would be too old."""
        if self.step is None:
            return lag.rows
        slots = max(lag.rows, math.ceil(lag.time / self.step * (1 - 1e-9)))
        too_old = lag.oldest is not None and slots * self.step > lag.oldest * (1 + 1e-9)
        return None if too_old else slots

    def reach(self, lags: tuple[Lag, ...]) -> int:
        """The most examples that adding or removing one row can add or remove.

        An example that changes counts twice: once as removed, and once as added.
        """
        offsets = {0, *(slots for lag in lags if (slots := self.offset(lag)) is not None)}
        if self.step is None:  # Every example that spans the row now reads other rows.
            return 2 * max(offsets) + 1
        return len(offsets) if self.strict else 2 * len(offsets)

    def weights(self, lags: tuple[Lag, ...]) -> tuple[float, float]:
        """The weight of a training example, and that of a held-out one.

        A row among the last slots changes `reach` held-out examples, and moves one more slot from
        the held-out part to the training part. The two changes together have a length of 1.
        """
        reach = self.reach(lags)
        training = min(1 / reach, _MOST_WEIGHT)
        # Slots that are counted in order also move one example across each border of a stretch.
        moved = 1 if self.step else 2 * STRETCHES - 1
        return training, math.sqrt(1 - training * training) / (reach + moved)


@dataclass(frozen=True, eq=False)
class Cut:
    """An example is one row together with the earlier rows that the lags name."""

    lags: tuple[Lag, ...]
    """An example needs a row at the first of them."""
    build: Callable[[Rows, Times, Indices], Rows]
    """The examples' columns, from the rows, their times and (1 + lags, examples) row numbers.

    The first of those is the example's own row, and -1 stands for none. What it gives for an
    example must depend on that example's rows and on public values alone.
    """
    grids: tuple[Grid, ...]
    """One for each participant."""
    by_time: bool = False
    """Whether the last slots are the latest ones. Otherwise they are those of the last series."""
