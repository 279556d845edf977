PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: cases test test-installed lint baseline setup

cases: setup
	$(BIN)/pytest --ascend-cases $(ARGS)

# The workers already fill the cores, so BLAS gets one thread. Without bytecode, each process that a test starts
# would compile the package again.
TEST := env -u PYTHONDONTWRITEBYTECODE OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal

test: setup
	$(TEST) $(ARGS)

# For an environment that was installed in some other way, such as CI's oldest versions.
test-installed:
	$(TEST) $(ARGS)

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
