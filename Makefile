PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: cases test lint baseline setup

cases: setup
	$(BIN)/pytest --ascend-cases $(ARGS)

test: setup
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

baseline: cases
	cp reports/latest/report.json reports/baseline/report.json

setup: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
