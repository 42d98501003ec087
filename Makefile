PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install lint unit functional test cloud cloud-down test-live demo genconfig

install: $(INSTALLED)

$(INSTALLED): setup.cfg constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[daemon,test]'
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

unit: install
	$(BIN)/pytest -q tests/unit

functional: install
	$(BIN)/pytest -q tests/functional

test: lint unit functional

$(VENV)/.cloud-installed: $(INSTALLED)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[cloud]'
	touch $@

cloud: $(VENV)/.cloud-installed
	tools/cloud/install-packages
	$(BIN)/python -m tools.cloud up

cloud-down: install
	$(BIN)/python -m tools.cloud down

test-live: $(VENV)/.cloud-installed
	tools/cloud/install-packages
	$(BIN)/python -m tools.cloud run $(BIN)/pytest -q --durations=10 tests/live

demo: install
	$(BIN)/python -m tools.demo

genconfig: install
	$(BIN)/oslo-config-generator --config-file etc/oslo-config-generator/kdqn.conf
	$(BIN)/oslo-config-generator --config-file etc/oslo-config-generator/nova-kdqn.conf
