"""Files as plants export them: runs in a folder, spaces, old workbooks, and other encodings."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from assay_core.base.errors import InputError
from assay_core.data.conforming import conform
from assay_core.data.drafting import draft
from assay_core.data.reading import read_bytes, read_table
from assay_core.privacy.accounting import budget_of
from assay_node.datasets.manifest_file import read_with_manifest
from assay_node.datasets.store import Datasets
from assay_supernode.requests.selection import select


def read(tmp_path, text, **options):
    (path := tmp_path / "a.txt").write_bytes(text.encode(options.get("encoding", "utf-8")))
    return listed(read_table(path, **options))


def listed(table):
    return {n: v.tolist() for n, v in conform(table, draft(table, "a").columns).items()}


def run(seed, rows=60):
    return pd.DataFrame(
        {
            "datetime": pd.date_range(f"2024-03-0{seed % 9 + 1}", periods=rows, freq="s"),
            "flow": np.random.default_rng(seed).random(rows).round(4),
        }
    )


@pytest.mark.parametrize(
    "text",
    [
        "a b\n1.5 2.5\n3.5 4.5\n",
        "    a      b  \r\n  1.5    2.5  \r\n  3.5    4.5  \r\n",
        '"a" "b"\n1,5 2,5\n3,5 4,5\n',
    ],
)
def test_spaces_set_columns_apart(tmp_path, text):
    assert read(tmp_path, text) == {"a": [1.5, 3.5], "b": [2.5, 4.5]}


def test_a_space_within_a_value_sets_nothing_apart(tmp_path):
    assert read(tmp_path, "net load\n1.5\n2.5\n") == {"net load": [1.5, 2.5]}
    assert read(tmp_path, "load\n1 234.5\n2 345.5\n") == {"load": [1234.5, 2345.5]}
    text = "date load\n1970-01-02 00:00 1.5\n1970-01-02 00:01 2.5\n"
    assert read(tmp_path, text) == {"date": [86_400, 86_460], "load": [1.5, 2.5]}


@pytest.mark.parametrize(
    "text", ["1.5 2.5 \n3.5 4.5 \n", "1.5,2.5\n3.5,4.5", "x;y\n1.5;2.5\n3.5;4.5"]
)
def test_columns_can_be_given_names(tmp_path, text):
    assert read(tmp_path, text, names=("a", "b")) == {"a": [1.5, 3.5], "b": [2.5, 4.5]}
    with pytest.raises(InputError, match="2 columns, and 3 names"):
        read(tmp_path, text, names=("a", "b", "c"))


@pytest.mark.parametrize(("encoding", "name"), [("windows-1252", "Größe"), ("gbk", "温度")])
def test_a_file_can_name_its_encoding(tmp_path, encoding, name):
    assert read(tmp_path, f"{name}\n1.5\n2.5\n", encoding=encoding) == {name: [1.5, 2.5]}
    with pytest.raises(InputError, match="--encoding"):
        read_table(tmp_path / "a.txt")


def test_a_row_of_units_may_hold_money(tmp_path):
    assert list(read(tmp_path, "cost,price\n$,$/t\n1.5,2.5\n3.5,4.5\n")) == [
        "cost [$]",
        "price [$/t]",
    ]


def test_a_row_of_units_may_hold_only_dashes(tmp_path):
    assert read(tmp_path, "part,load\n,-\nseal,1.5\nseal,2.5\n")["load"] == [1.5, 2.5]


def test_the_order_does_not_depend_on_where_a_column_stands():
    rows = run(1).assign(serviced=pd.date_range("2023-01-01", periods=60))
    for table in (rows, rows[rows.columns[::-1]]):
        assert draft(read_table(table), "a").time_column.name == "datetime"


def test_an_old_workbook_is_read_from_disk_only():
    path = Path(__file__).with_name("log.xls")
    first = pd.Timestamp("2024-02-01 08:15").timestamp()
    assert listed(read_table(path)) == {"date": [first, first + 86_400], "load": [1.5, 2.5]}
    with pytest.raises(InputError, match=r"\.xlsx"):
        read_bytes(path.read_bytes(), path.name)


def test_a_file_beside_the_rows_names_their_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        for seed in (1, 2):
            run(seed, 10 * seed).to_excel(book, sheet_name=f"week {seed}", index=False)
    (tmp_path / "a.toml").write_text('[file]\nsheet = "week 2"')
    table, manifest = read_with_manifest(path)
    assert (len(table), manifest) == (20, None)


def test_a_folder_of_runs_is_one_data_set(tmp_path):
    (folder := tmp_path / "pump.v2").mkdir()
    run(2).to_csv(folder / "2.csv", index=False, sep=";", decimal=",")
    run(10)[["flow", "datetime"]].to_parquet(folder / "10.parquet")
    (folder / "README.md").write_text("Two runs.")
    run(3).to_csv(tmp_path / "late.csv", index=False)
    store = Datasets(tmp_path / "store")
    manifest = store.add(folder, budget_of(8))[0].manifest
    assert (manifest.series, manifest.time_column.name) == ("run", "datetime")
    dataset, _ = store.append("pump.v2", tmp_path / "late.csv")
    rows, whole = (
        store.snapshot(dataset.id, 0, 2, manifest.columns).rows,
        pd.concat(map(run, (2, 10, 3))),
    )
    assert rows["run"].tolist() == ["2"] * 60 + ["10"] * 60 + ["late"] * 60
    assert rows["flow"].tolist() == whole["flow"].tolist()
    assert rows["datetime"].tolist() == [each.timestamp() for each in whole["datetime"]]
    (folder / "parts.csv").write_text("part,price\nseal,1.5\n")
    with pytest.raises(InputError, match=r"parts\.csv has other columns"):
        read_table(folder)


@pytest.mark.parametrize("shuffled", [False, True])
def test_machines_and_their_cycles_are_recognised(shuffled):
    fleet = pd.DataFrame({"engine": np.repeat([1, 2, 3], 30), "cycle": np.tile(range(1, 31), 3)})
    manifest = draft(read_table(fleet.sample(frac=1, random_state=0) if shuffled else fleet), "a")
    assert (manifest.series, manifest.order) == ("engine", "cycle")
    assert [(c.type, c.role) for c in manifest.columns] == [
        ("category", "id"),
        ("number", "feature"),
    ]


def test_a_machine_that_labels_single_events_stays_a_feature():
    random = np.random.default_rng(0)
    times = pd.to_datetime(1.7e9 + random.exponential(9_000, 300).cumsum().round(), unit="s")
    manifest = draft(read_table({"date": times, "machine": random.choice(list("abc"), 300)}), "a")
    assert (manifest.series, manifest.columns[1].role) == (None, "feature")


@pytest.mark.parametrize("code", ["PART_CD", "zone"])
def test_a_code_and_its_label_never_predict_each_other(code):
    random = np.random.default_rng(0)
    kinds = random.integers(3, size=200)
    rows = {"PART": np.array(["back", "hand", "knee"])[kinds], code: 100 + 7 * kinds}
    manifests = {"a": draft(read_table(rows | {"x": random.random(200)}), "a")}
    for target in rows:
        assert [column.name for column in select(manifests, target).features] == ["x"]


def test_a_small_plant_s_short_texts_are_used_as_texts(tmp_path):
    def plant(jobs):
        return read_table({"job": jobs, "hours": np.random.default_rng(0).random(len(jobs))})

    store = Datasets(tmp_path)
    small, _ = store.add(plant(["oil leak", "no start"] * 9), budget_of(8), name="small")
    big = draft(plant([f"replace the hose on unit {n}" for n in range(40)]), "big")
    found = select({"small": small.manifest, "big": big}, "hours")
    assert (len(found.fitting), [column.type for column in found.features]) == (2, ["text"])
    assert store.snapshot(small.id, 0, 1, found.features).rows["job"][0] == "oil leak"
