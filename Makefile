PYTHON ?= python3
BIN := .venv/bin
UV := .tools/uv/bin/uv
INSTALL := -m pip install --quiet --disable-pip-version-check --no-deps
INSTALL_LOCKED := $(INSTALL) --no-compile --require-hashes --requirement
COMPILE := $(UV) pip compile --quiet --upgrade --universal --generate-hashes --no-header --python-version $(shell cat .python-version)

# Libraries are installed without bytecode. If none is written, every subprocess compiles its imports again.
unexport PYTHONDONTWRITEBYTECODE

HUBBUB_CLIENTS_DIR ?= $(CURDIR)/.tools/clients
# Installs the native clients $(1), and tests them in a network namespace that has only loopback, with the pytest options $(2).
test_clients = export HUBBUB_CLIENTS_DIR='$(HUBBUB_CLIENTS_DIR)' TEST_NATIVE_CLIENTS='$(1)' \
	&& $(BIN)/hubbub clients install $(1) \
	&& tests/support/loopback_only.sh $(BIN)/pytest tests/workers/native/test_real_clients.py $(2)

.PHONY: demo test test-clients test-fast lint bench lock

demo: .venv/has-hubbub
	$(BIN)/hubbub demo

test: lint .tools/fuzz/ready
	$(BIN)/pytest --numprocesses 4 --dist loadfile --cov
	$(call test_clients,codex,-k 'not test_capture')

test-clients: .venv/has-dev
	$(call test_clients,claude-code codex copilot-cli gemini-cli opencode)

test-fast: .venv/has-dev
	$(BIN)/pytest --numprocesses auto --dist worksteal -m 'not integration'

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-dev
	$(BIN)/python -m benchmarks

lock: .tools/uv/ready
	$(COMPILE) pyproject.toml --all-extras --output-file requirements/hubbub.txt
	$(COMPILE) pyproject.toml --extra apps --group dev --constraint requirements/hubbub.txt --output-file requirements/dev.txt
	$(COMPILE) --group fuzz --output-file requirements/fuzz.txt
	$(COMPILE) --group uv --output-file requirements/uv.txt

.venv/has-%: requirements/%.txt .venv/ready
	$(BIN)/python $(INSTALL_LOCKED) $<
	$(BIN)/python $(INSTALL) --editable .
	@touch $@

# uv finds the Python that .python-version names, and downloads it if the machine has only another.
.venv/ready: .python-version | .tools/uv/ready
	$(UV) venv --quiet --clear .venv
	$(BIN)/python -m ensurepip --default-pip > /dev/null
	@touch $@

tool = $(1) -m venv --clear $(@D) && $(@D)/bin/python $(INSTALL_LOCKED) $< && touch $@

.tools/uv/ready: requirements/uv.txt
	$(call tool,$(PYTHON))

.tools/fuzz/ready: requirements/fuzz.txt .venv/ready
	$(call tool,$(BIN)/python)
