# Each target sets up what it needs in .venv. `make demo PYTHON=python3.13` picks the interpreter.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --editable
# More, by name: make bench BENCHMARKS="agreement lindsey release real_line"
# The last needs the extra `bench`
BENCHMARKS ?= training kde densities own_data regression chaos study scenarios scheduling report
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

# Bytecode is written on first use. Without it, every worker would compile its libraries anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo smoke welch paper replicated chaos shootout test lint bench

demo smoke welch paper replicated chaos: .venv/installed
	$(BIN)/simstudy run configs/$@.yaml

shootout: .venv/installed-dev
	$(BIN)/simstudy run configs/$@.yaml

test: .venv/installed-dev
	$(ONE_THREAD) $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/installed-dev
	for name in $(BENCHMARKS); do $(ONE_THREAD) $(BIN)/python -m benchmarks.$$name || exit; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed
