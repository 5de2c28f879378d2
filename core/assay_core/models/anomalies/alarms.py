"""Which rows raise an alarm, and the sensors behind each score."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from assay_core.base.exact import Floats
from assay_core.data.manifest import Rows
from assay_core.features.arrays import Tensors, in_parts
from assay_core.models.anomalies import ANOMALIES
from assay_core.models.anomalies.normal import Normal, readings
from assay_core.models.header import Header

_MOST_SENSORS = 3
_LEAST_SHARE = 0.1
_OUT_OF_RANGE = 3.0
"""In spreads from the usual value."""


@dataclass(frozen=True, eq=False)
class Alarms:
    """A model of anomalies, and some rows that it has scored."""

    header: Header
    normal: Normal
    rows: Rows
    scores: Floats

    @classmethod
    def of(cls, header: Header, tensors: Tensors, rows: Rows, scores: Floats) -> Alarms | None:
        """None for any other kind of model."""
        if header.head != ANOMALIES.head:
            return None
        return cls(header, Normal.of(header, tensors), rows, scores)

    @property
    def raised(self) -> Any:
        return self.scores > self.normal.settings.threshold

    def columns(self) -> dict[str, list[Any]]:
        """Each row's score, the sensors behind it, and an alarm's cause."""
        sensors = self.header.encoding.features
        found = in_parts(self._leading, readings(sensors, self.rows), 2 * len(sensors))
        # Rows share few combinations of sensors, so each is spelt once.
        distinct, which = np.unique(found[:, 1:], axis=0, return_inverse=True)
        names = [[sensors[at].name for at in row if at >= 0] for row in distinct.tolist()]
        causes = np.array(["relation", "range", None])[np.where(self.raised, found[:, 0], 2)]
        return {
            "scores": self.scores.tolist(),
            "sensors": [names[at].copy() for at in which.tolist()],
            "causes": causes.tolist(),
        }

    def _leading(self, values: Floats) -> Any:
        """Whether the first sensor is out of its range, and then the sensors' indices or -1."""
        parts = self.normal.contributions(values)
        order = np.argsort(-parts, axis=1, kind="stable")[:, :_MOST_SENSORS]
        named = np.take_along_axis(parts, order, 1) > _LEAST_SHARE * parts.sum(1, keepdims=True)
        named[:, 0] = True
        ranges = np.take_along_axis(self.normal.deviations(values)[0], order[:, :1], 1)
        return np.hstack([np.abs(ranges) > _OUT_OF_RANGE, np.where(named, order, -1)])
