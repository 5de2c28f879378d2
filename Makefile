PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
# On Linux, the package index's torch brings several gigabytes of CUDA. This index has the CPU build.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
TORCH := $(shell grep '^torch==' constraints.txt)+cpu
THREADS := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test lint contracts pytest test-containers test-newest test-oldest

demo: .venv/demo
	$(BIN)/assay demo

# The first two mostly use one core each.
test: .venv/installed
	$(MAKE) --jobs=2 lint contracts
	$(MAKE) pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

contracts: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" contracts/check.sh

# Many tests wait for processes, so three workers suit two cores. The slow folders come first.
# Where PYTHONDONTWRITEBYTECODE is set, each of those processes would compile the source again.
pytest: .venv/installed tests/axe/node_modules
	$(BIN)/python -m compileall -q cli core node requester supernode benchmarks tests
	$(THREADS) $(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder

# The console's test of accessibility.
tests/axe/node_modules: tests/axe/package-lock.json
	npm ci --prefix tests/axe --no-audit --no-fund

# Docker where a daemon answers, and otherwise Podman. ENGINE=docker or ENGINE=podman chooses.
test-containers: .venv/installed
	PATH="$$PATH:$(CURDIR)/.tools/bin" $(BIN)/pytest -x -v -s tests/containers

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Assay and the demo's data into .venv"
	$(INSTALL) --editable '.[demo]'
	touch $@

# The CPU build of torch comes from where pip is set to look, or else from TORCH_INDEX.
# pip would compile the libraries on one core, with their own tests. A few files fail, as with pip.
.venv/installed: INSTALL += --no-compile
.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --no-deps '$(TORCH)' 2>/dev/null || $(INSTALL) --no-deps --index-url $(TORCH_INDEX) '$(TORCH)'
	$(INSTALL) --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -qq -j 0 -x '/tests?/' .venv/lib || true
	touch $@ .venv/demo

# The demo and a sample of the tests, with other versions than those of constraints.txt.
ENVIRONMENTS ?= .venvs
NEWEST ?= python3.14
OLDEST ?= python3.11
SAMPLE ?= tests/formats $(addprefix tests/unit/, \
	core/aggregation core/chain core/data core/features core/privacy core/protocol \
	node/consent node/datasets node/joins requester/test_export.py supernode/api supernode/storage)
UV := $(ENVIRONMENTS)/uv/bin/uv

test-newest: VERSIONS := --python $(NEWEST)
test-newest: RESOLUTION := highest
test-oldest: VERSIONS := --python $(OLDEST)
test-oldest: RESOLUTION := lowest-direct
test-newest test-oldest: test-%: $(UV)
	$(UV) venv --clear $(VERSIONS) $(ENVIRONMENTS)/$*
	$(UV) pip install --python $(ENVIRONMENTS)/$* --resolution $(RESOLUTION) --compile-bytecode \
		--editable '.[encoders,joins,sources,export,demo]'
	$(UV) pip install --python $(ENVIRONMENTS)/$* hypothesis pytest 'dp-accounting<0.7'
	$(THREADS) $(ENVIRONMENTS)/$*/bin/assay demo
	$(THREADS) $(ENVIRONMENTS)/$*/bin/pytest -q $(SAMPLE)

$(UV):
	$(PYTHON) -m venv $(ENVIRONMENTS)/uv
	$(ENVIRONMENTS)/uv/bin/pip install --quiet uv
