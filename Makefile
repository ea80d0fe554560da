PYTHON ?= $(shell for python in python3.11 python3 python3.12 python3.13 python3.14; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
SEED ?= $(shell date +%s)
BIN := .venv/bin
INSTALLED := .venv/installed
CONSOLE := services/muster/api/console
DENO := cd $(CONSOLE) && DENO_NO_UPDATE_CHECK=1 "$(CURDIR)/$(BIN)/deno" --quiet
# So that a company's package mirror is trusted if the machine trusts it.
export UV_SYSTEM_CERTS ?= true
# Container images often set this. The tests start hundreds of processes, and each would compile Muster again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help setup demo stop test test-unit test-slow fuzz test-programs differential chaos e2e bench lint lock generate

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

setup: $(INSTALLED) ## Install Muster and its locked dependencies into .venv; other targets do this themselves

demo: $(INSTALLED) ## Start the sandbox and watch two teams share its GPUs
	@$(BIN)/muster demo

stop: $(INSTALLED) ## Stop the sandbox
	@$(BIN)/muster sandbox down

test: $(INSTALLED) ## Run the tests, on real Kubernetes, NATS and PostgreSQL servers
	$(BIN)/pytest -n 2 --dist loadgroup -m "not slow and not programs"

test-unit: $(INSTALLED) ## Run the unit tests, which need no server
	$(BIN)/pytest -n 2 -m "not slow" tests/unit

fuzz: $(INSTALLED) ## Run the property tests on fresh seeds; SEED=N repeats a run
	MUSTER_TEST_SEED=$(SEED) $(BIN)/pytest -n 2 $$(grep -rl --include='test_*.py' tests.support.seeds tests/unit)

test-slow: $(INSTALLED) ## Run the tests that need faults, fuzzing or minutes
	$(BIN)/pytest -n 2 --dist loadgroup -m "slow and not programs"

test-programs: $(INSTALLED) ## Install Metaflow, Airflow and other real clients, and run them against a sandbox
	$(BIN)/pytest -m programs tests/programs

differential: $(INSTALLED) ## Compare where 5,000 random pods fit with the real kube-scheduler; ARGS=--help lists the options
	@$(BIN)/python -m tests.differential $(ARGS)

chaos: $(INSTALLED) ## Inject 500 seeded faults under load, half in pairs, and check the outcome; ARGS=--help lists the options
	@$(BIN)/python -m tests.chaos $(ARGS)

e2e: $(INSTALLED) ## Build the image and try the chart on a real kubelet, as root; ARGS=--help lists the options
	@$(BIN)/python -m tests.cluster $(ARGS)

bench: $(INSTALLED) ## Run the benchmarks, alone on the machine; ARGS=--help lists the options
	@$(BIN)/python -m tests.benchmarks $(ARGS)

lint: $(INSTALLED) ## Check style, formatting, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/console-types.py > $(CONSOLE)/openapi.d.ts
	$(DENO) lint
	$(DENO) fmt --check
	$(DENO) check .

lock: $(BIN)/uv ## Update requirements.lock after a change to pyproject.toml
	$(BIN)/uv pip compile pyproject.toml --group dev --universal --python-version 3.11 --generate-hashes \
		--no-header --no-annotate --quiet --output-file requirements.lock

generate: $(INSTALLED) ## Generate the CRDs, NATS permissions, AsyncAPI document, and command and settings references
	$(BIN)/python -m muster.proto.crds charts/muster/definitions
	$(BIN)/python -m muster.proto.permissions > charts/muster/files/nats-permissions.json
	$(BIN)/python -m muster.workloads.kinds > charts/muster/files/workload-kinds.json
	$(BIN)/python -m muster.proto.asyncapi > docs/reference/asyncapi.yaml
	$(BIN)/python docs/generate.py

$(INSTALLED): requirements.lock pyproject.toml $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --require-hashes --requirement requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	@touch $@

$(BIN)/uv:
	@test -n "$(PYTHON)" || { echo "Muster needs Python 3.11 or later: install it, or set PYTHON" >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { \
		echo "$(PYTHON) lacks ensurepip: on Debian or Ubuntu, run 'sudo apt-get install $(notdir $(PYTHON))-venv'" >&2; \
		exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check $(shell grep -o '^uv==[^ ]*' requirements.lock)
