"""Adapting as a user does it, judged on rows that neither model has seen."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from assay import Model, adapt
from assay.main import app
from assay_core.base.errors import InputError
from assay_core.data.manifest import Column, Manifest
from assay_core.data.reading import read_table
from assay_core.models.adapted.shared import shared_in
from assay_core.models.evaluation import evaluate
from assay_core.privacy.accounting import cost_of
from assay_node.datasets.store import Datasets
from assay_requester.adapt.own_rows import own_rows
from tests.unit.requester import test_export as exports


def mae(model, frame):
    return evaluate(model, frame)["mae"]["value"]


@pytest.fixture(scope="module")
def adapted(regression, plant):
    """At a plant with an offset, and with a sensor of its own."""

    def rows(count, seed):
        frame = plant(count, seed).drop(columns="state")
        frame["wear"] = np.random.default_rng(seed + 1).uniform(size=count)
        return frame.assign(y=frame.y + 3 + 4 * frame.wear)

    return adapt(regression, rows(150, 0)), rows(2_000, 5)


def test_joining_beats_both_and_the_figures_hold_on_new_rows(adapted, regression):
    done, later = adapted
    models = {"alone": done.alone, "shared": regression, "adapted": done.model}
    errors = {name: mae(model, later) for name, model in models.items()}
    assert errors["adapted"] < 0.8 * errors["alone"] < 0.8 * errors["shared"]
    for name, error in errors.items():
        low, high = getattr(done.report, name).interval
        assert 0.85 * low < error < high < 2 * low, name
    assert done.report.gain.interval[0] > 0 and done.report.verdict.startswith("Joining helped")
    assert done.report.own_columns == ("wear",)
    misses, ends = later.y - done.model.predict(later).predictions, done.report.residual_quantiles
    assert 0.85 < misses.between(ends["0.05"], ends["0.95"]).mean() < 0.97


def test_the_file_holds_the_shared_model_and_predicts_without_scikit_learn(
    adapted, regression, tmp_path
):
    done, later = adapted
    done.model.save(tmp_path / "m")
    later[:3].to_csv(tmp_path / "q.csv", index=False)
    loaded = Model.load(tmp_path / "m")
    assert shared_in(loaded).to_bytes() == regression.to_bytes()
    assert "without noise" in loaded.about["adaptation"]["notice"]
    code = (
        "import sys; from assay import Model; print(Model.load('m').predict('q.csv').predictions);"
        "assert not {'sklearn', 'torch', 'web3'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert json.loads(printed) == pytest.approx(done.model.predict(later[:3]).predictions)


@pytest.mark.parametrize("name", ["shared.weights", "weights.kernel", "landmarks", "bias"])
def test_a_damaged_file_is_refused(adapted, name):
    model = adapted[0].model
    with pytest.raises(InputError, match="no usable model"):
        Model.from_bytes(
            Model(model.header, {**model.tensors, name: model.tensors[name][1:]}).to_bytes()
        )


def test_a_useless_shared_model_does_no_harm(regression, plant):
    own, later = (f.assign(y=f.a * f.b + f.y % 0.5) for f in (plant(300, 1), plant(2_000, 2)))
    done = adapt(regression, own.drop(columns="state"))
    assert mae(done.model, later) < 1.03 * mae(done.alone, later)
    assert not done.report.verdict.startswith("Joining helped")


def test_choosing_weights_does_not_flatter_where_nothing_can_be_learned(classifier, plant):
    figures = []
    for seed in range(6):
        own = plant(60, seed)[[*"abc"]]
        own["state"] = np.random.default_rng(seed).permutation(["hot", "cold"] * 30)
        figures.append(adapt(classifier, own).report.adapted.value)
    assert np.mean(figures) < 0.54


def test_labels_that_only_one_side_knows(classifier, plant):
    def rows(count, seed):
        frame = plant(count, seed).drop(columns="y")
        return frame.assign(
            state=frame.state.mask((frame.a.abs() < 0.2) & (frame.state == "normal"), "jam")
        )

    own, later = rows(400, 3), rows(2_000, 4)
    done = adapt(classifier, own[own.state != "hot"])
    assert (done.report.own_labels, done.report.shared_labels) == (("jam",), ("hot",))
    recall = evaluate(done.model, later)["recall"]
    assert min(recall[label]["value"] for label in ("jam", "hot", "cold")) > 0.6
    usual = later[later.state != "hot"]
    alone, joined = (evaluate(m, usual)["accuracy"]["value"] for m in (done.alone, done.model))
    assert joined > alone - 0.01


def test_a_plant_that_has_seen_one_label_keeps_the_others(classifier, plant):
    own = plant(100, 6).drop(columns="y")
    done = adapt(classifier, own[own.state == "normal"])
    assert evaluate(done.model, plant(1_000, 7))["accuracy"]["value"] > 0.75


def test_rows_of_one_unit_cannot_answer_each_other(regression, plant):
    rng, own = np.random.default_rng(0), plant(30, 8).drop(columns="state")
    own = own.assign(y=rng.normal(size=30), machine=[f"m{at}" for at in range(30)]).loc[
        own.index.repeat(6)
    ]
    own[[*"abc"]] += rng.normal(0, 0.01, (180, 3))
    report = adapt(regression, own).report
    assert report.adapted.value > 0.5 and report.own_columns == ()
    assert adapt(regression, own.drop(columns="machine")).report.adapted.value < 0.2


def test_a_time_column_makes_folds_go_forward(regression, plant):
    own = plant(210, 9).drop(columns="state")
    own["hours"] = np.arange(210.0) ** 1.1
    own["y"] += np.random.default_rng(0).normal(0, 10, 21).repeat(10)
    own["date"] = pd.date_range("2024-01-01", periods=210).strftime("%d/%m/%Y")
    report = adapt(regression, own.sample(frac=1, random_state=0)).report
    assert (report.folds, report.scored_rows) == ("forward", 150)
    assert (
        report.adapted.value
        > 1.3 * adapt(regression, own.drop(columns="date")).report.adapted.value
    )


@pytest.mark.parametrize(
    ("features", "target", "recipe"),
    [
        (exports.TABLE, exports.NUMBER, {"waves": 8}),
        (exports.TABLE + exports.NOTES, exports.CLASSES, {"buckets": 64}),
        (exports.array(12, 12), exports.CLASSES, {"head": "cnn"}),
        (exports.array(20, 2), exports.NUMBER, {}),
    ],
)
def test_every_kind_of_column_adapts_and_exports(features, target, recipe):
    shared, rng = exports.model_of(features, target, **recipe), np.random.default_rng(0)
    rows = {c.name: np.concatenate([exports.cells(c)] * 8) for c in features}
    for column in features:
        if column.type in ("number", "array"):
            rows[column.name] = rows[column.name] + rng.normal(size=rows[column.name].shape)
    first = rows[features[0].name].reshape(64, -1)[:, 0]
    high = first > np.nanmedian(first)
    rows["y"] = 60.0 + 10 * high if target.scale else np.where(high, "a", "new")
    model = Model.from_bytes(adapt(shared, rows).model.to_bytes())
    exports.assert_same(model)


def test_a_manifest_says_which_columns_are_inputs(regression, plant):
    own = plant(60, 0).drop(columns="state").assign(cost=lambda rows: 2 * rows.y)
    manifest = Manifest(name="own", columns=(Column(name="cost", type="number", role="outcome"),))
    assert adapt(regression, own).report.own_columns == ("cost",)
    assert adapt(regression, own, manifest=manifest).report.own_columns == ()


def test_a_time_that_the_model_reads_orders_the_folds_too(plant):
    table = read_table(plant(40, 0).assign(when=pd.date_range("2024", periods=40).astype(str)))
    columns = [Column(name="y", type="number"), Column(name="when", type="time")]
    assert own_rows(table, columns).folds.method == "forward"


def test_bad_input_is_named(regression, plant):
    own = plant(40, 0).assign(line=[1, 2] * 20)
    for code, rows, options in (
        ("too_few_rows", own.assign(y=own.y.where(own.index < 19)), {}),
        ("missing_column", own.drop(columns="y"), {}),
        ("missing_column", own, {"exclude": ["typo"]}),
        ("shared_column", own, {"exclude": ["a"]}),
        ("too_few_units", own, {"unit": "line"}),
    ):
        with pytest.raises(InputError) as raised:
            adapt(regression, rows, **options)
        assert raised.value.code == code


def test_stored_rows_give_only_bounds_until_new_rows_are_added(regression, plant, tmp_path):
    regression.save(tmp_path / "m")
    rows = plant(160, 0).drop(columns="state")
    rows[:100].to_csv(tmp_path / "readings.csv", index=False)
    rows.to_csv(tmp_path / "more.csv", index=False)
    Datasets(tmp_path / "datasets").add(tmp_path / "readings.csv", cost_of(8.0))

    def run(file, *options):
        words = ["adapt", tmp_path / "m", file, "--home", tmp_path, *options]
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout

    stored, more = (json.loads(run(file, "--json")) for file in ("readings", tmp_path / "more.csv"))
    assert stored["seen_rows"] == more["seen_rows"] == 100
    assert stored["alone"]["value"] and stored["adapted"]["value"] is None
    assert stored["shared"]["interval"][1] is None
    assert more["scored_rows"] == 60 and more["adapted"]["value"] < more["alone"]["value"]
    shown = run("readings", "--out", tmp_path / "out")
    assert "at least" in shown and "without noise" in shown and Model.load(tmp_path / "out")
