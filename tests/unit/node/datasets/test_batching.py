import numpy as np
import pandas as pd
import pytest

from assay_core.base.errors import InputError
from assay_core.data.manifest import Column
from assay_core.data.reading import read_table
from assay_node.datasets.store import Datasets
from tests.unit.node.datasets.test_store import HIGHER, LIMIT, add, sensors


@pytest.fixture
def store(tmp_path):
    return Datasets(tmp_path / "datasets")


def log(seed, rows=600, keys=("UDI", "Timestamp")):
    """Readings with many digits. Every seed has the same ids and times."""
    frame = pd.DataFrame(np.random.default_rng(seed).normal(50, 9, (rows, 4)), columns=[*"abcd"])
    times = pd.date_range("2024-01-01", periods=rows, freq="h").astype(str)
    own = {"UDI": np.arange(rows), "Timestamp": times}
    return frame.assign(**{key: own[key] for key in keys})


def stored(store, dataset, name, first=0):
    wanted = [Column(name=name, type="number")]
    return store.snapshot(dataset.id, first, dataset.version, wanted).rows[name].tolist()


def shares(one, other):
    return set(one.accounts) <= set(other.accounts)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    ("keys", "edited"), [(["UDI"], "abcd"), (["Timestamp"], "abcd"), ([], "a")]
)
def test_corrected_rows_of_a_grown_export_are_not_stored_twice(store, keys, edited, shuffled):
    export = log(0, 800, keys)
    add(store, export[:600], "north")
    corrected = export.copy()
    corrected.loc[[0, 7, 8, 90, 200, 333, 480, 599], list(edited)] += 3
    corrected = corrected.sample(frac=1, random_state=0) if shuffled else corrected
    dataset, report = store.append("north", read_table(corrected))
    assert sorted(stored(store, dataset, "a")) == sorted(export["a"])
    assert "holds these rows with other values" in report.notes[-1]
    assert len(dataset.batches[1].accounts) == 1


def test_corrections_alone_are_refused_with_their_lines(store):
    dataset = add(store, export := log(0), "north")
    export.loc[[4, 9], "a"] = 0.5
    for rows, lines in [(export, "rows 5, 10"), (export.loc[[4, 9]], "rows 1, 2")]:
        with pytest.raises(InputError, match=lines):
            store.append("north", read_table(rows))
    assert store.all() == [dataset]


ROUNDINGS = {
    "to one decimal": lambda frame: frame.round(1),
    "to whole numbers": lambda frame: frame.round(),
    "to tens": lambda frame: frame.round(dict.fromkeys("abcd", -1)),
    "shuffled": lambda frame: frame.round(2).sample(frac=1, random_state=0),
    "renamed": lambda frame: frame.round(2).set_axis([*"pqrs", "Row ID", "Date"], axis=1),
    "without keys": lambda frame: frame.round(2)[[*"abcd"]],
    "a part": lambda frame: frame.round(1)[200:230],
}


@pytest.mark.parametrize("rounding", ROUNDINGS.values(), ids=ROUNDINGS)
def test_rounded_rows_get_no_fresh_budget(store, rounding):
    (first,) = add(store, log(0), "north").batches
    store.withdraw("north")
    (again,) = add(store, rounding(log(0)), "north", HIGHER).batches
    assert shares(first, again) and again.limit == LIMIT


@pytest.mark.parametrize("digits", [-1, 0, 3])
def test_other_rows_with_the_same_ids_and_times_are_new(store, digits):
    for seed in range(3):
        dataset = add(store, log(seed).round(dict.fromkeys("abcd", digits)), f"line {seed}")
    dataset, report = store.append("line 2", read_table(log(3)))
    assert (report.rows, [len(batch.accounts) for batch in dataset.batches]) == (600, [1, 1])


def test_the_new_rows_of_a_corrected_export_get_their_own_budget(store):
    export = log(0, 800)
    (first,) = add(store, export[:600], "north").batches
    store.withdraw("north")
    export.loc[:7, "a"] = 0.5
    dataset = add(store, export, "north", HIGHER)
    old, new = dataset.batches
    assert shares(first, old) and (len(new.accounts), new.limit) == (1, HIGHER)
    assert stored(store, dataset, "b", first=1) == export["b"][600:].tolist()
    assert add(store, export, "north") == dataset


@pytest.mark.parametrize(
    "values",
    [
        1e9 + np.arange(400) / 16,
        [str(10**9 + n) for n in range(400)],
        [str(10**18 + n) for n in range(400)],
        1e9 + np.random.default_rng(0).random((400, 3)),
    ],
    ids=["numbers", "ids", "long ids", "windows"],
)
def test_values_that_differ_only_beyond_single_precision_are_different(store, values):
    name = "Part ID" if isinstance(values, list) else "meter"
    add(store, {name: values[:200]}, "north")
    dataset, report = store.append("north", read_table({name: values[200:300]}))
    other = add(store, {name: values[300:]}, "south")
    assert (report.rows, len(dataset.accounts), len(other.accounts)) == (100, 2, 1)


def machines(store, name, seed, column, units):
    frame = sensors(seed).assign(**{column: units * (600 // len(units))})
    return add(store, frame, name, privacy_unit=column)


@pytest.mark.parametrize(
    ("first", "column", "second"),
    [(["M-1", "M-2"], "Asset", ["m-2", "M-3"]), ([1, 2], "machine_id", [2, 3])],
)
def test_one_machine_in_two_data_sets_spends_one_budget(store, first, column, second):
    (vibration,) = machines(store, "vibration", 0, "Machine", first).batches
    repairs = machines(store, "repairs", 1, column, second)
    known, new = repairs.batches
    assert shares(vibration, known) and len(new.accounts) == 1
    assert stored(store, repairs, "a", first=1) == sensors(1)["a"][1::2].tolist()


def test_a_machine_is_not_the_lot_of_its_number(store):
    machines(store, "vibration", 0, "Machine", [1, 2])
    assert len(machines(store, "lots", 1, "Lot", [1, 2]).accounts) == 1
