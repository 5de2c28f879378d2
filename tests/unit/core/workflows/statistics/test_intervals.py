"""The intervals' own arithmetic, on normal noise."""

import numpy as np
import pytest
from scipy.stats import norm

from assay_core.privacy.pooled import Noisy
from assay_core.workflows.statistics.intervals import (
    FALSE_ALARM_RATE,
    count_figure,
    figure,
    share_figure,
    standing_out,
)


@pytest.mark.parametrize(("part", "rest"), [(0, 900), (30, 900), (450, 450), (900, 0)])
def test_a_share_holds_the_truth(part, rest):
    draws = np.random.default_rng(0).normal([part, rest], 40, (1_500, 2)).tolist()
    found = [share_figure(Noisy(a, 1_600), Noisy(b, 1_600)).interval for a, b in draws]
    assert np.mean([low <= part / (part + rest) <= high for low, high in found]) > 0.94


@pytest.mark.parametrize("among", [1, 3, 10, 11, 100, 1_000])
def test_noise_alone_stands_out_no_more_often_than_is_stated(among):
    assert standing_out(Noisy(norm.isf(FALSE_ALARM_RATE / among), 1), among) is None
    assert standing_out(Noisy(5.3, 1), among)


@pytest.mark.parametrize("truth", [1.5, 2.5, 3.5, 5])
def test_a_count_that_was_named_by_luck_still_holds_the_truth(truth):
    counts = (Noisy(100 * value, 1e4) for value in truth + norm.ppf(np.arange(1, 5_000) / 5_000))
    named = [count_figure(count, z).interval for count in counts if (z := standing_out(count, 1))]
    assert np.mean([low <= 100 * truth <= high for low, high in named]) > 0.945


def test_rounding_keeps_the_digits_of_a_value_far_from_zero_and_only_widens():
    found = figure(1e9 + 0.123456, 1e9 + 0.012345, 1e9 + 0.234561)
    assert (found.value, found.interval) == (1000000000.12, (1000000000.01, 1000000000.24))


def test_a_count_that_may_be_zero_has_only_a_bound():
    assert count_figure(Noisy(15, 100)).model_dump() == {"value": None, "interval": (0, 35)}
