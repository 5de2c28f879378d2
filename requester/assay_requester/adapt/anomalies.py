"""A model of anomalies at one plant's operating point."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from assay_core.base.errors import InputError
from assay_core.base.exact import Floats
from assay_core.base.frozen import Frozen
from assay_core.data.conforming import conform
from assay_core.data.manifest import Column
from assay_core.data.reading import read_table
from assay_core.models.adapted import NOTICE
from assay_core.models.anomalies import own_point
from assay_core.models.anomalies.normal import Normal, readings
from assay_core.models.anomaly_evaluation import share_of
from assay_core.models.model import Model

_FEWEST_ROWS = 20


class OwnReport(Frozen):
    """What setting the operating point changed, on the rows that set it."""

    measure: str = "alarms"
    rows: int
    shared: dict[str, Any] | None
    """The share of these rows that raised an alarm before, with its interval."""
    adapted: dict[str, Any] | None
    threshold: float
    own_threshold: bool
    summary: str
    notice: str = NOTICE


@dataclass(frozen=True)
class OwnOperatingPoint:
    """A model of anomalies for one plant, and its report."""

    model: Model
    report: OwnReport


def own_readings(own: Any, sensors: Sequence[Column]) -> Floats:
    """The rows that have a reading."""
    values: Floats = readings(sensors, conform(read_table(own), sensors))
    values = values[~np.isnan(values).all(axis=1)]
    if len(values) < _FEWEST_ROWS:
        raise InputError(
            "too_few_rows",
            f"An operating point needs {_FEWEST_ROWS} rows of normal running, not {len(values)}.",
        )
    return values


def at_own_point(model: Model, own: Any) -> OwnOperatingPoint:
    """`own` holds rows of normal running: a file, a data frame or a list of records."""
    values, shared = own_readings(own, model.features), Normal.of(model.header, model.tensors)
    rate = shared.settings.false_alarms
    found = own_point.own_point(shared, values, rate)
    before, after = (
        each.scores(values) > each.settings.threshold for each in (shared, found.normal)
    )
    threshold = (
        f"The threshold was set on them, for {100 * rate:.3g}% of false alarms."
        if found.own_threshold
        else f"They are too few to set a threshold for {100 * rate:.3g}% of false alarms, so the "
        "shared one stays, and the rate here is not known."
    )
    report = OwnReport(
        rows=len(values),
        shared=share_of(before),
        adapted=share_of(after),
        threshold=found.normal.settings.threshold,
        own_threshold=found.own_threshold,
        summary=f"Of your {len(values):,} rows, {before.sum():,} raised an alarm before, and "
        f"{after.sum():,} do at your own operating point. {threshold}",
    )
    about = {"own_operating_point": report.model_dump(mode="json"), "notice": NOTICE}
    adapted = Model(found.normal.header(model.features), model.tensors).described(about)
    return OwnOperatingPoint(adapted, report)
