PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow chaos bench histories reference lint format install

demo: .venv/runtime
	$(BIN)/nodeward demo $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 4 --dist worksteal $(ARGS)

test-slow: install
	$(BIN)/pytest -m slow $(ARGS)

chaos: install
	$(BIN)/python -m tests.chaos $(ARGS)

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

histories: install
	$(BIN)/pytest tests/workflows/record.py

reference: install
	$(BIN)/python deploy/generate.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry nodeward
	@# These may import the dev packages, and need not import every other one.
	$(BIN)/deptry tests benchmarks deploy --exclude '^$$' --ignore DEP002,DEP004

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

install: .venv/dev

# Compiling every module in advance would take longer than the demo does.
PIP := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt

.venv/runtime: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"nodeward needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	@echo "Installing the pinned packages into .venv ..."
	@$(PIP) --editable .
	@touch $@

.venv/dev: .venv/runtime
	@echo "Installing the pinned test tools into .venv ..."
	@$(PIP) --editable '.[dev]'
	@touch $@
