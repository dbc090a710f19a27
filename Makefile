PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test chaos histories lint format install

demo: install
	$(BIN)/nodeward demo $(ARGS)

test: install
	$(BIN)/pytest $(ARGS)

chaos: install
	$(BIN)/python -m tests.chaos $(ARGS)

histories: install
	$(BIN)/pytest tests/histories/record.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"nodeward needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	@echo "Installing the pinned packages into .venv ..."
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
