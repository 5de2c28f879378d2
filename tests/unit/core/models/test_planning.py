"""Whole jobs through the real privacy filter. Each bound leaves a wide margin for the noise."""

import numpy as np
import pytest

from assay.simulation import simulate
from assay_core.base.errors import AssayError
from assay_core.data.manifest import Column
from assay_core.models.model import Model
from assay_core.models.planning import check
from assay_core.models.task import Task
from assay_core.privacy.steps import Examples
from tests.tables import FAULTS, pumps, strings, task_of, train

TABLE = ["speed", "pressure", "make"]
TEST = pumps(99)


@pytest.fixture
def plants():
    return [pumps(seed) for seed in range(3)]


def mae(model, rows=TEST):
    return np.abs(model.outputs(Examples(rows)) - rows[model.target.name]).mean()


def accuracy(model, rows=TEST):
    stored = Model.from_bytes(model.to_bytes())
    chosen = np.array(stored.labels)[stored.outputs(Examples(rows)).argmax(axis=1)]
    return (chosen == rows[stored.target.name]).mean()


def test_auto_learns_a_curve_that_linear_cannot(plants):
    auto, linear = (train(plants, "power", TABLE, model=kind) for kind in ("auto", "linear"))
    assert mae(auto) < 1.5
    assert 3 < mae(linear) < 4.2


def test_regression_on_clean_rows_never_diverges():
    # Few columns and a middling budget: the features' variance lies in one unmeasured direction.
    random = np.random.default_rng(0)
    heat = random.normal(20, 7, (5, 1_000))
    providers = [{"heat": values, "power": 480 - 2 * values} for values in heat]
    for _ in range(5):
        assert mae(train(providers, "power", ["heat"], epsilon=1), providers[0]) < 4


def test_probabilities_are_calibrated():
    random = np.random.default_rng(0)
    load = random.normal(0, 1, 20_000)
    chance = 1 / (1 + np.exp(2.5 - 1.5 * load))
    rows = {"load": load, "fails": strings((random.random(len(load)) < chance).astype(int))}
    model = train([rows], "fails", ["load"], labels=("0", "1"))
    assert np.abs(model.outputs(Examples(rows))[:, 1] - chance).mean() < 0.03
    assert model.baseline[1] == pytest.approx(chance.mean(), abs=0.03)


@pytest.mark.parametrize("kind", ["auto", "linear", "graph"])
def test_texts_are_learned_from_terms(plants, kind):
    model = train(plants, "fault", ["note"], model=kind)
    assert model.labels == tuple(FAULTS)
    assert accuracy(model) > 0.9
    assert bool(model.header.recipe.vertices) == (kind == "graph")


def test_chinese_texts_are_learned():
    random = np.random.default_rng(0)
    notes = {"轴承": "夜班发现噪音很大", "泄漏": "夜班发现地面积水"}
    faults = random.choice(list(notes), 2_000)
    rows = {"note": strings(notes[fault] for fault in faults), "fault": strings(faults)}
    assert accuracy(train([rows], "fault", ["note"]), rows) == 1


def test_a_mixed_table_uses_its_numbers_categories_and_text(plants):
    test = pumps(99)
    for rows in (*plants, test):
        rows["power"] = rows["power"] + 15 * (rows["fault"] == "leak")
    assert mae(train(plants, "power", [*TABLE, "note"], epsilon=8), test) < 3


def stripes(random, kinds, shape):
    """Images whose stripes run across or down."""
    waves = np.sin(np.arange(12) + random.uniform(0, 6, (len(kinds), 1)))
    images = np.where(kinds[:, None, None], waves[:, :, None], waves[:, None, :])
    images = images if len(shape) == 2 else np.stack([images] * 3, axis=1 + shape.index(3))
    return (120 + 60 * images + random.normal(0, 10, images.shape)).astype(np.uint8)


def hums(random, kinds, shape):
    """Windows whose first channel hums low or high, around a large offset."""
    angles = np.arange(64) * np.where(kinds, 0.4, 1.3)[:, None]
    windows = random.normal(5_000, 0.5, (len(kinds), 64, 2))
    windows[:, :, 0] += np.sin(angles + random.uniform(0, 6, (len(kinds), 1)))
    windows[:, 7] = np.nan
    return {(64,): windows[:, :, 0], (64, 2): windows, (2, 64): windows.swapaxes(1, 2)}[shape]


@pytest.mark.parametrize(
    ("make", "shape"),
    [(stripes, shape) for shape in [(12, 12), (12, 12, 3), (3, 12, 12)]]
    + [(hums, shape) for shape in [(64,), (64, 2), (2, 64)]],
)
def test_arrays_are_learned(make, shape):
    random = np.random.default_rng(0)
    kinds = random.random(1_500) < 0.5
    rows = {"signal": make(random, kinds, shape), "kind": strings(kinds)}
    empty = {name: values[:0] for name, values in rows.items()}
    assert accuracy(train([rows, empty], "kind", ["signal"]), rows) > 0.95


def test_a_provider_may_lack_a_class_or_all_rows(plants):
    plants[0] = {name: values[plants[0]["fault"] != "leak"] for name, values in plants[0].items()}
    plants.append({name: values[:0] for name, values in plants[1].items()})
    assert accuracy(train(plants, "fault", [*TABLE, "note"])) > 0.9


def test_constant_empty_and_patchy_columns_do_no_harm(plants):
    test = pumps(99)
    for rows in (*plants, test):
        rows |= {"volts": np.full(1_500, 230.0), "spare": np.full(1_500, np.nan)}
    for rows in plants:
        rows["speed"][::20], rows["power"][::7], rows["make"][::30] = np.nan, np.nan, None
    model = train(plants, "power", [*TABLE, "volts", "spare"])
    assert mae(model, test) < 2.5
    assert list(model.about["unused"]) == ["spare"]


def test_an_offset_of_a_billion_loses_nothing(plants):
    test = pumps(99)
    for rows in (*plants, test):
        rows |= {name: rows[name] + 1e9 for name in ("pressure", "power")}
    assert mae(train(plants, "power", TABLE), test) < 1.5


def test_labels_that_no_row_holds_stop_the_job_before_training(plants):
    with pytest.raises(AssayError, match="Check their spelling"):
        train(plants, "state", TABLE, labels=("high", "low"))


def test_a_rare_class_that_is_named_gets_a_small_probability(plants):
    plants[0]["state"][:3] = "burning"
    model = train(plants, "state", TABLE, labels=("on", "off", "burning"))
    assert model.outputs(Examples(TEST))[:, 2].mean() < 0.05
    assert accuracy(model) > 0.9


def test_a_rare_one_is_found_beside_many_zeros():
    load = np.random.default_rng(0).normal(0, 1, (12, 400))
    providers = [{"load": part, "fails": strings((part > 1.65).astype(int))} for part in load]
    assert train(providers, "fails", ["load"]).labels == ("0", "1")


def test_tiny_data_at_one_provider_gives_a_model():
    assert accuracy(train([pumps(0, 200)], "state", TABLE, labels=("on", "off"))) > 0.6


@pytest.mark.parametrize("kind", ["auto", "graph"])
def test_what_stands_in_one_row_never_reaches_the_model(plants, kind):
    lone = {"fault": "sabotage", "make": "Zeppelin", "note": "xylophone", "speed": 7e15}
    for name, value in lone.items():
        plants[0][name][0] = value
    model = train(plants, "fault", [*TABLE, "note"], model=kind, epsilon=8)
    assert not any(word in model.to_bytes() for word in (b"sabotage", b"Zeppelin", b"xylophone"))
    assert model.header.encoding.scales["speed"][0].spread < 200


def test_the_laplace_mechanism_trains_a_small_model(plants):
    model = train(plants, "power", TABLE, mechanism="laplace", epsilon=8)
    assert not model.header.recipe.fourier
    assert mae(model) < 5


def test_too_few_labels_is_an_error_that_names_the_fix(plants):
    for seed, rows in enumerate(plants):
        rows["serial"] = strings(range(seed * 1_500, (seed + 1) * 1_500))
    with pytest.raises(AssayError, match="Name the labels") as caught:
        train(plants, "serial", TABLE)
    assert caught.value.code == "too_few_labels"


def test_too_few_rows_is_an_error():
    rows = pumps(0, 3)
    codes = set()
    for _ in range(4):  # Noise can pass for rows.
        try:
            simulate(task_of(rows, "power", ["speed"], epsilon=0.1), [rows])
        except AssayError as error:
            codes.add(error.code)
    assert codes == {"too_few_rows"}


NUMBER, LABEL = Column(name="x", type="number"), Column(name="y", type="category")
MANY = LABEL.model_copy(update={"categories": tuple(map(str, range(1_000)))})


@pytest.mark.parametrize(
    ("code", "target", "feature", "kind"),
    [
        ("target_unfit", Column(name="y", type="text"), NUMBER, "auto"),
        ("features_repeated", NUMBER, NUMBER, "auto"),
        ("too_few_labels", LABEL.model_copy(update={"categories": ("a", "A")}), NUMBER, "auto"),
        ("model_unfit", LABEL, NUMBER, "graph"),
        ("model_unfit", LABEL, NUMBER, "cnn"),
        ("array_unfit", LABEL, Column(name="x", type="array", shape=(2, 2, 2, 2)), "auto"),
        ("model_too_large", MANY, Column(name="x", type="array", shape=(64, 64)), "linear"),
    ],
)
def test_check_refuses_before_any_budget_is_spent(code, target, feature, kind):
    with pytest.raises(AssayError) as caught:
        check(Task(target=target, features=(feature,), model=kind))
    assert caught.value.code == code
