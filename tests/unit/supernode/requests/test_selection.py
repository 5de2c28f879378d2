from itertools import permutations

import pytest

from assay_core.base.errors import InputError, NotFoundError
from assay_core.data.manifest import Column, Manifest
from assay_supernode.requests.selection import select


def number(name, **fields):
    return Column(name=name, type="number", **fields)


def manifest(*columns):
    made = (number(column) if isinstance(column, str) else column for column in columns)
    return Manifest(name="plant", columns=tuple(made))


def names(selection):
    return [column.name for column in selection.features]


PLANT = manifest(
    number("Serial", role="id"),
    *"ABCD",
    number("TWF", role="outcome"),
    number("Wage", role="private"),
    "NOX",
)


def test_only_features_are_inputs_and_the_rest_is_explained():
    selection = select({"p": PLANT}, "nox", exclude=["d"])
    assert names(selection) == ["A", "B", "C"]
    assert set(selection.unused) == {"Serial", "D", "TWF", "Wage"}


def test_the_queries_choose_the_features_but_let_no_outcome_in():
    asked = ["b", "a", "twf", "wage", "NOX", "Order ID"]
    selection = select({"p": PLANT}, "NOX", query_columns=asked)
    assert names(selection) == ["A", "B"]
    assert set(selection.unused) == {"Serial", "C", "D", "TWF", "Wage", "Order ID"}


def test_an_extra_column_of_the_queries_is_ignored_and_reported():
    selection = select({"p": PLANT}, "NOX", query_columns=["when", "a", "b", "c"])
    assert names(selection) == ["A", "B", "C"]
    assert selection.unused["when"] == "No data set has it."


def test_a_named_outcome_is_an_input_but_a_private_column_never_is():
    assert names(select({"p": PLANT}, "NOX", features=["twf", "a"])) == ["A", "TWF"]
    for name in ["Wage", "NOX"]:
        with pytest.raises(InputError, match="no feature"):
            select({"p": PLANT}, "NOX", features=[name])
    with pytest.raises(NotFoundError):
        select({"p": PLANT}, "Wage")


def test_one_owners_outcome_is_an_outcome_for_all():
    selection = select({"careless": manifest(*"ABCD", "TWF", "NOX"), "p": PLANT}, "NOX")
    assert (names(selection), selection.fitting) == (list("ABCD"), ("careless", "p"))


def test_an_unrelated_table_with_the_same_target_is_unfit():
    cars = manifest("Speed", "Mass", "NOX")
    selection = select({"p": PLANT, "c1": cars, "c2": cars}, "NOX")
    assert (selection.fitting, set(selection.unfit)) == (("p",), {"c1", "c2"})
    assert select({"p": PLANT, "c1": cars}, "NOX", query_columns=["mass"]).fitting == ("c1",)


def test_a_plant_that_lacks_columns_costs_the_columns_or_its_place():
    plants = {"p": PLANT, "q": PLANT}
    selection = select(plants | {"r": manifest(*"ABC", "NOX")}, "NOX")
    assert (len(selection.fitting), names(selection)) == (3, ["A", "B", "C"])
    assert "1 of 3" in selection.unused["D"]
    selection = select(plants | {"r": manifest("A", "NOX")}, "NOX")
    assert (names(selection), list(selection.unfit)) == (list("ABCD"), ["r"])


def test_the_result_depends_on_no_order_and_no_spelling():
    plants = {
        "a": manifest(number("Temp [K]", range=(250, 300)), "Load", "NOX"),
        "b": manifest("nox", "load", number("temp [°C]", range=(0, 50))),
        "c": manifest(number("T", unit="K", aliases=("Temp",), range=(260, 270)), "Load", "NOX"),
    }
    first = select(plants, "NOX", features=["Temp", "Load"], labels=["1", "0"])
    assert (len(first.fitting), first.target.type) == (3, "category")
    assert (first.features[0].unit, first.features[0].range) == ("K", (250, 323.15))
    for order in permutations(plants):
        again = select({k: plants[k] for k in order}, "nox", ["LOAD", "t"], labels=["0.0", "1"])
        assert (again.target, again.features) == (first.target, first.features)


def test_a_unit_that_cannot_be_converted_is_never_mixed_in():
    kelvin = manifest("Temp [K]", "NOX")
    selection = select({"a": kelvin, "b": kelvin, "c": manifest("Temp [bar]", "NOX")}, "NOX")
    assert "cannot be converted" in selection.unfit["c"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"target": "Torqe"}, "unknown_target"),
        ({"target": "NOX", "features": ["Torqe"]}, "unknown_feature"),
        ({"target": "NOX", "exclude": ["Torqe"]}, "unknown_feature"),
        ({"target": "NOX", "query_columns": ["A", "Torqe"]}, "unknown_feature"),
    ],
)
def test_an_unknown_name_gets_near_matches(arguments, code):
    with pytest.raises(NotFoundError, match="Did you mean 'Torque") as raised:
        select({"p": manifest("A", "Torque [Nm]", "NOX")}, **arguments)
    assert raised.value.code == code


@pytest.mark.parametrize("labels", [["high", "low"], ["0", "high"], ["1", "nan"]])
def test_words_are_no_labels_for_a_column_of_numbers(labels):
    with pytest.raises(InputError, match="holds numbers"):
        select({"plant": manifest("heat", "power")}, "power", labels=labels)
