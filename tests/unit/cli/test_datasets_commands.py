import json

import pytest
import typer
from typer.testing import CliRunner

from assay.commands import datasets
from assay.testbed.provisioning import stock
from assay_core.base.errors import InputError
from assay_node.datasets.profiling import listing_of
from assay_node.datasets.store import Datasets
from assay_node.site import Site


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, start in [("north.csv", 0), ("more.csv", 100)]:
        rows = [f"{start + n}.25,{n % 2}" for n in range(9)]
        (tmp_path / name).write_text("\n".join(["Temp [K],label", *rows, "broken,1"]))
    app = typer.Typer()
    for command in datasets.COMMANDS:
        app.command(command.__name__.rstrip("_"))(command)
    return lambda line, answer="": CliRunner().invoke(
        app, f"{line} --home home", input=answer, catch_exceptions=False
    )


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
    bad, empty = (line for line in run("add wide.csv --yes").stdout.splitlines() if line[0] == "#")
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
    run("add a.csv --yes")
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


@pytest.mark.parametrize("answer", ["", "n\n", "\n"])
def test_a_draft_that_nobody_confirmed_is_not_stored(run, tmp_path, answer):
    with pytest.raises(InputError, match="--yes"):
        run("add north.csv", answer)
    assert not (tmp_path / "home").exists()


def test_a_draft_is_shown_before_the_question(run):
    done = run("add north.csv --json", "y\n")
    assert done.stderr.index("Temp [K]  number, feature, K") < done.stderr.index("Publish it?")
    assert json.loads(done.stdout)["version"] == 1


def test_an_owner_can_say_that_a_row_of_words_is_the_header(run, tmp_path):
    (tmp_path / "a.csv").write_text("Wort,Farbe\n" + "Ofen,rot\nBand,blau\n" * 9)
    with pytest.raises(InputError, match="--header"):
        run("add a.csv --yes")
    assert "Wort (feature)" in run("add a.csv --yes --header").stdout


def test_an_owner_lists_data_sets_and_changes_a_title(run):
    assert "holds no data set" in run("list").stdout
    added = json.loads(run("add north.csv --yes --json").stdout)
    run("edit north --title Kiln --description Hourly")
    assert "Nothing changed" in run("add north.csv").stdout
    (listed,) = json.loads(run("list --json").stdout)["datasets"]
    assert listed["manifest"] == added["manifest"] | {"title": "Kiln", "description": "Hourly"}
    assert (listed["id"], listed["batches"][0]["rows"]) == (added["id"], 10)
    assert "Kiln" in run("list").stdout
    assert run("edit north").exit_code == 2
    with pytest.raises(InputError, match="title"):
        run(f"edit north --title {'x' * 201}")


def write_notes(path, customer, start=0):
    parts = ["pump", "valve", "belt", "gear", "motor", "shaft", "seal", "filter", "hose", "bearing"]
    rows = (f"{customer} returned broken {parts[n % 10]} {n}" for n in range(start, start + 4_000))
    path.write_text("\n".join(["note", *rows]))


def public(home):
    """The words in the listing, and how many releases the ledger has paid for."""
    site = Site(home)
    (dataset,) = site.datasets.all()
    profile = listing_of(site, dataset, dataset.version).profile
    return profile and set(profile.terms), sum(len(use["releases"]) for use in site.ledger.log())


def test_words_are_published_only_on_request_and_after_the_owner_saw_them(run, tmp_path):
    home = tmp_path / "home"
    write_notes(tmp_path / "notes.csv", "zenith")
    assert "No word of 'note' is public" in run("inspect notes.csv").stdout
    run("add notes.csv --yes")
    assert public(home) == (None, 0)

    assert "zenith" in run("edit notes --profile", "n\n").stderr
    words, paid = public(home)
    assert words is None and paid
    shown = json.loads(run("edit notes --profile --json", "y\n").stdout)["profile"]["words"]
    assert public(home) == (set(shown), paid)

    write_notes(tmp_path / "more.csv", "vortex", 4_000)
    assert "vortex" in run("append notes more.csv").stderr
    assert public(home)[0] == set(shown)
    run("edit notes --no-profile")
    assert public(home)[0] is None


def test_a_manifest_asks_for_a_profile(run, tmp_path):
    write_notes(tmp_path / "notes.csv", "zenith")
    run("inspect notes.csv --out notes.toml")
    file = tmp_path / "notes.toml"
    file.write_text("profile = true\n" + file.read_text())
    assert "names their frequent words" in run("inspect notes.csv --manifest notes.toml").stdout
    assert "zenith" in run("add notes.csv --manifest notes.toml --yes").stderr
    assert "zenith" in public(tmp_path / "home")[0]


def test_a_testbed_profiles_its_files_unless_the_manifest_declines(run, tmp_path):
    write_notes(notes := tmp_path / "notes.csv", "zenith")
    run("inspect notes.csv --out notes.csv.toml")
    stock(tmp_path / "one", notes, 8, "nobody")
    assert "zenith" in public(tmp_path / "one")[0]
    file = tmp_path / "notes.csv.toml"
    file.write_text("profile = false\n" + file.read_text())
    stock(tmp_path / "two", notes, 8, "nobody")
    assert public(tmp_path / "two") == (None, 0)
