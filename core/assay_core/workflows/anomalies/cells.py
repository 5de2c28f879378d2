"""Cells: the rows of some plants in one operating mode, and what is known of their sensors."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.aggregation.plain import Released
from assay_core.base.exact import Floats, total
from assay_core.data.manifest import Column
from assay_core.models.anomalies.normal import readings
from assay_core.privacy.steps import Examples

Bound = tuple[int, float, float]
"""A sensor, and the interval in which its value must lie."""


@dataclass(frozen=True)
class Cell:
    """Its arrays have an entry for each sensor."""

    rows: Mapping[int, float]
    """Each plant's noisy number of rows in it, by the plant's place in the job."""
    bounds: tuple[Bound, ...]
    centres: Floats
    spreads: Floats
    present: Floats
    """The share of the rows that have a value. 0 where the sensor is empty or hidden by noise."""
    constant: NDArray[np.bool_]
    """Whether all values seen so far lie in one or two bins."""

    @property
    def size(self) -> float:
        return max(math.fsum(self.rows.values()), 1.0)


def values_of(sensors: Sequence[Column], examples: Examples) -> Floats:
    return examples.memo(
        ("readings", *sensors), lambda: np.asarray(readings(sensors, examples.rows))
    )


def cell_of(cells: Iterable[Cell], values: Floats, place: int) -> NDArray[np.intp]:
    """The index of each row's cell, or -1."""
    found = np.full(len(values), -1)
    for at, cell in enumerate(cells):
        if place in cell.rows:
            inside = np.ones(len(values), bool)
            for sensor, low, high in cell.bounds:
                inside &= (low <= values[:, sensor]) & (values[:, sensor] < high)
            found[inside] = at
    return found


@dataclass(frozen=True)
class ByPlant:
    """Each plant's own release for one cell, and the noise in each of its entries."""

    sigma: float
    of: Mapping[int, Floats] = field(default_factory=dict)

    @classmethod
    def split(cls, released: Released, cells: Sequence[Cell], *shape: int) -> list[ByPlant]:
        """A release that holds an array of this shape for each cell."""
        parts = {p: released.of(p).reshape(len(cells), *shape) for p in released.participants}
        return [
            cls(released.sigma, {p: part[at] for p, part in parts.items() if p in cell.rows})
            for at, cell in enumerate(cells)
        ]

    def among(self, plants: Iterable[int]) -> ByPlant:
        return ByPlant(self.sigma, {p: self.of[p] for p in sorted(plants) if p in self.of})

    @property
    def total(self) -> Any:
        return total(np.array(list(self.of.values())))

    @property
    def noise(self) -> float:
        """In each entry of `total`."""
        return self.sigma * math.sqrt(len(self.of))
