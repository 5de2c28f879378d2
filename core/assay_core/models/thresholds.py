"""Answering by a threshold on a probability, and the precision and recall to expect from it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay_core.base.errors import InputError
from assay_core.base.exact import Floats
from assay_core.data.names import label_key
from assay_core.data.warnings import listed
from assay_core.features.target import FLAGS, Target, positions
from assay_core.models.anomalies import ANOMALIES
from assay_core.models.header import Header

DOMINANT = 0.8
"""Beside a label with this share of the rows, the others are rare."""
_Z_95 = 1.96
_UNMEASURED = {"value": None, "interval": None}


def default_flagged(target: Target) -> tuple[int, ...]:
    """The labels that a threshold looks for unless one is named. Empty where none suggests itself.

    They are the rare labels if there are any, or else the "yes" of a flag, or the rarer of two.
    """
    labels, commonest = target.column.categories, int(np.argmax(target.shares))
    keys = [label_key(label) for label in labels]
    if target.shares[commonest] < DOMINANT:
        if len(labels) > 2:
            return ()
        if yes := next((yes for no, yes in FLAGS if {no, yes} == set(keys)), None):
            return (keys.index(yes),)
    return tuple(at for at in range(len(labels)) if at != commonest)


@dataclass(frozen=True)
class Threshold:
    """Answer with a flagged label wherever the flagged labels together are this likely."""

    header: Header
    probability: float
    flagged: tuple[int, ...]

    @classmethod
    def of(cls, header: Header, probability: float | None, label: str | None) -> Threshold | None:
        labels = header.target.column.categories
        if probability is None:
            if label is not None:
                raise InputError("bad_threshold", "A label is named, but no threshold for it.")
            return None
        if header.head == ANOMALIES.head:
            raise InputError(
                "bad_threshold",
                "A model of anomalies has its own threshold. For another, compare its scores.",
            )
        if not labels:
            raise InputError(
                "bad_threshold",
                f"A threshold is for labels, and {header.target.column.name!r} is a number.",
            )
        if not 0 < probability < 1:
            raise InputError(
                "bad_threshold", f"A threshold lies between 0 and 1, and {probability:g} does not."
            )
        flagged = default_flagged(header.target)
        if label is not None:
            at = int(positions(np.array([str(label)], object), labels)[0])
            flagged = (at,) if at >= 0 else ()
        if not flagged:
            raise InputError(
                "bad_threshold",
                f"Name the label that the threshold is for (--label): one of {listed(labels)}.",
            )
        return cls(header, probability, flagged)

    def choices(self, outputs: Floats) -> NDArray[np.intp]:
        """Each row's label: the likeliest on its side of the threshold."""
        flagged = np.isin(np.arange(outputs.shape[1]), self.flagged)
        reached = outputs[:, flagged].sum(axis=1) >= self.probability
        return np.asarray(np.where(flagged == reached[:, None], outputs, -1).argmax(axis=1))

    def report(self, outputs: Floats, truth: NDArray[Any] | None) -> dict[str, Any]:
        """The figures on these rows if any has a label, or else those that the job measured."""
        labels = self.header.target.column.categories
        names = [labels[at] for at in self.flagged]
        raised = np.isin(self.choices(outputs), self.flagged)
        found = {
            "probability": self.probability,
            "labels": names,
            "flagged_rows": int(raised.sum()),
        }
        codes = np.full(len(outputs), -1) if truth is None else positions(truth, labels)
        if (codes == -1).all():
            return found | self._released(names)
        positive = np.isin(codes, self.flagged)
        hits = int((raised & positive).sum())
        return found | {
            "source": "file",
            "precision": _wilson(hits, int((raised & (codes != -1)).sum())),
            "recall": _wilson(hits, int(positive.sum())),
        }

    def _released(self, names: list[str]) -> dict[str, Any]:
        try:
            stored = self.header.about["quality"]["thresholds"]
            points = stored["points"] if stored["labels"] == names else []
            figures = {name: self._between(points, name) for name in ("precision", "recall")}
        except (LookupError, TypeError, ValueError):  # The job did not measure them.
            figures = {"precision": dict(_UNMEASURED), "recall": dict(_UNMEASURED)}
        known = any(figure["value"] is not None for figure in figures.values())
        return {"source": "job" if known else None, **figures}

    def _between(self, points: list[dict[str, Any]], name: str) -> dict[str, Any]:
        """Between two measured thresholds, the interval spans those of both."""
        lower = [point for point in points if point["threshold"] <= self.probability][-1]
        upper = next((point for point in points if point["threshold"] >= self.probability), None)
        if upper is None or None in (values := [lower[name]["value"], upper[name]["value"]]):
            return dict(_UNMEASURED)
        value = np.interp(self.probability, [lower["threshold"], upper["threshold"]], values)
        ends = [float(end) for point in (lower, upper) for end in point[name]["interval"]]
        return {"value": float(value), "interval": [min(ends), max(ends)]}


def _wilson(hits: int, rows: int) -> dict[str, Any]:
    """A share with Wilson's 95% interval. SciPy has one, but takes a second to import."""
    if not rows:
        return dict(_UNMEASURED)
    square = _Z_95 * _Z_95
    centre = (hits + square / 2) / (rows + square)
    reach = _Z_95 * math.sqrt(hits * (rows - hits) / rows + square / 4) / (rows + square)
    share = hits / rows
    return {
        "value": share,
        "interval": [min(max(centre - reach, 0.0), share), max(min(centre + reach, 1.0), share)],
    }
