"""Whether the rows can support a model of anomalies, and the false-alarm rate that is asked for."""

from __future__ import annotations

import math
from collections.abc import Sequence

from assay_core.base.errors import InputError
from assay_core.privacy.accounting import Cost
from assay_core.privacy.row_counts import RowCount
from assay_core.workflows.anomalies.task import AnomalyTask
from assay_core.workflows.feasibility import RowsNeeded

REMEDY = "Raise epsilon, or name fewer sensors."
_SIGNAL_A_SENSOR = 36.0
"""Times the root of the number of sensors, it is the least at which their values can be located."""
_SIGNAL_OF_ALARMS = 3.0
_FEWEST_ALARMS = 5
"""Even without noise, fewer rows above the threshold would say too little of their share."""


def rows_needed(task: AnomalyTask) -> RowsNeeded:
    """Sealed mode needs as many rows, since the operating points are found in the open."""
    for_rate = _SIGNAL_OF_ALARMS / task.false_alarms
    if for_rate < (for_sensors := _signal_for_sensors(task)):
        return RowsNeeded(task, False, for_sensors, REMEDY)
    return RowsNeeded(task, False, for_rate, "A higher rate (--false-alarms) needs fewer rows.")


def require_rows(task: AnomalyTask, cost: Cost, counts: Sequence[RowCount]) -> None:
    """Stop a job whose rows are too few, and name the lowest rate that they would support."""
    RowsNeeded(task, False, _signal_for_sensors(task), REMEDY).require(cost, counts)
    rows = max(math.fsum(count.rows for count in counts), 1.0)
    lowest = max(_SIGNAL_OF_ALARMS * math.sqrt(len(counts)) / cost.mu, _FEWEST_ALARMS) / rows
    if task.false_alarms < lowest:
        raise InputError(
            "too_few_rows",
            f"The plants hold about {rows:,.0f} rows (or units of privacy). At ε = "
            f"{task.epsilon:g} they cannot support a false-alarm rate of {task.false_alarms:g}. "
            f"Ask for --false-alarms {1.1 * lowest:.2g} or more, or raise epsilon.",
        )


def _signal_for_sensors(task: AnomalyTask) -> float:
    return _SIGNAL_A_SENSOR * math.sqrt(len(task.features))
