"""The pages' examples, followed block by block. tests/test_manual.py finds any that are not."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.network import ENVIRONMENT, assay, plant, plant_files
from tests.tables import pumps

ROOT = Path(__file__).parents[2]
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
FRAME = "import pandas; frame = pandas.read_csv('today.csv')\n"
SKIPPED = {
    "make (demo|test)": "CI is `make test`, and test_installed.py runs the demo",
    "pip install": "CI installs the checkout in the same way",
    "python contracts/build.py|contracts/check.sh": "`make test` runs both, as a check",
    "assay node (approve|deny)": "tests/deployment/test_policy.py has a request to decide on",
}
"""The commands that `follow` leaves out, and where they run instead."""
_SKIPPED = re.compile(f"^({'|'.join(SKIPPED)}).*", re.MULTILINE)


def follow(page, folder, languages="sh|python", own=None, prelude="", **environment):
    """Run a page's blocks, with the reader's `own` values for its placeholders."""
    blocks, shown = re.findall(f"```({languages})\n(.*?)```", (ROOT / page).read_text(), re.S), ""
    assert blocks
    for language, code in blocks:
        for placeholder, value in (own or {}).items():
            code = code.replace(placeholder, value)
        shell = ["bash", "-euc", _SKIPPED.sub("", code)]
        done = subprocess.run(
            shell if language == "sh" else [sys.executable, "-c", prelude + code],
            cwd=folder,
            env=ENVIRONMENT | {"PATH": PATH, "EDITOR": "true"} | environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, code + done.stdout + done.stderr
        shown += done.stdout
    return shown


def test_the_requesters_guide_runs(tmp_path):
    try:
        shown = follow("docs/requester.md", tmp_path)
    finally:
        assay("down", "--home", tmp_path / ".assay")
    assert "The audit is clean" in shown
    assert '"cached":true' in shown
    assert "The result answers the request" in shown


def test_the_tutorial_shows_that_joining_helps(tmp_path):
    try:
        shown = follow("docs/tutorial.md", tmp_path)
    finally:
        assay("down", "--home", tmp_path / ".assay")
    assert "PE, on 48 of your rows" in shown and "The audit is clean" in shown
    assert 3 <= int(re.search(r"Joining cut the error by (-?\d+)%", shown)[1]) <= 20


def write_the_readers_files(folder):
    def table(seed):
        names = {"power": "NOX", "make": "machine"}
        return pd.DataFrame(pumps(seed)).drop(columns="state").rename(columns=names)

    for seed, name in enumerate(["north", "south", "labelled", "my-reports"]):
        table(seed).to_csv(folder / f"{name}.csv", index=False)
    table(4).to_excel(folder / "east.xlsx", index=False)
    for name in ("tomorrow", "today", "queries"):
        table(5)[["speed", "pressure"]].to_csv(folder / f"{name}.csv", index=False)
    for seed, name in enumerate(["kiln", "kiln-march", "plant-b"], 10):
        plant(seed).to_csv(folder / f"{name}.csv", index=False)
    table(6)[:200].to_csv(folder / "our-plant.csv", index=False)
    plant_files(folder, 4)
    labels = np.arange(600) % 2
    images = np.random.default_rng(0).normal(labels[:, None, None], 1, (600, 8, 8))
    np.savez(folder / "digits.npz", image=images, label=labels)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """The folder of someone who has followed the README, with the network up again."""
    folder = tmp_path_factory.mktemp("reader")
    home = ("--home", folder / ".assay")
    write_the_readers_files(folder)
    try:
        assert "The audit is clean" in follow("README.md", folder, "sh")
        yield folder, assay("up", folder / "digits.npz", folder / "plant-b.csv", "--detach", *home)
    finally:
        assay("down", *home)


@pytest.mark.parametrize(
    ("page", "languages", "expected"),
    [
        ("docs/adapt.md", "sh|python", "Adapted from the model of block"),
        ("docs/retrieval.md", "sh", "its texts are like yours"),
    ],
)
def test_the_examples_run(reader, page, languages, expected):
    assert expected in follow(page, reader[0], languages, prelude=FRAME)


def test_the_readmes_python_runs(reader):
    assert "MAE" in follow("README.md", reader[0], "python")


def test_the_examples_on_model_files_run(reader):
    folder, _ = reader
    features = [word for name in ("pressure", "machine", "note") for word in ("--feature", name)]
    model = folder / "faults.assay"
    assay("ask", "--target", "fault", *features, "--out", model, "--home", folder / ".assay")
    assay("export", model, folder / "faults.onnx")
    assert "beats the baseline" in follow("docs/models.md", folder, prelude=FRAME)


def test_the_owners_examples_run(reader):
    folder, home = reader[0], ".assay/nodes/north"
    assert "row count" in follow("docs/security.md", folder, ASSAY_HOME=home)
    assert "Withdrew kiln" in follow("docs/provider.md", folder, ASSAY_HOME=home)


def test_the_auditors_examples_run(reader):
    folder, network = reader
    shutil.copy(folder / ".assay/network.json", folder)
    own = {
        "https://chain.example.org": network["rpc"],
        "https://hub.example.org": network["url"],
        "…": network["token"],
        "bundle 12": "bundle 1",
    }
    shown = follow("docs/auditor.md", folder, "sh", own)
    assert "holds. Checked: signatures and" in shown
    assert shown.count("audited.sqlite now holds") == 2 and shown.count("not checked again") == 1


def test_the_example_of_an_attack_runs(reader):
    assert "expels plant-2" in follow("docs/defence.md", reader[0])


def test_the_example_of_a_step_runs(tmp_path):
    follow("docs/extending.md", tmp_path)
