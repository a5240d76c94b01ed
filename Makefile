PYTHON ?= python3
BIN := .venv/bin

PYTEST := pytest -q --numprocesses=auto --maxprocesses=4 --dist=worksteal

.PHONY: demo docs test lint bench fuzz test-bounds test-avx2 test-generic test-oldest

demo: .venv/core
	$(BIN)/densescan cluster examples/towns.csv --eps 10km --min-samples 10

test: .venv/dev
	$(BIN)/$(PYTEST)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

bench: .venv/bench
	$(BIN)/python -m benchmarks $(ARGS)

fuzz: .venv/dev
	$(BIN)/python tests/support/fuzz.py 600 $(SEED)

test-bounds: .venv/dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/$(PYTEST)

test-avx2: .venv/dev
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt $(BIN)/$(PYTEST)

test-generic: .venv/dev
	NUMBA_CPU_NAME=generic $(BIN)/$(PYTEST)

# Without torch, whose oldest build takes gigabytes; the GPU tests skip.
test-oldest:
	$(PYTHON) -m venv .venv/oldest
	$(PYTHON) tests/support/oldest.py > .venv/oldest/constraints.txt
	.venv/oldest/bin/pip install --quiet --constraint .venv/oldest/constraints.txt --editable ".[test]"
	NUMBA_CACHE_DIR=$(CURDIR)/.venv/oldest/cache .venv/oldest/bin/$(PYTEST)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev .venv/docs .venv/bench: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$(@F)]"
	touch $@
