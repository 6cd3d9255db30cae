PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python .venv
unexport PYTHONDONTWRITEBYTECODE
export AWS_EC2_METADATA_DISABLED := true
# uv has its own list of certificates unless told to use the system's, as pip does behind a proxy.
export UV_SYSTEM_CERTS := true

.PHONY: help demo demo-trino test test-quick fuzz lint format bench clean

help: ## List these targets
	@awk -F':.*## ' '/## / && !/awk/ { printf "%-12s %s\n", $$1, $$2 }' Makefile

demo: .venv/demo ## Show the problem and the cure, in a few seconds
	@$(BIN)/python -m examples.demo

demo-trino: .venv/quick ## Take a table through its life, on real Trino
	@$(BIN)/python -m examples.walkthrough

test: lint ## Lint, then run every test, on real Trino, Presto, Hive metastore, MinIO and Airflow
	$(BIN)/pytest -n 3 --dist loadgroup --durations 25 $(ARGS)

test-quick: .venv/quick ## Run the tests that need no server
	$(BIN)/pytest -q -n 2 --dist worksteal --durations 10 -m "not aws" tests $(ARGS)

fuzz: .venv/quick ## Run the commands on 10,000 damaged inputs, and through 1,000 lives of a table
	$(BIN)/python -m harness.fuzz 10000 2> .venv/fuzz.log || (tail -n 30 .venv/fuzz.log; false)
	$(BIN)/python -m harness.life $(or $(LIVES),1000)

lint: .venv/all ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache > .venv/imports.log || (cat .venv/imports.log; false)

format: .venv/quick ## Format the code
	$(BIN)/ruff check --fix --quiet .
	$(BIN)/ruff format .

# In an environment of its own, installed and compiled as a user's would be.
bench: | $(BIN)/uv ## Measure against deltalake; ARGS=--update-docs records the figures
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-bench
	$(BIN)/uv pip install --quiet --python .venv-bench --compile-bytecode --reinstall-package delta-bridge '.[serve,trino]' --group test
	.venv-bench/bin/python -m benchmarks $(ARGS)

clean: ## Remove the virtual environments
	rm -rf .venv .venv-bench

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/demo: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[serve]' --group demo
	@touch $@

.venv/quick: pyproject.toml | $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable '.[hive,metrics,serve,snowflake,trino]' --group test
	@touch $@

.venv/all: .venv/quick
	$(INSTALL) --editable '.[airflow,dask]' --group integration
	@touch $@
