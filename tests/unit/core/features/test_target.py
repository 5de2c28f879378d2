"""Finding labels that the request does not name."""

import numpy as np
import pytest

from assay_core.features.target import classes
from tests.noise import seeded
from tests.tables import column, strings, surveyed


def searched(counts):
    """The labels found among rows with these counts, and the share of the budget that is left."""
    rows = {"fault": strings(np.repeat([f"f{at:02}" for at in range(len(counts))], counts))}

    def asking(allocator):
        before = allocator.left.mu2
        target = yield from classes(column("fault", rows), allocator)
        return len(target.shares), allocator.left.mu2 / before

    with seeded(0):
        return surveyed(asking, rows)


@pytest.mark.parametrize(
    ("counts", "least_left"),
    [([200] * 20, 0.9), ([2_000, 2_000, 90], 0.8), ([900, 500, *[70] * 6], 0.5)],
    ids=["many even labels", "one rare label", "many rare labels"],
)
def test_all_are_found_for_a_share_that_fits_their_rows(counts, least_left):
    found, left = searched(counts)
    assert found == len(counts)
    assert left > least_left
