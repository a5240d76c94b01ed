PYTHON ?= python3
BIN := .venv/bin

PYTEST := pytest -q --numprocesses=auto --maxprocesses=4 --dist=worksteal
# pyproject.toml explains the markers. Without torch, the GPU tests cannot even be imported.
QUICK := --ignore=tests/gpu -m "not (slow or browser or download)"
REST := -m "slow or browser or download or gpu"
WITHOUT_TORCH_OR_BROWSER := --ignore=tests/gpu -m "not browser"

.PHONY: demo install lint docs test test-rest test-all
.PHONY: bench fuzz test-bounds test-avx2 test-generic test-oldest
.NOTPARALLEL:  # The targets share one environment, and each run of the tests takes every core.

demo: .venv/core
	$(BIN)/densescan cluster examples/towns.csv --eps 10km --min-samples 10

# Each target installs what it needs. This installs for all but `bench` at once, which is quicker.
install: .venv/dev
	touch .venv/core .venv/lint .venv/docs .venv/test .venv/test-all

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

test: .venv/test
	$(BIN)/$(PYTEST) $(QUICK)

test-rest: .venv/test-all
	$(BIN)/$(PYTEST) $(REST)

test-all: test test-rest

bench: .venv/bench
	$(BIN)/python -m benchmarks $(ARGS)

fuzz: .venv/test
	$(BIN)/python tests/support/fuzz.py 600 $(SEED)

test-bounds: .venv/test-all
	NUMBA_BOUNDSCHECK=1 $(BIN)/$(PYTEST)

test-avx2: .venv/test-all
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt $(BIN)/$(PYTEST)

test-generic: .venv/test-all
	NUMBA_CPU_NAME=generic $(BIN)/$(PYTEST)

# The oldest build of torch takes gigabytes.
test-oldest:
	$(PYTHON) -m venv .venv/oldest
	$(PYTHON) tests/support/oldest.py > .venv/oldest/constraints.txt
	.venv/oldest/bin/pip install --quiet --constraint .venv/oldest/constraints.txt --editable ".[test]"
	NUMBA_CACHE_DIR=$(CURDIR)/.venv/oldest/cache .venv/oldest/bin/$(PYTEST) $(WITHOUT_TORCH_OR_BROWSER)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(addprefix .venv/,bench dev docs lint test test-all): pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$(@F)]"
	touch $@
