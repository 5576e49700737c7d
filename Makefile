PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: up down test lint unit stress bench reference

up: $(READY)  ## Start the sandbox, and install Knative into it from a bundle
	@$(BIN)/python -m sandbox up

down: $(READY)  ## Stop the sandbox
	@$(BIN)/python -m sandbox down

test: lint  ## Lint, types, and the unit, mock and end-to-end tests
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy --strict
	$(BIN)/mypy --strict __main__.py

unit: $(READY)  ## Only the tests that need no server
	$(BIN)/python -m pytest tests/unit tests/components $(ARGS)

stress: $(READY)  ## Long campaigns
	$(BIN)/python -m pytest -m stress $(ARGS)

bench: $(READY)  ## sealift compared with its peers; CELLS selects benchmarks
	$(BIN)/python -m benchmarks $(CELLS)

reference: $(READY)  ## Regenerate docs/reference.md and the JSON Schema
	$(BIN)/python -m docs.generate

$(READY): pyproject.toml requirements.txt requirements-dev.txt
	@echo "Installing the Python packages into .venv, which takes about a minute."
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -r requirements.txt -r requirements-dev.txt
	@touch $@
