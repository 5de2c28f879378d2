"""Compile the contract into the artifact that ships in the wheel. `--check` only compares."""

import argparse
import json
import sys
import tomllib
from pathlib import Path

import solcx

HERE = Path(__file__).resolve().parent
ARTIFACT = HERE.parent / "core/assay_core/chain/Assay.json"
MAX_CODE_SIZE = 24_576  # EIP-170


def build() -> str:
    profile = tomllib.loads((HERE / "foundry.toml").read_text())["profile"]["default"]
    wanted = ["abi", "userdoc", "evm.bytecode.object", "evm.deployedBytecode.object"]
    output = solcx.compile_standard(
        {
            "language": "Solidity",
            "sources": {"src/Assay.sol": {"content": (HERE / "src/Assay.sol").read_text()}},
            "settings": {
                "evmVersion": profile["evm_version"],
                "optimizer": {"enabled": True, "runs": profile["optimizer_runs"]},
                "metadata": {"bytecodeHash": "none"},
                "outputSelection": {"src/Assay.sol": {"Assay": wanted}},
            },
        },
        solc_binary=HERE / "solc.js",
    )
    contract = output["contracts"]["src/Assay.sol"]["Assay"]
    size = len(contract["evm"]["deployedBytecode"]["object"]) // 2
    if size > MAX_CODE_SIZE:
        sys.exit(f"The contract has {size} bytes, and a chain takes {MAX_CODE_SIZE}.")
    print(f"The contract has {size} bytes.")
    notices = contract["userdoc"]["errors"].items()
    artifact = {
        "format": 1,
        "abi": contract["abi"],
        "messages": {error.partition("(")[0]: doc["notice"] for error, (doc,) in notices},
        "bytecode": "0x" + contract["evm"]["bytecode"]["object"],
    }
    return json.dumps(artifact, indent=1, sort_keys=True) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the artifact is stale")
    if not parser.parse_args().check:
        ARTIFACT.write_text(build())
    elif not ARTIFACT.exists() or ARTIFACT.read_text() != build():
        sys.exit(f"{ARTIFACT.name} does not match the sources. Run `python contracts/build.py`.")
