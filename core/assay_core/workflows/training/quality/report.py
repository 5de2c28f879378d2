"""Plan the report's rows and budget, take its measurements, and put it together."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from assay_core.features.target import Target
from assay_core.models.model import Model
from assay_core.privacy.accounting import Cost
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.row_counts import RowCount
from assay_core.privacy.steps import Mechanism
from assay_core.workflows.training.quality import classification, regression, thresholds
from assay_core.workflows.training.quality.estimates import figure
from assay_core.workflows.training.quality.series import Comparison
from assay_core.workflows.training.quality.summary import summary
from assay_core.workflows.training.quality.sums import Measuring, NoPlantCoveredError, Plants

_LEAST_HELD_OUT, _MOST_HELD_OUT = 0.03, 0.2
_LEAST_ROWS = 400
"""With fewer held-out rows, chance alone makes an interval wide."""
_ROWS_A_NOISE = 65
"""The held-out rows should be this many times the noise in their count."""
_RARE_ROWS_A_NOISE = 25
"""The same, for the held-out rows of rare labels."""
_LEAST_FOR_ERRORS = 0.05
"""Large data gives this share to measuring large errors too, so that more rows show rarer ones.
It adds under 3% to the noise of training."""


def held_out_share(rows: Sequence[float], cost: Cost, labels: Target | None) -> float:
    """As few rows as give a useful interval: a fifth of small data, and 3% of large data."""
    noise = math.sqrt(len(rows)) / cost.mu
    wanted = max(_LEAST_ROWS, _ROWS_A_NOISE * noise)
    if labels and classification.has_rare_labels(labels.shares):
        wanted = max(wanted, max(_RARE_ROWS_A_NOISE * noise, 60) / (1 - max(labels.shares)))
    return min(max(wanted / math.fsum(rows), _LEAST_HELD_OUT), _MOST_HELD_OUT)


def reserve(allocator: BudgetAllocator, labels: Target | None) -> Cost:
    """What the report takes from training, for its measurements on the training rows."""
    if labels is None:
        share = allocator.share_for(2, 1.0, error=0.004, most=0.1)
        return allocator.take(max(share, _LEAST_FOR_ERRORS))
    if classification.has_rare_labels(labels.shares):
        return allocator.take(allocator.share_for(2, 1.0, (1 - max(labels.shares)) / 12, most=0.04))
    return allocator.take(allocator.share_for(2, 1.0, error=0.012, most=0.03))


def assess(
    model: Model,
    counts: Mapping[str, RowCount | None],
    held_out: float,
    mechanism: Mechanism,
    cost: Cost,
    room: Callable[[], Cost],
    for_thresholds: Cost,
    series: Comparison | None = None,
    sampled: float = 1.0,
) -> Measuring[dict[str, Any]]:
    """`counts` names every plant that was not expelled, with its rows in the `sampled` share.

    `cost` is what `reserve` set aside.
    """
    plants = Plants({name: count for name, count in counts.items() if count}, held_out)
    try:
        if series:
            plants = series.plants
            yield from series.measure(cost.share(0.15), room)
            cost = cost.share(0.85)
        if model.labels:
            report = yield from classification.assess(model, plants, cost, room)
            report["thresholds"] = yield from thresholds.assess(
                model, plants, for_thresholds, report["auc"]
            )
        else:
            report = yield from regression.assess(model, plants, mechanism, cost, room)
    except NoPlantCoveredError:
        report = figure(None) | dict.fromkeys(["beats_baseline", "new_plant"])
        report |= {"measure": "accuracy" if model.labels else "mae", "baseline": figure(None)}
        if not model.labels:
            report["prediction_interval"] = {"reason": "No plant reported the model's errors."}
    by_plant = report.get("providers", {})
    values = [found["value"] for found in by_plant.values() if found["value"] is not None]
    report |= {
        "unit": model.target.unit,
        "held_out_rows": max(round(plants.rows(plants.names, "held_out").value), 0),
        "providers": {
            name: {"rows": max(round(count.rows / sampled), 0)} | by_plant.get(name, figure(None))
            for name, count in counts.items()
            if count
        },
        "provider_spread": [min(values), max(values)] if values else None,
        "not_covered": [name for name in counts if name not in plants.names],
    }
    report = series.added_to(report) if series else report
    return report | {"summary": summary(report)}
