"""The measures of real joins, each as a `Sum`, so that the checks of other jobs apply to them."""

from functools import cache, partial

import numpy as np

from assay.simulation import Simulation
from assay_core.data.manifest import Column
from assay_core.privacy.joint import SharedSums
from assay_core.privacy.steps import Examples, Outer, Sum
from assay_core.workflows.joins.task import JoinTask, Owner
from tests.noise import seeded
from tests.privacy_audit.jobs import COLUMNS, ordinary

JOINS = {"power": [["shift"], ["heat"]], "state": [[], ["heat", "power"], ["shift"]]}


@cache
def join_steps(target):
    groups, lot, steps = JOINS[target], Column(name="lot", type="category"), []
    task = JoinTask(
        workflow="join",
        join="lot",
        epsilon=32,
        target=COLUMNS[target],
        features=[COLUMNS[name] for group in groups for name in group],
        owners=[Owner(dataset=f"{at:064}", id=lot, features=own) for at, own in enumerate(groups)],
    )
    rows, ids = ordinary(400, 0), np.array([str(number) for number in range(400)], object)
    owners = [
        Examples({"lot": ids} | {column.name: rows[column.name] for column in task.columns_at(one)})
        for one in task.datasets
    ]
    with seeded(0), Simulation(task, owners) as simulation:
        collect = simulation.collect
        simulation.collect = lambda call, at: steps.extend(_sums(call.step)) or collect(call, at)
        simulation.run()
    return steps


def _sums(step):
    if isinstance(step, Sum):
        yield step
    elif isinstance(step, SharedSums):
        yield from step.own.values()
        for side in (side for product in step.products for side in (product.left, product.right)):
            yield Sum(step.name, partial(_flat, side), side.depth * side.width, 1.0, step.cost)


def _flat(factor, examples):
    vectors = np.array(factor.measure(examples), float)
    return [Outer(vectors.reshape(len(examples), factor.depth * factor.width))]
