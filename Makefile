PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint contracts pytest

demo: .venv/installed
	$(BIN)/assay demo

test: lint contracts pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

contracts: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" contracts/check.sh

# Many tests wait for processes, so three workers suit two cores. The slow folders come first.
pytest: .venv/installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
