"""Explanations against made-up data whose truth is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from assay import adapt, explain
from assay_core.base.errors import InputError
from assay_core.models.model import Model
from tests.noise import seeded
from tests.tables import FAULTS, pumps, strings, train

FEATURES = ["load", "twin", "heat", "idle", "make"]


def plant(seed, rows=3_000):
    """`twin` follows `load` closely and has no effect. Nor has `idle`."""
    random = np.random.default_rng(seed)
    load, heat, idle, own = random.normal(size=(4, rows))
    make = random.choice(["Ax", "By"], rows)
    power = 3 * load + heat**2 + 2 * (make == "Ax") + random.normal(0, 0.3, rows)
    numbers = {"load": load, "twin": load + 0.3 * own, "heat": heat, "idle": idle}
    return numbers | {"make": strings(make), "power": power}


@pytest.fixture(scope="module")
def model():
    with seeded(0):
        return train([plant(0), plant(1)], "power", FEATURES)


def by_name(found):
    return {one.name: one for one in found.inputs}


@pytest.mark.parametrize("rows", [pd.DataFrame(plant(2)), None], ids=["file", "model alone"])
def test_importances_and_effects_match_the_truth(model, rows):
    found = explain(model, rows)
    inputs = by_name(found)
    assert [one.name for one in found.inputs[:3]] == ["load", "heat", "make"]
    for name, truth in {"load": 3, "heat": 2**0.5, "make": 1}.items():
        assert inputs[name].importance == pytest.approx(truth, rel=0.2)
    assert max(inputs["twin"].importance, inputs["idle"].importance) < 0.3
    assert (inputs["twin"].correlated_with, inputs["heat"].correlated_with) == (["load"], [])
    (group,) = found.groups
    assert (group.inputs, group.importance) == (["load", "twin"], pytest.approx(3, rel=0.15))
    heat, make = inputs["heat"].effect, inputs["make"].effect
    assert heat.effects["power"][1:-1] == pytest.approx(np.square(heat.values[1:-1]) - 1, abs=0.35)
    assert dict(zip(make.values, make.effects["power"], strict=True)) == pytest.approx(
        {"Ax": 1, "By": -1}, abs=0.15
    )
    assert ("made up" in " ".join(found.assumptions)) == (rows is None)


def following(model, formula):
    @dataclass(frozen=True, eq=False)
    class Formula(Model):
        def outputs(self, examples):
            return formula(examples.rows)

    return Formula(model.header, model.tensors)


def test_what_a_model_says_far_from_the_data_does_not_count(model):
    wild = following(model, lambda r: r["load"] + 100 * (abs(r["load"] - r["twin"]) > 2.5))
    inputs = by_name(explain(wild, pd.DataFrame(plant(2))))
    assert inputs["load"].importance == pytest.approx(1, rel=0.06)
    assert inputs["twin"].importance == inputs["idle"].importance == 0


def test_an_input_that_acts_only_with_another_is_found(model):
    product = following(model, lambda rows: rows["heat"] * rows["idle"] + rows["load"])
    inputs = by_name(explain(product, pd.DataFrame(plant(2))))
    assert inputs["heat"].importance == pytest.approx(1, rel=0.12)
    assert (inputs["heat"].interacts, inputs["load"].interacts) == (True, False)


def test_it_says_whose_columns_matter(model):
    owners = dict.fromkeys(FEATURES, "mill") | {"load": "mine", "twin": "mine"}
    found = explain(model.described({"owners": owners}), pd.DataFrame(plant(2)))
    assert found.owners == pytest.approx({"mine": 3, "mill": 3**0.5}, rel=0.12)
    assert found.inputs[0].owner == "mine"


def test_an_adapted_model_is_explained_with_and_without_rows(model):
    rows = pd.DataFrame(plant(3, 120))
    adapted = adapt(model, rows).model
    assert [explain(adapted, given).inputs[0].name for given in (rows, None)] == ["load", "load"]


def test_a_constant_or_empty_column_is_not_called_unimportant(model):
    rows = pd.DataFrame(plant(2, 100)).assign(load=1.0, heat=np.nan, make="Ax")
    inputs = by_name(explain(model, rows))
    assert [inputs[name].importance for name in ("load", "heat", "make")] == [None] * 3
    with pytest.raises(InputError, match="needs 20 rows"):
        explain(model, rows[:5])


@pytest.mark.parametrize("family", ["linear", "graph"])
def test_the_telling_words_are_those_of_each_fault(family):
    with seeded(0):
        model = train([pumps(0)], "fault", ["note"], labels=tuple(FAULTS), model=family, epsilon=8)
    (note,), (alone,) = explain(model, pd.DataFrame(pumps(1, 300))).inputs, explain(model).inputs
    assert alone.importance is None and (alone.words or "Give a file" in alone.note)
    for found in filter(None, (note.words, alone.words)):
        for fault, words in FAULTS.items():
            assert {word.word for word in found[fault][:3]} <= set(words.split())


@pytest.mark.parametrize(
    ("shape", "telling", "patch"), [((8, 16), (2, 11), (2, 5)), ((32, 3), (25, 1), (1, 6))]
)
def test_a_map_shows_the_part_of_an_array_that_decides(shape, telling, patch):
    signal = np.random.default_rng(0).normal(size=(1_500, *shape))
    rows = {"signal": signal, "wear": signal[:, *telling]}
    with seeded(0):
        model = train([rows], "wear", ["signal"], model="linear", epsilon=8)
    for given in ([{"signal": one.tolist()} for one in signal[:50]], None):
        cells = explain(model, given).inputs[0].map
        assert np.unravel_index(np.argmax(cells), np.shape(cells)) == patch
