"""Skewed numbers are found by the scale search, and straightened."""

import numpy as np
import pytest
from scipy import stats

from assay_core.features.encoding import survey
from assay_core.features.skew import unskewed
from tests.noise import seeded
from tests.tables import column, surveyed

NORMAL = np.random.default_rng(0).normal(size=20_000)
ROWS = {"even": 50 + NORMAL, "long": np.exp(NORMAL), "capped": 100 - np.exp(NORMAL), "y": NORMAL}


@pytest.fixture(scope="module")
def encoding():
    *features, target = (column(name, ROWS) for name in ROWS)
    with seeded(0):
        return surveyed(lambda allocator: survey(features, target, allocator, None), ROWS)[0]


def test_a_log_normal_column_becomes_close_to_its_logarithm(encoding):
    plain, straight = encoding.table(ROWS)[:, 1], unskewed(encoding, ROWS)[:, 1]
    assert np.corrcoef(plain, NORMAL)[0, 1] < 0.9 < 0.96 < np.corrcoef(straight, NORMAL)[0, 1]
    assert abs(stats.skew(straight)) < stats.skew(plain) / 2


def test_an_even_column_stays_and_every_column_keeps_its_order(encoding):
    plain, straight = encoding.table(ROWS), unskewed(encoding, ROWS)
    assert encoding.scales["capped"][0].skew < 0
    np.testing.assert_array_equal(straight[:, 0], plain[:, 0])
    ordered = np.take_along_axis(straight, np.argsort(plain, axis=0), axis=0)
    assert np.diff(ordered, axis=0).min() > -1e-5


def test_a_missing_number_counts_as_the_median(encoding):
    missing = {name: np.array([np.nan]) for name in ROWS}
    np.testing.assert_allclose(unskewed(encoding, missing), 0, atol=1e-6)
