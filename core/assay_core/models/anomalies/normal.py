"""What is normal, and how far a row lies from it. One definition serves NumPy and the ONNX graph.

A row is compared with the nearest operating point. Each sensor then has two deviations, both in
standard deviations: from its usual value, and from the value that the other sensors imply. The
score is the 4-norm of all of them, so one large deviation counts, and so do many small ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from assay_core.base.exact import Floats, total
from assay_core.base.frozen import Frozen
from assay_core.data.manifest import Column, Rows
from assay_core.data.numbers import parse
from assay_core.features.arrays import Tensors, in_graph, in_parts
from assay_core.features.encoding import Encoding
from assay_core.features.scaling import Scale
from assay_core.features.target import Target
from assay_core.models.anomalies import ANOMALIES
from assay_core.models.header import Header
from assay_core.privacy.task import ANOMALY

MAX_POINTS = 64
FAR = 2.0
"""In setting a threshold, a row that scores this many times as high is taken for a true anomaly."""
MOST_ANOMALIES = 0.02
"""At most this share of the rows is taken so. Any more count as false alarms."""
_FARTHEST = 1e6
"""A value counts as at most this many spreads away, so that every score is finite."""
_COMPLETING_STEPS = 8


class Point(Frozen):
    """An operating point: each sensor's usual value and spread, in one mode of some plants."""

    plants: tuple[str, ...]
    rows: float = Field(gt=0)
    centres: tuple[float, ...]
    spreads: tuple[PositiveFloat, ...]


class Settings(Frozen):
    """All of a model but its tensor `moments`."""

    points: tuple[Point, ...] = Field(min_length=1, max_length=MAX_POINTS)
    ridges: tuple[Annotated[float, Field(ge=1e-6, le=1)], ...]
    """What is added to each sensor's variance, so that no relation counts as exact."""
    floors: tuple[Annotated[float, Field(ge=1e-3, le=100)], ...] = Field((), max_length=4)
    """For each matrix of `moments`, the least eigenvalue that stands out of its noise."""
    tolerances: tuple[Annotated[float, Field(ge=1)], ...]
    """What each deviation is divided by: first the ranges', and then the relations'."""
    threshold: PositiveFloat = 1.0
    """A higher score is an alarm."""
    false_alarms: float = Field(gt=0, lt=1)
    """The rate that the threshold was set for."""


def readings(sensors: Sequence[Column], rows: Rows) -> Any:
    """(rows, sensors), NaN where a value is missing."""
    columns = []
    for sensor in sensors:
        values: Any = rows[sensor.name]
        if in_graph(values):  # A file's readers have done this already.
            for mark in map(parse, sensor.missing):
                values = values if mark is None else values.unless(values == mark, np.nan)
        columns.append(values)
    return np.stack(columns, axis=1)


def standardised(values: Any, centres: Any, spreads: Any) -> Any:
    """Distances from the centres in spreads, and 0 where a value is missing."""
    with np.errstate(over="ignore"):
        distances = np.clip((values - centres) / spreads, -_FARTHEST, _FARTHEST)
    return np.where(np.isnan(values), 0.0, distances)


def _rows_of(table: Floats, places: Any) -> Any:
    return (places.graph.constant(table, np.float64) if in_graph(places) else table)[places]


@dataclass(frozen=True, eq=False)
class Normal:
    """A model of normal behaviour, ready to score rows."""

    settings: Settings
    moments: Any
    """(passes, sensors, sensors): second moments, each of rows whitened by the passes before it."""

    @classmethod
    def of(cls, header: Header, tensors: Tensors) -> Normal:
        return cls(Settings.model_validate(header.settings), tensors["moments"])

    def changed(self, **settings: Any) -> Normal:
        return Normal(self.settings.model_copy(update=settings), self.moments)

    def header(self, sensors: Sequence[Column]) -> Header:
        """The model's target is its output, the score. Its scales cover all operating points."""
        weights = np.array([[point.rows] for point in self.settings.points])
        weights = weights / total(weights)
        centres = total(weights * self._centres)
        offsets = self._centres - centres
        spreads = np.sqrt(total(weights * (offsets * offsets + self._spreads * self._spreads)))
        scales = {
            sensor.name: (Scale(centre=centre, spread=spread),)
            for sensor, centre, spread in zip(sensors, centres, spreads, strict=True)
        }
        score = Column(name=ANOMALY, type="number")
        return Header(
            target=Target(column=score, scale=Scale(centre=0, spread=1)),
            encoding=Encoding(features=tuple(sensors), scales=scales, categories={}),
            head=ANOMALIES.head,
            settings=self.settings.model_dump(mode="json"),
        )

    def scores(self, values: Any) -> Any:
        def of_part(part: Any) -> Any:
            return np.sqrt(np.sqrt(np.sum(self.contributions(part), axis=1)))

        return in_parts(of_part, values, len(self.settings.tolerances))

    def contributions(self, values: Any) -> Any:
        """(rows, sensors): each sensor's part of the score's fourth power."""
        ranges, relations = (part * part for part in self.deviations(values))
        return ranges * ranges + relations * relations

    def deviations(self, values: Any) -> tuple[Any, Any]:
        """From each sensor's usual value, and from what the others imply. 0 if it is missing."""
        missing, distances = np.isnan(values), self.distances(values)
        residuals = self.completed(distances, missing) @ self._precision
        residuals = np.where(missing, 0.0, residuals / np.sqrt(np.diag(self._precision)))
        of_ranges, of_relations = np.reshape(self.settings.tolerances, (2, -1))
        return distances / of_ranges, residuals / of_relations

    def distances(self, values: Any) -> Any:
        """From the nearest operating point."""
        if len(self.settings.points) == 1:
            return standardised(values, self._centres[0], self._spreads[0])
        nearest = self.nearest(values)
        centres, spreads = (_rows_of(t, nearest) for t in (self._centres, self._spreads))
        return standardised(values, centres, spreads)

    def nearest(self, values: Any) -> Any:
        """Each row's likeliest point under Student's t, which one faulty sensor hardly sways."""
        present, costs = (~np.isnan(values)).astype(np.float64), []
        for centres, spreads in zip(self._centres, self._spreads, strict=True):
            distances = standardised(values, centres, spreads)
            each = 2.5 * np.log(distances * distances / 4 + 1) + present * np.log(spreads)
            costs.append(np.sum(each, axis=1))
        return np.argmin(np.stack(costs, axis=1), axis=1)

    def completed(self, distances: Any, missing: Any) -> Any:
        """With each missing value as the others imply it, found by conjugate gradients."""
        if not in_graph(missing) and not missing.any():
            return distances
        free = missing.astype(np.float64)
        direction = residual = (distances @ -self._precision) * free
        size = np.vecdot(residual, residual)
        for _ in range(_COMPLETING_STEPS):
            image = (direction @ self._precision) * free
            step = (size / (np.vecdot(direction, image) + 1e-12))[:, None]
            distances, residual = distances + step * direction, residual - step * image
            size, before = np.vecdot(residual, residual), size
            direction = residual + (size / (before + 1e-12))[:, None] * direction
        return distances

    @cached_property
    def whitening(self) -> Floats:
        """The inverse root of the distances' covariance."""
        ridge = np.diag(self.settings.ridges)
        root, varying = np.eye(len(ridge)), np.ix_(*[ridge.diagonal() < 1] * 2)
        for moments, floor in zip(self.moments, self.settings.floors, strict=True):
            values, vectors = np.linalg.eigh(moments.astype(np.float64)[varying])
            # Eigenvalues below the floor are mostly noise, but their mean is not.
            if (low := values < floor).any():
                values[low] = max(values[low].mean(), 0) + floor / 6
            half = root[:, *varying[1]] @ (vectors * np.sqrt(np.minimum(values, 100 + len(ridge))))
            values, vectors = np.linalg.eigh(half @ half.T + ridge)
            root = (vectors * np.sqrt(np.maximum(values, ridge.diagonal().min()))) @ vectors.T
        return np.asarray(np.linalg.inv(root), np.float64)

    @cached_property
    def _precision(self) -> Floats:
        return self.whitening @ self.whitening.T

    @cached_property
    def _centres(self) -> Floats:
        return np.array([point.centres for point in self.settings.points])

    @cached_property
    def _spreads(self) -> Floats:
        return np.array([point.spreads for point in self.settings.points])
