"""`--model trees`, and the trees among the features of `auto`."""

import numpy as np
import pytest

from assay.simulation import simulate
from assay_core.base.errors import InputError
from assay_core.models.linear.descent import Descent
from assay_core.models.model import Model
from assay_core.models.planning import check
from assay_core.models.trees.leaves import LeafDescent
from assay_core.privacy.steps import Examples
from tests.noise import seeded
from tests.tables import strings, task_of, train
from tests.unit.requester.test_export import assert_same

FEATURES = ["wear", "heat", "make"]


def machines(seed, count=1_000):
    """Both targets are steps. `wear` has a long tail."""
    random = np.random.default_rng(seed)
    wear, heat = random.lognormal(0, 1, count), random.normal(300, 5, count)
    make = random.choice(["Ax", "By", "Cz"], count)
    state = np.where(wear > 2, "worn", np.where((heat > 300) & (make != "Ax"), "hot", "sound"))
    cost = 10 * (wear > 2) + 6 * (state == "hot") + random.normal(0, 0.3, count)
    return {
        "wear": wear,
        "heat": heat,
        "make": strings(make),
        "state": strings(state),
        "cost": cost,
    }


PROVIDERS, TEST = [machines(seed) for seed in range(3)], machines(9)


@pytest.fixture(scope="module", params=[("cost", False), ("state", True)], ids=str)
def model(request):
    target, sealed = request.param
    task = task_of(TEST, target, FEATURES, model="trees")
    with seeded(0):
        return simulate(task, PROVIDERS, sealed).model


def test_trees_fit_steps_in_open_and_in_sealed_mode(model):
    outputs = Model.from_bytes(model.to_bytes()).outputs(Examples(TEST))
    assert model.header.head == "trees"
    if model.labels:
        assert model.about["sealing"]["fell_back"] is None
        assert (np.array(model.labels)[outputs.argmax(axis=1)] == TEST["state"]).mean() > 0.92
    else:
        constant = np.abs(TEST["cost"] - np.median(TEST["cost"])).mean()
        assert np.abs(outputs - TEST["cost"]).mean() < constant / 3


def exportable(rows):
    return {name: rows[name][:200] for name in FEATURES}


def test_the_export_agrees(model):
    assert_same(model, exportable(TEST))


def test_the_export_of_auto_agrees_where_it_has_trees_and_a_skewed_column():
    with seeded(0):
        model = train(PROVIDERS, "cost", FEATURES, epsilon=8, rounds=4)
    assert model.header.recipe.trees and model.header.encoding.scales["wear"][0].skew > 0.5
    assert_same(Model.from_bytes(model.to_bytes()), exportable(TEST))


def test_the_written_trees_answer_as_the_descent_that_fitted_them(monkeypatch):
    pairs, written = [], LeafDescent.model

    def both(learner, state):
        pairs.append((written(learner, state), Descent.model(learner, state)))
        return pairs[-1][0]

    monkeypatch.setattr(LeafDescent, "model", both)
    with seeded(0):
        train(PROVIDERS[:1], "state", FEATURES, model="trees", epsilon=30, rounds=3)
    trees, linear = pairs[-1]
    assert linear.tensors["dense.directions"].size
    outputs = [model.outputs(Examples(TEST)) for model in (trees, linear)]
    np.testing.assert_allclose(*outputs, atol=1e-4)


def test_trees_shrink_to_the_constant(model):
    flat = Model(model.header, model.header.predicting.shrunk(model.header, model.tensors, 0.0))
    np.testing.assert_allclose(flat.outputs(Examples(TEST))[0], model.baseline, 1e-3)


def test_a_text_is_refused_before_anything_is_spent():
    task = task_of(TEST | {"note": TEST["make"]}, "cost", ["wear", "note"], model="trees")
    with pytest.raises(InputError, match="'note' has the type text"):
        check(task)
