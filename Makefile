PYTHON ?= python3
VENV ?= .venv
STORAGE ?= local
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install lint unit functional test test-older-nova cloud cloud-real cloud-down test-live test-client test-systemd demo genconfig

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
	$(BIN)/mypy --python-version 3.10 --follow-imports skip --no-warn-unused-ignores nova_kdqn

unit: install
	$(BIN)/pytest -q --durations=10 tests/unit

functional: install
	$(BIN)/pytest -q --durations=10 tests/functional

test: functional lint unit

test-older-nova: install
	set -e; for release in 32.2.1 33.0.2; do \
	    $(BIN)/pip install --quiet --upgrade --no-deps --target $(VENV)/nova-$$release nova==$$release; \
	    PYTHONPATH=$(abspath $(VENV))/nova-$$release $(BIN)/pytest -q tests/unit/plugin; \
	done

$(VENV)/.cloud-installed: $(INSTALLED)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[cloud]'
	touch $@

cloud: $(VENV)/.cloud-installed
	tools/cloud/install-packages cloud
	$(BIN)/python -m tools.cloud up

cloud-real: $(VENV)/.cloud-installed
	tools/cloud/install-packages cloud real-hosts
	$(BIN)/python -m tools.cloud up --real-hosts $(STORAGE)

cloud-down: install
	$(BIN)/python -m tools.cloud down

test-live: $(VENV)/.cloud-installed
	tools/cloud/install-packages cloud real-hosts browser
	$(BIN)/python -m tools.cloud run $(BIN)/pytest -q --durations=10 $(LIVE_OPTIONS) tests/live

# It installs the client extra as a user would, away from the checkout.
test-client: $(VENV)/.cloud-installed
	tools/cloud/install-packages cloud
	set -e; laptop=$$(mktemp -d); trap 'rm -rf $$laptop' EXIT; \
	$(PYTHON) -m venv $$laptop/venv; mkdir $$laptop/source; \
	git ls-files -z | xargs -0 cp --parents -t $$laptop/source; \
	$$laptop/venv/bin/pip install --quiet -c constraints.txt "$$laptop/source[client]"; \
	KDQN_CLIENT_VENV=$$laptop/venv $(BIN)/python -m tools.cloud run $(BIN)/pytest -q tests/live -k client_extra

test-systemd: install
	tools/cloud/install-packages systemd
	$(BIN)/pytest -q tests/systemd

demo: install
	$(BIN)/python -m tools.demo

genconfig: install
	$(BIN)/oslo-config-generator --config-file etc/oslo-config-generator/kdqn.conf
	$(BIN)/oslo-config-generator --config-file etc/oslo-config-generator/nova-kdqn.conf
	$(BIN)/oslopolicy-sample-generator --config-file etc/oslo-config-generator/policy.conf
	$(BIN)/python -m tools.grafana
