# Every target sets up what it needs inside this folder: .tools (uv, Deno) and .venv (the project).
# The tests' browser and libfaketime come from the system, and nats-server from PATH or the user's cache folder.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := $(CURDIR)/.venv/bin
# BROKER=bookworm, trixie or sid runs a target on the nats-server of that Debian suite.
BROKER_BIN := $(CURDIR)/.tools/brokers/$(BROKER)
WITH_ENV := PATH="$(if $(BROKER),$(BROKER_BIN):)$(BIN):$$PATH"
PYTEST := $(WITH_ENV) pytest -q -n 4 --dist worksteal
BUS_TESTS := $(addprefix tests/integration/test_,bus.py log.py health.py own_broker.py listener.py rollup.py)
# The page's linter and type checker come from npm. Deno runs them, since it is one file that uv can install.
WEB := $(CURDIR)/.tools/web
DENO_VERSION := 2.9.8
DENO := $(WEB)/deno-$(DENO_VERSION)/bin/deno
WITH_DENO := cd services/gateway && DENO_DIR=$(WEB)/cache DENO_NO_UPDATE_CHECK=1 DENO_TLS_CA_STORE=system,mozilla $(DENO)
RUN_JS := $(WITH_DENO) run --quiet --allow-all

.PHONY: setup lock lock-web run test test-slow test-install test-oldest-broker lint format docs chaos soak bench

setup: .venv/installed $(if $(BROKER),$(BROKER_BIN),$(BIN))/nats-server
	@$(BIN)/python -m compileall -q shared services cli

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/installed: pyproject.toml requirements.lock | $(UV)
	$(UV) venv --quiet --allow-existing --no-project --python '>=3.11' .venv
	$(UV) pip sync --quiet --python .venv --require-hashes requirements.lock
	$(UV) pip install --quiet --python .venv --no-deps --editable .
	@touch $@

# The one that `up` would find or fetch. No build is pinned for macOS, and some networks let only apt through.
$(BIN)/nats-server: | .venv/installed
	@[ "$$(uname)" != Darwin ] || ! command -v brew >/dev/null || command -v nats-server >/dev/null || brew install nats-server
	@program=$$($(BIN)/python -m disthealth_cli.up.nats_server) && ln -sf "$$program" $@ || \
		{ command -v apt-get >/dev/null && sh scripts/get-debian-broker sid $@; }

$(BROKER_BIN)/nats-server:
	@sh scripts/get-debian-broker $(BROKER) $@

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
	@sh scripts/get-test-tools
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: setup
	@sh scripts/get-test-tools
	$(PYTEST) -m slow $(ARGS)

test-install: setup
	$(WITH_ENV) UV=$(abspath $(UV)) pytest -q tests/installed.py

test-oldest-broker:
	@$(MAKE) --no-print-directory test BROKER=bookworm ARGS="$(BUS_TESTS)"

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	@$(MAKE) --no-print-directory --silent $(WEB)/checked

format: .venv/installed $(DENO)
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	@$(RUN_JS) biome check --write

$(DENO): | .venv/installed
	$(UV) pip install --quiet --python .venv --target $(WEB)/deno-$(DENO_VERSION) deno==$(DENO_VERSION)

lock-web: $(DENO)
	$(WITH_DENO) install --quiet --frozen=false

$(WEB)/printed.json: $(shell find shared services/gateway -name '*.py') .venv/installed | $(DENO)
	$(BIN)/python scripts/print-openapi.py > $@.part && mv $@.part $@

# It keeps its date while the API stays the same, so that most changes to Python check no JavaScript.
$(WEB)/openapi.json: $(WEB)/printed.json
	cmp -s $< $@ || cp $< $@

$(WEB)/openapi.d.ts: $(WEB)/openapi.json services/gateway/deno.lock
	$(RUN_JS) openapi-typescript $< --output $@ --default-non-nullable=false > /dev/null

$(WEB)/checked: $(WEB)/openapi.d.ts $(shell find services/gateway/*/web) $(wildcard services/gateway/*.*)
	$(RUN_JS) biome check --error-on-warnings
	$(RUN_JS) typescript/tsc
	@touch $@

docs: .venv/installed
	$(BIN)/python scripts/reference.py

chaos: setup
	@sh scripts/get-test-tools
	$(WITH_ENV) python -m tests.chaos $(ARGS)

soak: setup
	$(WITH_ENV) python -m tests.soak $(ARGS)

bench: setup
	$(WITH_ENV) python -m benchmarks $(ARGS)
