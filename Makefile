PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-system test-browser bench

demo: .venv/installed
	$(BIN)/seqflow demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy
	$(BIN)/pytest

test-system: .venv/installed
	$(BIN)/pytest tests/system

test-browser: .venv/installed
	$(BIN)/pytest tests/browser

bench: .venv/installed
	$(BIN)/python benchmarks/peers.py $(if $(ONLY),--only $(ONLY))

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
