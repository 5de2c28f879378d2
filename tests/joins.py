"""Made-up lots, and their columns split between owners."""

import numpy as np
import pandas as pd

from assay_core.data.manifest import Column
from assay_core.workflows.joins.task import JoinTask, Owner


def lots(count, seed=0):
    """`defects` follows mostly from the supplier's `heat`, which is best near 200."""
    random = np.random.default_rng(seed)
    heat, speed, moisture = random.normal(size=(3, count))
    line = random.choice(["north", "south"], count)
    defects = 50 + 6 * heat + 2 * heat**2 + 3 * speed + 2 * moisture + 4 * (line == "north")
    defects += random.normal(size=count)
    frame = {
        "lot": [f"Lot-{seed}x{number:06}" for number in range(count)],
        "heat": 200 + 10 * heat,
        "speed": 3 + speed / 10,
        "moisture": 40 + 5 * moisture,
        "line": line,
        "defects": defects,
        "verdict": np.where(defects > 53, "fail", "pass"),
        "grade": np.array(["a", "b", "c"])[np.digitize(defects, [49, 57])],
    }
    return pd.DataFrame(frame).round(6)


def split(frame, target, features, **options):
    """A task and each owner's rows. In `features`, a slash stands between two owners."""
    groups = [group.split() for group in features.split("/")]

    def column(name):
        return Column(name=name, type="number" if frame[name].dtype.kind == "f" else "category")

    task = JoinTask(
        workflow="join",
        join="lot",
        target=column(target),
        features=[column(name) for group in groups for name in group],
        owners=[
            Owner(dataset=f"{at:064}", id=column("lot"), features=group)
            for at, group in enumerate(groups)
        ],
        **options,
    )
    names = [["lot", *group, *[target] * (at == 0)] for at, group in enumerate(groups)]
    return task, [rows_of(frame[own].sample(frac=1, random_state=len(own))) for own in names]


def rows_of(frame):
    return {
        name: values.to_numpy(float)
        if values.dtype.kind == "f"
        else np.array([None if pd.isna(value) else value for value in values], object)
        for name, values in frame.items()
    }
