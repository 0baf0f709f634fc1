# Every target sets up what it needs inside this folder: .tools (uv) and .venv (the project, nats-server).
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := $(CURDIR)/.venv/bin
WITH_ENV := PATH="$(BIN):$$PATH"

.PHONY: setup lock run test lint format chaos bench

setup: .venv/installed .venv/broker-fetched
	@$(BIN)/python -m compileall -q shared services cli

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/installed: pyproject.toml requirements.lock | $(UV)
	$(UV) venv --quiet --allow-existing --no-project --python '>=3.11' .venv
	$(UV) pip sync --quiet --python .venv --require-hashes requirements.lock
	$(UV) pip install --quiet --python .venv --no-deps --editable .
	@touch $@

.venv/broker-fetched: scripts/get-nats-server | .venv/installed
	@sh scripts/get-nats-server .venv/bin/nats-server sid trixie system
	@touch $@

# Versions and hashes without download addresses, so that the lock works with any package mirror.
lock: | $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-annotate \
		--custom-compile-command 'make lock' --group dev pyproject.toml --output-file requirements.lock $(ARGS)

run: setup
ifdef CATALOG
	@$(WITH_ENV) exec disthealth up "$(CATALOG)"
else
	@$(WITH_ENV) exec python examples/demo.py
endif

test: setup
	@sh scripts/get-chromium
	$(WITH_ENV) pytest -q -n 4 --dist worksteal $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/installed
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

chaos: setup
	$(WITH_ENV) python -m tests.chaos $(ARGS)

bench: setup
	$(WITH_ENV) python -m benchmarks $(ARGS)
