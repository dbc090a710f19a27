PYTHON ?= python3
BIN := .venv/bin
IMAGE ?= nodeward
# The first of these that works. Docker's client is often installed with no engine.
BUILDER ?= $(shell for one in docker podman buildah; do \
	$$one info >/dev/null 2>&1 && echo $$one && break; done)

.PHONY: demo test test-slow test-vm image chaos simulate fuzz bench histories reference lint format install

demo: .venv/runtime
	$(BIN)/nodeward demo $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 4 --dist worksteal $(ARGS)

test-slow: install
	$(BIN)/pytest -m slow $(ARGS)

test-vm: install
	.ci/apt-install qemu-system-x86 qemu-utils mmdebstrap e2fsprogs socat buildah \
		openssh-client openssl openipmi ipmitool prometheus-alertmanager
	$(BIN)/pytest $(patsubst %,tests/vm/test_%.py,host_faults reboots pods planned image) \
		--timeout 1800 --durations 0 $(ARGS)

image:
	$(or $(BUILDER),$(error No image builder works. Start Docker, or install Podman or buildah)) \
		build --tag $(IMAGE) $(ARGS) .

chaos: install
	$(BIN)/python -m tests.chaos $(or $(ARGS),--seeds 10)

fuzz: install
	$(BIN)/python -m tests.fuzz $(ARGS)

simulate: install
	$(BIN)/python -m tests.simulation $(ARGS)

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
	@# Each command loads these two, and Python may have been told to cache nothing.
	@$(BIN)/python -m compileall -q .venv/lib/*/site-packages/typer .venv/lib/*/site-packages/yaml
	@touch $@

.venv/dev: .venv/runtime
	@echo "Installing the pinned test tools into .venv ..."
	@$(PIP) --editable '.[dev]'
	@touch $@
