"""A plant's own operating point, from its rows. This runs on its machine, and adds no noise."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from assay_core.base.errors import InputError
from assay_core.base.exact import Floats
from assay_core.data.warnings import listed
from assay_core.features.arrays import Tensors
from assay_core.models.anomalies.normal import FAR, MOST_ANOMALIES, Normal, Point
from assay_core.models.header import Header

OWN = "own"
_FEWEST_FOR_SPREADS = 100
_FEWEST_ALARMS = 5
_FITTED_ROWS = 20_000


@dataclass(frozen=True)
class OwnPoint:
    """The model at a plant's own operating point, and what its rows showed."""

    normal: Normal
    own_threshold: bool
    """Whether the rows sufficed to set the threshold. If not, it is the shared one."""


def header_at_plant(header: Header, tensors: Tensors, plant: str) -> Header:
    """The model with the operating points of one plant that took part, and no others."""
    points = (normal := Normal.of(header, tensors)).settings.points
    if own := tuple(point for point in points if plant in point.plants):
        narrowed = normal.changed(points=own).header(header.encoding.features)
        return narrowed.model_copy(update={"about": header.about})
    known = sorted({name for point in points for name in point.plants})
    raise InputError(
        "unknown_plant",
        f"The model has no operating point for {plant!r}, only for {listed(known)}. "
        "Set one from the plant's own rows with `assay adapt`.",
    )


def own_point(normal: Normal, values: Floats, rate: float) -> OwnPoint:
    """Move the modes of the plant that fits best onto these rows. The relations stay."""
    some, points = values[:: 1 + len(values) // _FITTED_ROWS], normal.settings.points
    sets = {tuple(p for p in points if name in p.plants) for q in points for name in q.plants}
    starts = [normal.changed(points=own) for own in sorted(sets, key=repr)] or [normal]
    fits = [_fitted(start, some) for each in starts for start in (each, _shifted(each, some))]
    best = min(fits, key=lambda fit: _misfit(fit, some))
    if len(values) * rate < _FEWEST_ALARMS:
        return OwnPoint(best, own_threshold=False)
    scores = np.sort(best.scores(values))
    above = len(scores) - np.arange(1, len(scores) + 1)
    far = len(scores) - np.searchsorted(scores, FAR * scores, "right")
    false = above - np.minimum(far, MOST_ANOMALIES * len(scores))
    threshold = max(float(scores[np.argmax(false <= rate * len(scores))]), 1.0)
    return OwnPoint(best.changed(threshold=threshold), own_threshold=True)


def _shifted(normal: Normal, values: Floats) -> Normal:
    """All modes moved alike, so that the middle of them is the middle of the rows."""
    points = normal.settings.points
    usual = np.average([p.centres for p in points], 0, [p.rows for p in points])
    low, high = _quantiles(values, (0.02, 0.98))
    shift = np.nan_to_num(
        np.ma.masked_invalid(values.clip(low, high)).mean(0).filled(np.nan) - usual
    )
    moved = (p.model_copy(update={"centres": tuple(p.centres + shift)}) for p in points)
    return normal.changed(points=tuple(moved))


def _fitted(normal: Normal, values: Floats) -> Normal:
    for last in (False, False, True):
        nearest = normal.nearest(values)
        points = enumerate(normal.settings.points)
        moved = (_moved(point, values[nearest == at], last, len(values)) for at, point in points)
        normal = normal.changed(points=tuple(moved))
    return normal


def _moved(point: Point, values: Floats, with_spreads: bool, among: int) -> Point:
    """A mode that the rows hardly show stays as it is."""
    centres, spreads = np.array(point.centres), np.array(point.spreads)
    if len(values) >= max(5, among / 50):
        median = _quantiles(values, (0.5,))[0]
        centres = np.where(np.isnan(median), centres, median)
        # A trimmed mean keeps linear relations between the sensors, which medians do not.
        distances = np.abs(values - centres) / spreads
        size = np.nan_to_num(distances).max(axis=1)
        usual = np.ma.masked_invalid(values[size <= max(2 * np.quantile(size, 0.8), 1)])
        centres = np.where(usual.count(0) > 0, usual.mean(0).filled(0), centres)
        if with_spreads and len(values) >= _FEWEST_FOR_SPREADS:
            ratios = np.abs(usual - centres).mean(0).filled(0) / 0.8 / spreads
            differs = (ratios > 1.4) | ((ratios < 0.6) & (ratios > 0.05))
            spreads = np.where(differs, spreads * ratios, spreads)
    return Point(
        plants=(OWN,), rows=max(len(values), 1), centres=centres.tolist(), spreads=spreads.tolist()
    )


def _misfit(normal: Normal, values: Floats) -> float:
    """Wider spreads lower every score, so they count against a fit."""
    spreads = np.log([point.spreads for point in normal.settings.points]).mean(axis=1)
    return float(np.mean(np.log1p(normal.scores(values)) + spreads[normal.nearest(values)]))


def _quantiles(values: Floats, shares: tuple[float, ...]) -> Any:
    """For each sensor, and NaN for an empty one."""
    columns = (column[~np.isnan(column)] for column in values.T)
    return np.transpose([np.quantile(c if len(c) else [math.nan], shares) for c in columns])
