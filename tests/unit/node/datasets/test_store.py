import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from assay_core.base.errors import InputError, NotFoundError, StorageError
from assay_core.data.drafting import draft
from assay_core.data.manifest import Column
from assay_core.data.reading import read_table
from assay_core.privacy.accounting import Cost
from assay_node.datasets.store import Datasets

LIMIT, HIGHER = Cost(mu2=100, delta=100), Cost(mu2=900, delta=900)


def sensors(seed, rows=600):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "UDI": np.arange(rows),
            "Type": rng.choice(list("LMH"), rows),
            "Temp [K]": rng.normal(300, 2, rows).round(1),
            **{name: rng.normal(size=rows).round(2) for name in "abcd"},
            "label": rng.integers(0, 2, rows),
        }
    )


@pytest.fixture
def store(tmp_path):
    return Datasets(tmp_path / "datasets")


def add(store, frame, name, limit=LIMIT, **fields):
    table = read_table(frame)
    return store.add(table, limit, draft(table, name).model_copy(update=fields))[0]


def test_the_store_keeps_a_private_copy_in_versions(store, tmp_path):
    path = tmp_path / "north.csv"
    sensors(0).to_csv(path, index=False)
    dataset, _ = store.add(path, LIMIT)
    celsius = sensors(1).rename(columns={"Temp [K]": "temp (°C)"})
    celsius[celsius.columns[::-1]].to_csv(path, index=False)
    dataset, _ = store.append("North", path, HIGHER)
    path.unlink()
    wanted = [Column(name="TEMP", type="number", unit="°C"), Column(name="a", type="category")]
    rows = Datasets(tmp_path / "datasets").snapshot(dataset.id, 0, 2, wanted).rows
    expected = [*(sensors(0)["Temp [K]"] - 273.15), *celsius["temp (°C)"]]
    assert rows["TEMP"] == pytest.approx(expected)
    assert rows["a"][0] == str(sensors(0)["a"][0])
    assert len(store.snapshot(dataset.id, 1, 2, wanted).rows["a"]) == 600
    assert [(len(b.accounts), b.limit) for b in dataset.batches] == [(1, LIMIT), (1, HIGHER)]
    assert not any(p.stat().st_mode & 0o044 for p in (tmp_path / "datasets").rglob("*"))


def test_the_owner_is_told_of_bad_shifted_and_unlabelled_rows(store, tmp_path):
    lines = ["Week 3", "x,label", *(f"{n}.5,{n % 2}" for n in range(10))]
    lines[3:6] = ["broken,1", "1,2,3", "7.5,"]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    dataset, report = store.add(tmp_path / "a.csv", LIMIT)
    assert [finding.lines for finding in report.findings] == [(5,), (4,), (6,)]
    rows = store.snapshot(dataset.id, 0, 1, dataset.manifest.columns).rows
    assert (report.rows, np.isnan(rows["x"][1]), rows["label"][2]) == (9, True, None)


def test_the_same_file_again_changes_nothing_and_another_is_refused(store):
    dataset = add(store, sensors(0), "north")
    assert add(store, sensors(0), "north", HIGHER) == dataset
    assert store.append("north", read_table(sensors(0)))[1].unchanged
    corrected = sensors(0)
    corrected.loc[3, "Temp [K]"] += 1e-9
    with pytest.raises(InputError, match="assay node append"):
        add(store, corrected, "north")
    assert store.all() == [dataset]


def anonymous(frame):
    shuffled = frame.drop(columns="UDI").sample(frac=1, random_state=0).iloc[:, ::-1]
    return shuffled.set_axis([f"c{n}" for n in range(shuffled.shape[1])], axis=1)


DISGUISES = {
    "another name": lambda frame: frame,
    "renamed and shuffled": anonymous,
    "a column added": lambda frame: anonymous(frame.assign(e=sensors(5)["a"])),
    "columns dropped": lambda frame: anonymous(frame.drop(columns=["a", "b", "Type"])),
    "a column replaced": lambda frame: frame.assign(a=sensors(5)["a"]),
    "converted": lambda frame: frame.assign(**{"Temp [K]": frame["Temp [K]"] - 273.15}),
    "single precision": lambda frame: frame.astype(dict.fromkeys("abcd", np.float32)),
    "a few of them": lambda frame: frame[100:103],
    "a twentieth among new rows": lambda frame: pd.concat([frame[:30], sensors(5)]),
    "half among new rows, renamed": lambda frame: anonymous(pd.concat([frame[:300], sensors(5)])),
    "a tenth, one column replaced": lambda frame: pd.concat([frame[:60].assign(a=0.5), sensors(5)]),
}


@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
def test_the_same_rows_never_get_a_fresh_budget(store, disguise):
    (first,) = add(store, sensors(0), "north").batches
    store.withdraw("north")
    again, *_ = add(store, disguise(sensors(0)), "south", HIGHER).batches
    assert set(first.accounts) < set(again.accounts)
    assert again.limit == LIMIT


@pytest.mark.parametrize("columns", [slice(None), ["Type", "label"], ["Temp [K]", "Type", "label"]])
def test_chance_duplicates_do_not_tie_budgets_together(store, columns):
    for seed in range(6):
        dataset = add(
            store, sensors(seed, 400 + 100 * (seed // 2)).loc[:, columns], f"plant {seed}"
        )
        assert len(dataset.batches[0].accounts) == 1


def test_repeated_texts_and_images_are_recognised(store):
    images = np.random.default_rng(0).integers(0, 255, (50, 4, 4), np.uint8)
    texts = [f"the belt at station {n} tore" for n in range(50)]
    for name, first, second in [
        ("image", images, images / 1.0),
        ("text", texts, [t.upper() for t in texts]),
    ]:
        old = add(store, {name: first, "label": np.arange(50) % 2}, name)
        new = add(store, {"other": second[10:]}, f"{name} again")
        assert new.batches[0].accounts[1:] == old.batches[0].accounts


def test_a_grown_export_adds_only_its_new_rows(store):
    log = sensors(0)
    add(store, log[:400], "north")
    dataset, report = store.append("north", read_table(log))
    rows = store.snapshot(dataset.id, 0, 2, [Column(name="a", type="number")]).rows
    assert (report.rows, rows["a"].tolist()) == (200, log["a"].tolist())
    assert len(dataset.batches[1].accounts) == 1


def test_units_are_numbered_across_batches_and_spellings(store):
    def days(*names):
        return {"Date": list(names), "x": np.random.default_rng(len(names)).random(len(names))}

    add(store, days("2024-01-05", "2024-01-06", "2024-01-05", None), "a", privacy_unit="Date")
    dataset, _ = store.append("a", read_table(days("2024-02-01")))
    dataset, _ = store.append("a", read_table(days("6.1.2024", "2024/02/01 00:00")))
    assert store.snapshot(dataset.id, 0, 3, []).units.tolist() == [0, 1, 0, 2, 1, 2]
    with pytest.raises(InputError, match="2024-12-31"):
        store.append("a", read_table(days("01/06/2024")))


def test_a_unit_spends_only_the_budget_of_its_first_batch(store):
    add(store, sensors(0).assign(Machine=["a", "b"] * 300), "north", privacy_unit="Machine")
    more = sensors(1).assign(Machine=["b", "c", "A"] * 200)
    dataset, _ = store.append("north", read_table(more))
    later = store.snapshot(dataset.id, 1, 2, [Column(name="a", type="number")])
    assert later.rows["a"].tolist() == more["a"][1::3].tolist()
    assert later.units.tolist() == [0] * 200


def test_a_row_where_two_exports_meet_is_stored_once(store):
    add(store, sensors(0)[:300], "north")
    dataset, report = store.append("north", read_table(sensors(0)[299:]))
    assert (report.rows, len(dataset.batches[1].accounts)) == (300, 1)


def test_edited_copies_of_stored_rows_are_not_appended(store):
    dataset = add(store, sensors(0), "north")
    with pytest.raises(InputError, match="count twice"):
        store.append("north", read_table(sensors(0).assign(a=sensors(5)["a"])))
    assert store.all() == [dataset]


def test_one_column_is_not_given_under_many_names(store):
    dataset = add(store, sensors(0), "north")
    copies = [Column(name=f"copy {n}", type="number", aliases=("a",)) for n in range(2)]
    with pytest.raises(InputError, match="once"):
        store.snapshot(dataset.id, 0, 1, copies)


def test_withdrawing_deletes_the_rows(store, tmp_path):
    dataset = add(store, sensors(0), "north")
    assert list(tmp_path.rglob("*.rows"))
    store.withdraw("north")
    assert store.get(dataset.id).withdrawn
    assert not list(tmp_path.rglob("*.rows"))
    with pytest.raises(NotFoundError):
        store.snapshot(dataset.id, 0, 1, [])


def test_a_batch_of_many_blocks_comes_back_whole(store, tmp_path):
    frame = sensors(0, 5_000).assign(text=[f"belt {n} tore " * 80 + "." for n in range(5_000)])
    frame.to_csv(tmp_path / "a.csv", index=False)
    dataset, _ = store.add(tmp_path / "a.csv", LIMIT)
    rows = store.snapshot(dataset.id, 0, 1, dataset.manifest.columns).rows
    for name in ["Type", "a", "text"]:
        assert rows[name].tolist() == frame[name].tolist()


def test_a_private_column_is_neither_stored_nor_given(store, tmp_path):
    dataset = add(store, {"x": [0.5, 1.5], "email": ["hidden@example.com"] * 2}, "a")
    assert not any(b"hidden" in p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())
    with pytest.raises(InputError, match="private"):
        store.snapshot(dataset.id, 0, 1, [Column(name="email", type="text")])


def test_writers_take_turns(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: add(Datasets(tmp_path), sensors(n, 50), f"plant {n}"), range(4)))
    assert len(Datasets(tmp_path).all()) == 4


def test_a_kill_before_the_catalogue_is_written_leaves_the_old_version(store, tmp_path):
    dataset = add(store, sensors(0), "north")
    sensors(1).to_csv(tmp_path / "more.csv", index=False)
    code = """
import os, pathlib
from assay_node.datasets.store import Datasets
Datasets._save = lambda *_: os.kill(os.getpid(), 9)
Datasets(pathlib.Path("datasets")).append("north", pathlib.Path("more.csv"))
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -9
    assert store.all() == [dataset]
    assert store.append("north", tmp_path / "more.csv")[0].version == 2


def test_a_lost_catalogue_does_not_reset_budgets(store, tmp_path):
    add(store, sensors(0), "north")
    (tmp_path / "datasets" / "catalogue.json").unlink()
    with pytest.raises(StorageError, match="Restore"):
        add(store, sensors(0), "north")
