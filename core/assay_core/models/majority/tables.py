"""The check of a table's numbers, from the centre and covariance of the majority's rows.

A row that lies far from those is moved back. Its least likely values are brought close to what the
other columns suggest, and then the relations between the columns are restored. The risk is how far
the answer moves. Where a plant's rows are all shifted, those nearer its centre move back to that.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from assay_core.base.exact import Floats
from assay_core.features.arrays import Shapes, Tensors, in_graph
from assay_core.features.encoding import Encoding
from assay_core.models.checks import Check
from assay_core.models.header import Header
from assay_core.models.majority.query import Opinion, Query, centred, of_answers

_SLACK = 0.3
"""The variance at which the Wiener filter halves a direction. Thinner ones nearly vanish."""
_MOST_MOVED, _USUAL = 3, 1.3
"""So many values are moved, to within so many deviations of what the others suggest."""
_ODD = 2.2
"""A row stays as it is unless a value lies so many deviations from what the others suggest.
The corners of an honest range lie far from the centre too, and their answers can be steep."""
_LOGITS = 3.0
"""A change of so many logits counts like one spread of a numeric target."""
_TOWARDS_PLANT = 0.3
"""A row belongs to a plant that differs from this share of the way to that plant's centre."""


@dataclass(frozen=True, eq=False)
class Cloud:
    """Where the majority's rows lie. Its covariance is measured in stages, each finer than the
    last: a stage's covariance is that of the rows as the earlier stages whiten them."""

    tensors: Tensors

    @cached_property
    def whitening(self) -> Floats:
        matrix = np.eye(len(self.tensors["centre"]))
        for stage, floor in zip(self.tensors["stages"], self.tensors["floors"], strict=True):
            values, vectors = np.linalg.eigh(stage.astype(np.float64))
            matrix = matrix @ (vectors / np.sqrt(np.maximum(values, max(floor, 1e-3)))) @ vectors.T
        return matrix

    @cached_property
    def precision(self) -> Any:
        return (self.whitening @ self.whitening.T).astype(np.float32)

    def offsets(self, encoding: Encoding, rows: dict[str, Any]) -> Any:
        return numbers(encoding, rows) - self.tensors["centre"]

    def nearest_centre(self, offsets: Any) -> Any:
        """The first of the centres is the majority's, and the others those of shifted plants."""
        centres = self.tensors["centres"]
        if len(centres) == 1:
            return centres
        nearness = offsets @ (self.precision @ centres.T) - self.distances(centres) / 2
        chosen = np.argmax(nearness, axis=1)
        return (offsets.like(centres) if in_graph(offsets) else centres)[chosen]

    def distances(self, offsets: Any) -> Any:
        """The square of the Mahalanobis distance."""
        return np.vecdot(offsets @ self.precision, offsets)

    def surprises(self, offsets: Any) -> Any:
        """How many deviations each value lies from what the row's other values suggest."""
        return offsets @ self.precision / np.sqrt(np.diag(self.precision))

    def restored(self, offsets: Any) -> Any:
        deviations = np.sqrt(np.diag(self.precision))
        for _ in range(_MOST_MOVED):
            surprises = self.surprises(offsets)
            sizes = np.abs(surprises)
            worst = (sizes >= np.max(sizes, axis=1)[:, None]).astype(np.float32)
            offsets = (
                offsets - worst * (surprises - np.clip(surprises, -_USUAL, _USUAL)) / deviations
            )
        wiener = np.linalg.inv(np.eye(len(deviations)) + _SLACK * self.precision)
        return offsets @ wiener.astype(np.float32)

    def at_plants(self, offsets: Any) -> Any:
        """Whether each row lies towards a plant that differs. None without such a plant."""
        if not len(plants := self.tensors["plants"]):
            return None
        ways = plants @ self.precision / np.maximum(self.distances(plants), 1e-6)[:, None]
        return np.max(offsets @ ways.T, axis=1) > _TOWARDS_PLANT


def numbers(encoding: Encoding, rows: dict[str, Any]) -> Any:
    """The scaled numbers, without the table's other inputs."""
    columns = tuple(encoding.of("number"))
    return encoding.model_copy(update={"features": columns, "cycles": {}, "categories": {}}).table(
        rows
    )


def shapes(check: Check, header: Header, tensors: Tensors) -> Shapes:
    if not (width := len(header.encoding.of("number"))):
        raise ValueError("it checks numbers, and has none")
    stages, plants = np.size(tensors.get("floors", ())), np.size(tensors.get("plants", ())) // width
    found: Shapes = {"centre": (width,), "floors": (stages,), "plants": (plants, width)}
    centres = max(np.size(tensors.get("centres", ())) // width, 1)
    return found | {"stages": (stages, width, width), "centres": (centres, width)}


def opinion(check: Check, tensors: Tensors, query: Query) -> Opinion:
    cloud, encoding, columns = Cloud(tensors), query.encoding, query.encoding.of("number")

    def moved(rows: dict[str, Any]) -> dict[str, Any]:
        centre = cloud.nearest_centre(offsets := cloud.offsets(encoding, rows))
        values = (cloud.restored(offsets - centre) + centre + tensors["centre"]).astype(np.float64)
        return {
            column.name: values[:, at : at + 1].reshape(-1) * scale.spread + scale.centre
            for at, column in enumerate(columns)
            for scale in encoding.scales[column.name]
        }

    offsets, width = cloud.offsets(encoding, query.rows), len(columns)
    own = offsets - cloud.nearest_centre(offsets)
    far = cloud.distances(own) > width + math.sqrt(2 * width)
    odd = np.max(np.abs(cloud.surprises(own)), axis=1) > _ODD
    scores = query.rescored(far & odd, moved)
    if query.is_numeric:
        risk = np.abs(query.scores - scores).reshape(-1)
    else:
        risk = np.maximum(of_answers(centred(query.scores - scores), query.scores), 0) / _LOGITS
    return Opinion(risk, scores, cloud.at_plants(offsets))
