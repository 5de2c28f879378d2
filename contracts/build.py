"""Compile the contract into the artifact that ships in the wheel. `--check` only compares."""

import argparse
import json
import sys
import tomllib
from pathlib import Path

import solcx
from eth_hash.auto import keccak

HERE = Path(__file__).resolve().parent
ARTIFACT = HERE.parent / "core/assay_core/chain/Assay.json"
MAX_CODE_SIZE = 24_576  # EIP-170


def build() -> str:
    profile = tomllib.loads((HERE / "foundry.toml").read_text())["profile"]["default"]
    wanted = ["abi", "userdoc", "evm.bytecode", "evm.deployedBytecode.object"]
    output = solcx.compile_standard(
        {
            "language": "Solidity",
            "sources": {"src/Assay.sol": {"content": (HERE / "src/Assay.sol").read_text()}},
            "settings": {
                "evmVersion": profile["evm_version"],
                "optimizer": {"enabled": True, "runs": profile["optimizer_runs"]},
                "metadata": {"bytecodeHash": "none"},
                "outputSelection": {"*": {"*": wanted}},
            },
        },
        solc_binary=HERE / "solc.js",
    )
    contract = output["contracts"]["src/Assay.sol"]["Assay"]
    links = contract["evm"]["bytecode"]["linkReferences"]
    libraries = {name: output["contracts"][file][name] for file in links for name in links[file]}
    abi, messages = list(contract["abi"]), {}
    for name, part in {"Assay": contract, **libraries}.items():
        size = len(part["evm"]["deployedBytecode"]["object"]) // 2
        if size > MAX_CODE_SIZE:
            sys.exit(f"{name} has {size} bytes, and a chain takes {MAX_CODE_SIZE}.")
        print(f"{name} has {size} bytes.")
        # A library's events and errors come from the contract's address, so they join its ABI.
        abi += [e for e in part["abi"] if e["type"] in ("event", "error") and e not in abi]
        for error, (doc,) in part["userdoc"].get("errors", {}).items():
            messages[error.partition("(")[0]] = doc["notice"]
    artifact = {
        "format": 2,
        "abi": abi,
        "messages": messages,
        "bytecode": "0x" + contract["evm"]["bytecode"]["object"],
        "libraries": {
            placeholder(f"{file}:{name}"): "0x" + libraries[name]["evm"]["bytecode"]["object"]
            for file in links
            for name in links[file]
        },
    }
    return json.dumps(artifact, indent=1, sort_keys=True) + "\n"


def placeholder(library: str) -> str:
    """What stands in the bytecode where the library's address belongs."""
    return f"__${keccak(library.encode()).hex()[:34]}$__"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the artifact is stale")
    if not parser.parse_args().check:
        ARTIFACT.write_text(build())
    elif not ARTIFACT.exists() or ARTIFACT.read_text() != build():
        sys.exit(f"{ARTIFACT.name} does not match the sources. Run `python contracts/build.py`.")
