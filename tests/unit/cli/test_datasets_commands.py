import json

import pytest
import typer
from typer.testing import CliRunner

from assay.commands import datasets
from assay_core.base.errors import InputError
from assay_node.datasets.store import Datasets


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, start in [("north.csv", 0), ("more.csv", 100)]:
        rows = [f"{start + n}.25,{n % 2}" for n in range(9)]
        (tmp_path / name).write_text("\n".join(["Temp [K],label", *rows, "broken,1"]))
    app = typer.Typer()
    for command in (datasets.inspect, datasets.add, datasets.append, datasets.withdraw):
        app.command()(command)
    return lambda line: CliRunner().invoke(app, f"{line} --home home", catch_exceptions=False)


def test_an_owner_inspects_edits_adds_appends_and_withdraws(run, tmp_path):
    shown, file = run("inspect north.csv --out north.toml").stdout, tmp_path / "north.toml"
    assert file.read_text() in shown
    assert "Line 11: 'Temp [K]' has a bad value" in shown
    assert not (tmp_path / "home").exists()
    file.write_text(file.read_text().replace('title = ""', 'title = "Kiln"'))
    with pytest.raises(InputError, match="exists already"):
        run("inspect north.csv --out north.toml")

    public = json.loads(run("inspect north.csv --manifest north.toml --json").stdout)["manifest"]
    added = json.loads(run("add north.csv --manifest north.toml --budget 4 --json").stdout)
    assert (added["manifest"], public["title"]) == (public, "Kiln")
    assert added["epsilon_limit"] == pytest.approx(4, abs=1e-3)
    stored = "Stored 10 new rows in north, version 2, with a budget of ε = 4"
    assert stored in run("append north more.csv").stdout
    assert "Nothing changed" in run("append north more.csv").stdout
    run("withdraw north")
    assert Datasets(tmp_path / "home" / "datasets").get(added["id"]).withdrawn


def test_empty_cells_do_not_bury_a_bad_value(run, tmp_path):
    rows = [["" if row == at else f"{row}.5" for at in range(30)] for row in range(40)]
    rows[35][15] = "broken"
    lines = [[f"s{at}" for at in range(30)], *rows]
    (tmp_path / "wide.csv").write_text("\n".join(map(",".join, lines)))
    bad, empty = (line for line in run("add wide.csv").stdout.splitlines() if line[0] == "#")
    assert "Line 37: 's15' has a bad value" in bad and "30 cells are empty" in empty


def test_large_values_are_stored_and_appended_whole(run, tmp_path):
    """In single precision all of these rows would be equal."""
    meter, time = (
        [1e9 + at / 16 for at in range(400)],
        [17 * 10**17 + 256 * at for at in range(400)],
    )
    rows = [f"{m},{t}" for m, t in zip(meter, time, strict=True)]
    for name, part in (("a.csv", rows[:200]), ("b.csv", rows[200:])):
        (tmp_path / name).write_text("\n".join(["meter,ticks", *part]))
    run("add a.csv")
    assert "Stored 200 new rows" in run("append a b.csv").stdout
    (dataset,) = (datasets := Datasets(tmp_path / "home" / "datasets")).all()
    stored = datasets.snapshot(dataset.id, 0, 2, dataset.manifest.columns).rows
    assert (stored["meter"].tolist(), stored["ticks"].tolist()) == (meter, time)
    edited = [f"{m},{t + 2**20}" for m, t in zip(meter[:200], time[:200], strict=True)]
    (tmp_path / "c.csv").write_text("\n".join(["meter,ticks", *edited]))
    with pytest.raises(InputError, match="some values changed"):
        run("append a c.csv")


@pytest.mark.parametrize("budget", ["0", "nan", "inf"])
def test_a_senseless_budget_is_wrong_usage(run, budget):
    assert run(f"add north.csv --budget {budget}").exit_code == 2
