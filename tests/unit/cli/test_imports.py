"""Commands that need neither a key nor the chain do not import the slow libraries."""

import subprocess
import sys

import pandas as pd
import pytest

from tests.tables import pumps, train

SLOW = {"dp_accounting", "eth_account", "torch", "web3"}


def imported(folder, *arguments):
    command = [sys.executable, "-X", "importtime", "-m", "assay", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr[-500:]
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in modules
    return {module.partition(".")[0] for module in modules}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imports")
    train([pumps(0)], "power", ["speed", "pressure"]).save(folder / "model.assay")
    pd.DataFrame(pumps(1, 200)).to_csv(folder / "rows.csv", index=False)
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "predict model.assay rows.csv",
        "evaluate model.assay rows.csv",
        "explain model.assay rows.csv --html page.html",
        "node inspect rows.csv",
        "node add rows.csv --yes --home plant",
    ],
)
def test_a_local_command_imports_no_slow_library(folder, command):
    assert not imported(folder, *command.split()) & SLOW


def test_making_a_key_needs_only_eth_account(folder):
    assert imported(folder, "init", "--home", "member") & SLOW == {"eth_account"}


def test_connecting_leaves_the_recursion_limit_as_it_was():
    code = (
        "import sys; from assay_core.chain.rpc import Rpc; limit = sys.getrecursionlimit();"
        "Rpc('http://127.0.0.1'); print('web3' in sys.modules, sys.getrecursionlimit() == limit)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True True\n"


def test_bls_signatures_are_imported_only_for_a_program_that_uses_them():
    code = """
import sys, assay_core.chain.connection
from eth_keyfile import keyfile
assert "py_ecc.optimized_bls12_381" not in sys.modules
stored = keyfile.create_keyfile_json(bytes([1]) * 32, b"", version=4, iterations=2)
from py_ecc import bls, bls12_381
assert keyfile.curve_order == bls12_381.curve_order
assert stored["pubkey"] == bls.G2ProofOfPossession.SkToPk(int("01" * 32, 16)).hex()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
