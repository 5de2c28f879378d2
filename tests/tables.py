"""Made-up rows for the learner's tests, and a way to train on them."""

from dataclasses import replace

import numpy as np

from assay.simulation import release_alone, simulate
from assay_core.data.manifest import Column
from assay_core.models.task import Task
from assay_core.privacy.accounting import cost_of
from assay_core.privacy.allocator import BudgetAllocator
from assay_core.privacy.pooled import RowCounts
from assay_core.workflows.state import answered

FAULTS = {
    "bearing": "rumble grinding race squeal",
    "leak": "drip puddle seal wet",
    "motor": "winding tripped current smoke",
}
IDLE = "the pump on line was checked by night shift after a call from control room"


def strings(values):
    return np.array([None if value is None else str(value) for value in values], object)


def pumps(seed, rows=1_500):
    """Numbers, a category and a note. `power` bends with `speed`, and the note tells `fault`."""
    random = np.random.default_rng(seed)
    speed, pressure = random.normal(1500, 150, rows), random.normal(1013, 6, rows)
    make, fault = random.choice(["Ax", "By"], rows), random.choice(list(FAULTS), rows)
    power = 90 + 4 * ((speed - 1500) / 150) ** 2 + (pressure - 1013) + 8 * (make == "Ax")
    notes = [
        " ".join([*random.choice(IDLE.split(), 6), *random.choice(FAULTS[name].split(), 2)])
        for name in fault
    ]
    return {
        "speed": speed,
        "pressure": pressure,
        "make": strings(make),
        "note": strings(notes),
        "power": power + random.normal(0, 0.5, rows),
        "fault": strings(fault),
        "state": strings(np.where(np.abs(speed - 1500) > 150, "off", "on")),
    }


def column(name, rows, **facts):
    values = rows[name]
    if values.ndim > 1:
        return Column(name=name, type="array", shape=values.shape[1:])
    kind = "text" if name == "note" else "category" if values.dtype == object else "number"
    return Column(name=name, type=kind, **facts)


def task_of(rows, target, features, labels=(), epsilon=4, **options):
    return Task(
        target=column(target, rows, categories=labels),
        features=tuple(column(name, rows) for name in features),
        epsilon=epsilon,
        **options,
    )


def train(providers, target, features, **options):
    return simulate(task_of(providers[0], target, features, **options), providers).model


def surveyed(asking, rows, epsilon=1.0):
    """What `asking(allocator)` finds in one provider's rows, whose number is known."""
    count = float(len(next(iter(rows.values()))))
    steps = asking(BudgetAllocator(cost_of(epsilon), RowCounts((count,), 1.0), "gaussian"))

    def counted(step):
        return replace((yield step), rows=count)

    return release_alone(answered(steps, counted), rows, epsilon)
