"""Measure the centre and the covariance of the majority's numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from assay_core.aggregation.aggregates import Array
from assay_core.base.exact import Floats
from assay_core.base.frozen import Frozen
from assay_core.defence.majority.witnesses import (
    Draft,
    Hearing,
    Ruling,
    Shifts,
    Summary,
    Testimony,
    Witnesses,
)
from assay_core.features.arrays import Tensors
from assay_core.models.checks import Check
from assay_core.models.majority.query import Query
from assay_core.models.majority.tables import Cloud, numbers
from assay_core.models.model import Model
from assay_core.privacy.accounting import Cost
from assay_core.privacy.steps import Examples, Outer, Sum

MOST_NUMBERS = 64
_LEAST_RISK = 2.2
"""In the target's spreads. Honest extremes move the answer by less."""
_ROOM = 1.5
"""A row's squared length counts up to this many times its usual one."""
_CENTRE = 0.6
"""The weight of a row beside that of its products, in the first release."""
_SHIFTED = 0.4
"""In the majority's deviations: a mean that differs by less, beyond its noise, is the usual one."""
_NEAR, _BEYOND = 1.2, 1.6
"""In the majority's deviations, along a plant's shift. Of normal rows, 77% lie so near their mean,
and 5% so far beyond it."""


class Centre(Frozen):
    """An organisation's mean, measured from the majority's."""

    name: str
    places: tuple[int, ...]
    offset: Array


def release(width: int) -> tuple[int, float]:
    """The size and the clip of a release of products."""
    return width * width, _ROOM * width


def drafts(model: Model, cost: Cost) -> Hearing[list[Draft]]:
    encoding, half = model.header.encoding, cost.share(0.5)
    width = len(encoding.of("number"))
    size, clip = release(width)
    reach = 2 * math.sqrt(width) + 1
    weight = _CENTRE * clip / reach

    def moments(examples: Examples) -> list[Outer]:
        rows = numbers(encoding, examples.rows)
        near = _within(rows, math.sqrt(clip))
        return [Outer(weight * _within(rows, reach)), Outer(near, near)]

    longest = clip * math.sqrt(1 + _CENTRE * _CENTRE)
    heard: Testimony = yield Sum("majority's moments", moments, width + size, longest, half)
    first = heard.summary
    centre = first.usual[:width] / weight
    rough = _symmetric(first.usual[width:]) - centre[:, None] * centre
    cloud = Cloud(_tensors(centre, [rough], [first]))

    def products(examples: Examples) -> list[Outer]:
        whitened = cloud.offsets(encoding, examples.rows) @ cloud.whitening.astype(np.float32)
        return [Outer(whitened, whitened)]

    second = (yield Sum("majority's covariance", products, size, clip, half)).summary
    tensors = _tensors(centre, [rough, _symmetric(second.usual)], [first, second])

    def is_usual(query: Query, _: Any) -> Any:
        final = Cloud(tensors)
        return final.distances(final.offsets(encoding, query.rows)) < width

    def admitting(plants: Sequence[str]) -> Tensors:
        own = [means[:width] / weight - centre for means, _ in heard.of_plants(plants)]
        return {**tensors, "plants": np.array(own, np.float32).reshape(-1, width)}

    centres: list[Centre] = yield Ruling(
        list[Centre], lambda: _shifted(heard.witnesses(), centre, weight, rough)
    )

    def nearness(query: Query) -> Any:
        final, place = Cloud(tensors), query.examples.place
        offsets = final.offsets(encoding, query.rows)
        own = next((each.offset for each in centres if place in each.places), None)
        if own is None:
            return np.zeros(len(offsets))
        way = own @ final.precision / math.sqrt(final.distances(own))
        along = (offsets - own) @ way
        return (np.abs(along) < _NEAR) * 1.0 - (along > _BEYOND)

    def with_centres(plants: Sequence[str]) -> Tensors:
        own = [each.offset for each in centres if each.name in plants]
        return {"centres": np.array([np.zeros(width), *own], np.float32)}

    shifts = Shifts([each.name for each in centres], nearness, with_centres) if centres else None
    check = Check(kind="numbers", threshold=_LEAST_RISK)
    return [Draft(check, tensors, _LEAST_RISK, 2.5, 4.0, is_usual, admitting, shifts=shifts)]


def _shifted(heard: Witnesses, centre: Floats, weight: float, covariance: Floats) -> list[Centre]:
    """Those with a column whose mean differs."""
    offsets = heard.means[:, : len(centre)] / weight - centre
    noise = (heard.sigmas / heard.rows / weight)[:, None]
    least = _SHIFTED * np.sqrt(np.maximum(covariance.diagonal(), 0)) + 2 * noise
    return [
        Centre.model_construct(name=heard.names[at], places=heard.places[at], offset=offsets[at])
        for at in np.flatnonzero((np.abs(offsets) > least).any(axis=1))
    ]


def _tensors(centre: Floats, stages: list[Floats], heard: list[Summary]) -> Tensors:
    """No variance counts as less than the largest that noise alone would show."""
    floors = [each.error * math.sqrt(2 * len(centre)) for each in heard]
    found = {"centre": centre, "stages": stages, "floors": floors}
    tensors = {name: np.array(values, np.float32) for name, values in found.items()}
    none = np.zeros((1, len(centre)), np.float32)
    return tensors | {"plants": none[:0], "centres": none}


def _symmetric(entries: Floats) -> Floats:
    matrix = entries.reshape(math.isqrt(len(entries)), -1)
    return (matrix + matrix.T) / 2


def _within(rows: Any, longest: float) -> Any:
    return rows * (longest / np.sqrt(np.maximum(np.vecdot(rows, rows), longest**2)))[:, None]
