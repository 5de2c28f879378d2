"""Made-up plants whose rows are series, and jobs on them."""

import numpy as np
import pandas as pd

from assay.simulation import Simulation
from assay_core.data.manifest import Column
from assay_core.data.series import Series
from assay_core.models.model import Model
from assay_core.models.task import Task
from assay_core.privacy.steps import Examples
from tests.noise import seeded

START = 1_700_006_400
"""A midnight."""
TIME, CYCLE = Column(name="time", type="time"), Column(name="cycle", type="number")
LOAD, HEAT = (Column(name=name, type="number") for name in ("load", "heat"))
SHAKE, STATE = Column(name="shake", type="number"), Column(name="state", type="category")


def mill(seed, days=40, step=900):
    """Its load jumps at the start of the day shift, and wanders slowly around that."""
    random = np.random.default_rng(seed)
    time = START + np.arange(0, days * 86_400, step, dtype=float)
    wander = pd.Series(random.normal(0, 20, len(time))).ewm(halflife=21_600 / step).mean()
    load = 30 + 40 * (np.abs(time % 86_400 / 3_600 - 11.9) < 4) + wander.to_numpy()
    load += random.normal(0, 1, len(time))
    return pd.DataFrame({"time": time, "load": load, "heat": random.normal(20, 3, len(time))})


def pumps(seed, count=12, cycles=300):
    """A worn pump shakes more, around the same mean. One row hardly shows that."""
    random = np.random.default_rng(seed)
    worn = np.repeat(np.arange(count * cycles // 100) % 2, 100).astype(bool)
    return pd.DataFrame(
        {
            "pump": np.repeat([f"p{seed}-{at}" for at in range(count)], cycles),
            "cycle": np.tile(np.arange(1.0, cycles + 1), count),
            "shake": random.normal(0, np.where(worn, 2.5, 1.0)),
            "state": np.where(worn, "worn", "sound"),
        }
    )


def forecast(horizon="1h", **options):
    options = {"features": (HEAT, TIME), "series": Series(time=TIME), "epsilon": 2} | options
    return Task(target=LOAD, horizon=horizon, **options)


def windowed(window=12, in_units=False, **options):
    series = Series(time=CYCLE, names=("pump",), in_units=in_units)
    options = {"epsilon": 4, "series": series} | options
    return Task(target=STATE, features=(SHAKE,), window=window, **options)


def rows_of(frame):
    return {
        name: values.to_numpy(float if values.dtype.kind in "if" else object)
        for name, values in frame.items()
    }


def trained(task, frames, unit=None, seed=0, **options):
    """The model, as its file gives it back."""
    units = unit and [pd.factorize(frame[unit])[0] for frame in frames]
    providers = [Examples(rows_of(frame)) for frame in frames]
    with seeded(seed), Simulation(task, providers, units=units, **options) as job:
        return Model.from_bytes(job.run().model.to_bytes())
