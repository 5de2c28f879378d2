"""The screening finds what matters among many columns, and `auto` grows with the signal."""

import numpy as np
import pytest

from assay_core.features.encoding import Encoding
from assay_core.features.relevance import survey_table
from assay_core.features.scaling import Scale
from assay_core.features.target import Target
from assay_core.privacy.steps import Examples
from tests.noise import seeded
from tests.tables import column, strings, surveyed, train

NAMES = [f"x{at}" for at in range(16)]
UNIT = Scale(centre=0, spread=1)


def rows_of(count, seed=0):
    x = np.random.default_rng(seed).normal(size=(len(NAMES), count))
    y = (x[3] * x[11] + np.cos(2 * x[7])) / 1.2
    return dict(zip(NAMES, x, strict=True)) | {"y": y, "label": strings(y > 0)}


def screened(rows, name):
    features = [column(feature, rows) for feature in NAMES]
    encoding = Encoding(features=features, scales=dict.fromkeys(NAMES, (UNIT,)), categories={})
    target = Target(column=column("y", rows), scale=UNIT)
    if name == "label":
        target = Target(
            column=column(name, rows, categories=("False", "True")), shares=(0.45, 0.55)
        )
    with seeded(0):
        return surveyed(lambda allocator: survey_table(encoding, target, allocator), rows)


@pytest.mark.parametrize("target", ["y", "label"])
def test_a_product_and_a_curve_are_found_though_no_straight_line_shows_them(target):
    rows = rows_of(6_000)
    rows[target][::20] = np.nan if target == "y" else None
    found = screened(rows, target)
    assert set(np.argsort(found.weights)[-3:]) == {3, 7, 11}
    assert set(found.pairs[:, found.strengths.argmax()]) == {3, 11}
    assert found.curves.argmax() == 7
    assert found.weights.min() > 0


def test_few_rows_are_not_screened():
    found = screened(rows_of(800), "y")
    assert not found.strengths.size
    assert np.ptp(found.weights) == 0


def test_auto_takes_trees_once_the_signal_pays_for_them_and_fits_the_product():
    providers, test = [rows_of(2_000, seed) for seed in (1, 2)], rows_of(2_000, 3)
    with seeded(0):
        weak, strong = (train(providers, "y", NAMES, epsilon=epsilon) for epsilon in (1, 8))
    assert not weak.header.recipe.trees
    assert strong.header.recipe.trees
    errors = [np.abs(model.outputs(Examples(test)) - test["y"]).mean() for model in (weak, strong)]
    constant = np.abs(test["y"] - np.median(test["y"])).mean()
    assert errors[1] < min(errors[0], constant / 3) and errors[0] < constant / 2
