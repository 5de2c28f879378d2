"""The certificates of a table's answers, for a family whose models vote."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from assay_core.base.exact import Floats
from assay_core.features.arrays import Tensors
from assay_core.models.header import Header
from assay_core.models.registry import HEADS
from assay_core.privacy.steps import Examples


class _Certifying(Protocol):
    def certificates(self, header: Header, tensors: Tensors, examples: Examples) -> dict[str, Any]:
        """`certified` for each row, and for a number the (rows, 2) `certified_intervals`."""


@dataclass(frozen=True)
class Certificates:
    """For each row, the hostile organisations or poisoned rows that its answer withstands."""

    counts: NDArray[np.int64]
    intervals: Floats | None
    """For a number, (rows, 2): what so many cannot move the answer out of."""

    def columns(self) -> dict[str, list[Any]]:
        """By the fields of a prediction."""
        found = {"certified": self.counts, "certified_intervals": self.intervals}
        return {name: values.tolist() for name, values in found.items() if values is not None}


def certify(header: Header, tensors: Tensors, examples: Examples) -> dict[str, Any]:
    """By the fields of a prediction, as arrays or as tensors of a graph. Most models have none."""
    if not HEADS[header.head].votes:
        return {}
    return cast(_Certifying, header.predicting).certificates(header, tensors, examples)


def with_certificates(
    header: Header, parts: Iterable[tuple[Floats, dict[str, Any]]]
) -> tuple[Floats, Certificates | None]:
    """Join the parts' outputs, and what `certify` gave for each."""
    values = [np.zeros(0 if header.target.scale else (0, header.target.outputs))]
    counts, ends = [np.zeros(0, np.int64)], [np.zeros((0, 2))]
    for outputs, found in parts:
        values.append(outputs)
        counts.append(found.get("certified", counts[0]))
        ends.append(found.get("certified_intervals", ends[0]))
    answers, intervals = np.concatenate(values), np.concatenate(ends)
    if not HEADS[header.head].votes:
        return answers, None
    if not header.target.scale:
        return answers, Certificates(np.concatenate(counts), None)
    # Scaling the median there and back can round it just past an end that it equals.
    return answers.clip(*intervals.T), Certificates(np.concatenate(counts), intervals)
