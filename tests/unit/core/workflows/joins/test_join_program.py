"""Whole joins in one process, through the real privacy filter and the real encryption."""

import numpy as np
import onnxruntime
import pytest
from pydantic import ValidationError

from assay import explain
from assay.simulation import Simulation, simulate
from assay_core.base.errors import InputError
from assay_core.models.model import Model
from assay_core.privacy.accounting import Cost, epsilon_of
from assay_core.privacy.joint import Factor, Product, cost_of_sums
from assay_core.privacy.steps import Examples, Sum
from assay_core.workflows.joins.features import OwnFeatures
from assay_core.workflows.joins.parts import linear_model, part_of
from assay_core.workflows.joins.workflow import Join
from assay_core.workflows.registry import QUESTIONS
from assay_requester.export import to_onnx
from tests.joins import lots, rows_of, split
from tests.noise import seeded

TEST = lots(2_000, seed=1)


def trained(target, features, epsilon=8, rows=1_500):
    with seeded(0):
        model = simulate(*split(lots(rows), target, features, epsilon=epsilon)).model
    return Model.from_bytes(model.to_bytes())


def errors(model):
    return np.array(model.predict(TEST).predictions) - TEST.defects.to_numpy()


def accuracy(model):
    return np.mean(np.array(model.predict(TEST).predictions) == TEST[model.target.name])


@pytest.fixture(scope="module")
def model():
    return trained("defects", "moisture / heat speed line", rows=3_000)


def test_a_join_learns_curves_from_the_partners_columns(model):
    # Without `heat`² the least error is 2.3, and without the partner 6.
    assert np.abs(errors(model)).mean() < 1.7
    low, high = model.about["quality"]["interval"]
    assert low < np.abs(errors(model)).mean() < (high or np.inf)
    assert model.about["quality"]["beats_baseline"] is True


def test_the_model_says_whose_columns_matter(model):
    assert model.about["owners"] == {"moisture": "provider-1"} | dict.fromkeys(
        ["heat", "speed", "line"], "provider-2"
    )
    assert (
        list(explain(model, TEST).owners)
        == list(explain(model).owners)
        == ["provider-2", "provider-1"]
    )
    joined = model.about["join"]
    assert joined["owners"]["provider-2"]["importance"] > 0.85
    assert 0 < abs(joined["shared_ids"] - 3_000) < 5 * joined["shared_ids_noise"]


def test_an_owner_applies_its_part_to_its_own_columns(model):
    part = part_of(model, "provider-2")
    predictions = part.predict(TEST[["heat", "speed", "line"]]).predictions
    assert np.abs(predictions - TEST.defects).mean() < 2.5
    assert np.abs(errors(part_of(model, "provider-1"))).mean() > 5
    with pytest.raises(InputError, match="These do: provider-1, provider-2"):
        part_of(model, "stranger")


def test_the_model_file_computes_the_features_that_were_fitted(model):
    scales = {
        name: (scale.model_copy(update={"skew": 1.0}),)
        for name, (scale,) in model.header.encoding.scales.items()
    }
    encoding = model.header.encoding.model_copy(update={"scales": scales})
    random, width, target = np.random.default_rng(0), encoding.width, model.header.target
    parts = [random.normal(size=size) for size in ((width, 3), 3, (width + 3, 1), 1)]
    examples = Examples(rows_of(TEST))
    expected = target.scale.centre + target.scale.spread * OwnFeatures(encoding, *parts)(examples)
    outputs = linear_model(target, encoding, *parts).outputs(examples)
    assert outputs == pytest.approx(expected[:, 0], abs=1e-2)


def test_the_model_exports(model):
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    inputs = {one.name: TEST[one.name].to_numpy() for one in session.get_inputs()}
    (exported,) = session.run(["predictions"], inputs)
    assert exported == pytest.approx(model.predict(TEST).predictions, abs=1e-3)


def test_two_labels_get_a_measured_accuracy():
    model = trained("verdict", "moisture / heat speed line")
    low, high = model.about["quality"]["accuracy"]["interval"]
    assert accuracy(model) > 0.88 and low - 0.02 < accuracy(model) < high + 0.02


def test_more_labels_say_that_accuracy_is_not_measured():
    model = trained("grade", "/ heat speed line moisture")
    assert accuracy(model) > 0.75
    assert model.about["quality"]["value"] is None


def test_four_owners_get_a_measured_squared_error():
    model = trained("defects", "moisture / heat / speed / line", epsilon=24)
    quality, true = model.about["quality"], np.sqrt(np.mean(errors(model) ** 2))
    assert true < 3 and (quality["measure"], quality["beats_baseline"]) == ("rmse", True)
    assert quality["interval"][0] < true < (quality["interval"][1] or np.inf)


@pytest.mark.parametrize(("rows", "most"), [(1_500, 0.14), (100, 0.06)])
def test_no_overlap_or_few_ids_stop_the_job_after_its_counts(rows, most):
    task, (first, second) = split(lots(rows), "defects", "/ heat")
    second["lot"] = second["lot"] + "b"
    with seeded(0), Simulation(task, [Examples(first), Examples(second)]) as job:
        with pytest.raises(InputError) as refusal:
            job.run()
        assert refusal.value.code == "too_few_shared_ids"
        assert all(0 < epsilon_of(job._ledger.spent_on(owner)) < most for owner in "01")


def test_the_cost_covers_both_an_outsider_and_the_partners():
    def cost(own, pairs):
        sums = {at: Sum("", list, 1, 1.0, Cost(mu2=mu2)) for at, mu2 in enumerate(own)}
        products = [Product(*(Factor(at, list, 1, 1) for at in p), Cost(mu2=100)) for p in pairs]
        return cost_of_sums(sums, products).mu2

    assert cost([10, 20], [(0, 1)]) == 120
    assert cost([90, 80], [(0, 1)]) == 220
    assert cost([1, 1, 1], [(0, 1), (0, 2), (1, 2)]) == 201


def test_the_field_join_selects_the_workflow_and_refuses_options_of_training():
    assert QUESTIONS.validate_python({"target": "y", "join": "lot"}).workflow == "join"
    assert QUESTIONS.validate_python({"target": "y", "join": None}).workflow == "training"
    for option in ({"model": "mlp"}, {"mechanism": "laplace"}, {"max_providers": 1}):
        with pytest.raises(ValidationError, match="a join has"):
            QUESTIONS.validate_python({"target": "y", "join": "lot"} | option)


@pytest.mark.parametrize("features", ["heat", "heat / heat", "heat /", "/ defects"])
def test_a_task_with_misplaced_columns_is_refused(features):
    frame = lots(5)
    with pytest.raises(InputError, match="two to four owners"):
        Join().check(split(frame.assign(other=frame.heat), "defects", features)[0])
