"""What a job says of its model: its operating points, and how well its rate is known."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from assay_core.data.manifest import Column
from assay_core.models.anomalies.normal import FAR, Settings
from assay_core.privacy.pooled import Noisy
from assay_core.workflows.anomalies.threshold import Calibration
from assay_core.workflows.statistics.intervals import Z, figure
from assay_core.workflows.statistics.report import Figure


def report(
    sensors: Sequence[Column],
    settings: Settings,
    found: Calibration,
    rows: Noisy,
    unplaced: Sequence[str],
    unchecked: Sequence[str],
) -> dict[str, Any]:
    names, asked = [sensor.name for sensor in sensors], settings.false_alarms
    alarms, near = _share(found.near + found.far, rows), _share(found.near, rows)
    far = _share(found.far, rows)
    lines = [_rates(asked, alarms, near, far)]
    if unplaced:
        lines.append(
            f"No operating point was found for {', '.join(unplaced)}, and the rate does not hold "
            "there. Such a plant sets its own with `assay adapt MODEL FILE`."
        )
    if unchecked:
        lines.append(
            f"The rows of {', '.join(unchecked)} are too few to show whether the operating point "
            "fits there. `assay adapt MODEL FILE` sets it from a plant's own rows."
        )
    return {
        "threshold": settings.threshold,
        "false_alarms": {"asked": asked, **near.model_dump(mode="json")},
        "far_out": far.model_dump(mode="json"),
        "alarms": alarms.model_dump(mode="json"),
        "operating_points": [
            {
                "plants": list(point.plants),
                "centres": dict(zip(names, point.centres, strict=True)),
                "spreads": dict(zip(names, point.spreads, strict=True)),
            }
            for point in settings.points
        ],
        "without_operating_point": list(unplaced),
        "summary": " ".join(lines),
    }


def _share(share: Noisy, rows: Noisy) -> Figure:
    """A 95% interval that covers the count's noise, the row count's, and sampling."""
    value = min(max(share.value, 0.0), 1.0)
    sampling = max(value, 1 / rows.value) / rows.value
    counting = value * value * rows.variance / (rows.value * rows.value)
    margin = Z * math.sqrt(share.variance + sampling + counting)
    found = figure(value, max(value - margin, 0.0), min(value + margin, 1.0))
    return found if value > margin else Figure(interval=found.interval)


def _rates(asked: float, alarms: Figure, near: Figure, far: Figure) -> str:
    low, high = near.interval or (0.0, 1.0)
    said = f"False alarms on the plants' rows: {_spelt(near)}, where {_percent(asked)} "
    said += "was asked for."
    if high < asked / 2 or low > 2 * asked:
        said += " The threshold misses that rate, as it does where many rows have one score."
    elif low < asked / 2 or high > 2 * asked:
        said += " The noise leaves open whether it is within half to twice of that."
    if far.value:
        said += (
            f" A further {_spelt(far)} score over {FAR:g} times the threshold, and were taken for "
            f"true anomalies. If they are normal, false alarms are {_spelt(alarms)}."
        )
    return f"{said} On other machines or in other seasons the rate can differ."


def _spelt(share: Figure) -> str:
    low, high = share.interval or (0.0, 1.0)
    if share.value is None:
        return f"at most {_percent(high)}"
    return f"{_percent(share.value)} ({_percent(low)} to {_percent(high)})"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
