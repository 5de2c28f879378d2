"""Prediction intervals: what a model file says about how far the truth lies from a prediction."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from assay_core.base.exact import Floats
from assay_core.models.anomalies import ANOMALIES
from assay_core.models.header import Header

LEVEL = 0.9
"""The share of rows whose truth an interval should hold."""

_ALIKE = "All rows get the same width, so it is too narrow for rows that are hard to predict."


@dataclass(frozen=True)
class Intervals:
    """A model's prediction interval, or the reason why it has none."""

    offsets: tuple[float, float] | None
    """Added to a prediction, they give the interval's ends."""
    note: str
    limits: tuple[float, float] | None = None
    """The target's declared range."""

    @classmethod
    def of(cls, header: Header) -> Intervals | None:
        """None for a model that predicts labels, or that scores anomalies."""
        if header.target.scale is None or header.head == ANOMALIES.head:
            return None
        try:
            offsets, note = _stored(header.about)
            low, high = map(float, offsets or (0, 0))
            if not (low <= high and math.isfinite(high - low)):
                raise ValueError(offsets)
        except (LookupError, TypeError, ValueError, AttributeError):
            return cls(None, "No intervals: the model file's record of its errors is damaged.")
        anchored = header.history and header.history.anchored
        target = header.history.target if header.history and anchored else header.target.column
        return cls((low, high) if offsets else None, note, target.range)

    def around(self, predictions: Floats) -> Floats | None:
        """(rows, 2): each interval's lower and upper end."""
        if self.offsets is None:
            return None
        ends: Floats = predictions[:, None] + np.array(self.offsets)
        return ends.clip(*self.limits) if self.limits else ends


def _stored(about: dict[str, Any]) -> tuple[Any, str]:
    if adaptation := about.get("adaptation"):
        if not (quantiles := adaptation["residual_quantiles"]):
            return None, "No intervals: the model was adapted to too few rows."
        return (quantiles["0.05"], quantiles["0.95"]), (
            f"The intervals hold about {LEVEL:.0%} of rows like those that the model was adapted "
            f"to. {_ALIKE}"
        )
    quality = about.get("quality") or {}
    if (found := quality.get("prediction_interval")) is None:
        return None, (
            "No intervals: the model file does not record the sizes of its errors. Models of Assay "
            "0.1.0 and joins do not. `assay adapt` measures them on your own rows."
        )
    if reason := found.get("reason"):
        return None, f"No intervals. {reason} `assay adapt` measures them on your own rows."
    elsewhere = (
        "Those plants differ, so at any one plant, and above all at another, they can hold far "
        "fewer"
        if quality.get("new_plant")
        else "On other machines, or at a plant that differs, they can hold far fewer"
    )
    least, most = found["coverage"]
    return found["offsets"], (
        f"The intervals hold about {LEVEL:.0%} ({least:.0%} to {most:.0%}) of the rows of the "
        f"plants that trained, taken together. {elsewhere}: check with `assay evaluate`. {_ALIKE}"
    )
