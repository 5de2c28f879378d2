#!/bin/sh
# Every check of the contract. Needs npm, and a Python with py-solc-x ($PYTHON, or ../.venv's).
set -eu
cd "$(dirname "$0")"
if [ -z "${PYTHON:-}" ] && [ -x ../.venv/bin/python ]; then PYTHON=../.venv/bin/python; fi
PYTHON=${PYTHON:-python3}

if ! cmp -s package-lock.json node_modules/.installed; then
    npm ci --no-audit --no-fund
    cp package-lock.json node_modules/.installed
fi
# Slither needs an older web3 than the tests do, so it has an environment of its own.
if ! cmp -s slither-requirements.txt slither/.installed; then
    "$PYTHON" -m venv --clear slither
    slither/bin/pip install --quiet --no-compile --disable-pip-version-check -r slither-requirements.txt
    cp slither-requirements.txt slither/.installed
fi
# The native binary: npm's launcher does not pass on forge's exit status.
forge=$(echo node_modules/@foundry-rs/forge-*/bin/forge)

"$PYTHON" build.py --check
"$forge" fmt --check
"$forge" test
PATH="$PWD/$(dirname "$forge"):$PATH" slither/bin/slither . --config-file slither.config.json
