"""One release counts the rows in each bin. Each round then moves a bin by its mean residual."""

import numpy as np

from assay_core.models.gradients import of_huber
from assay_core.models.header import Header
from assay_core.models.learner import Head
from assay_core.models.model import Model
from assay_core.privacy.steps import Outer, Sum
from tests.unit.core.models.staircase.predicting import bins

EDGES = [-6, -2, -1.5, -1, -0.5, 0.5, 1, 1.5, 2, 6]
BINS = len(EDGES) - 1


def array_width(task):
    return 0


def prepare(task, encoding, target, allocator):
    header = Header(target=target, encoding=encoding, head="staircase", settings={"edges": EDGES})
    pooled = yield allocator.sum(
        "bins", lambda examples: [Outer(bins(header, examples))], BINS, 1, error=0.001, most=0.1
    )
    return Staircase(header, np.maximum(pooled.total / pooled.rows, 0.02), allocator.left)


class Staircase:
    """Its state is the bins' heights."""

    rounds, parameter_groups, bias_indices = 5, (), np.array([BINS])
    head = Head(bias_indices, np.arange(BINS)[None])

    def __init__(self, header, shares, budget):
        self.header, self.shares, self.cost = header, shares, budget.share(1 / self.rounds)

    def start(self):
        return np.zeros(BINS)

    def step(self, heights):
        def measure(examples):
            held, truth = bins(self.header, examples), self.header.target.truth(examples)
            residuals = of_huber(held @ heights[:, None], truth, 1)
            return [Outer(held * residuals), Outer(residuals)]

        return Sum("residuals", measure, BINS + 1, 1.5, self.cost)

    def advance(self, heights, update):
        return heights - update.total[:BINS] / update.rows / self.shares

    def model(self, heights):
        levels, heights = np.arange(BINS, dtype=np.int32), heights[:, None].astype(np.float32)
        return Model(self.header, {"levels": levels, "heights": heights})
