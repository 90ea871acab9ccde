PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: run test lint lowest soak fuzz bench clean

run: $(VENV)/.serving
	$(BIN)/verdictd serve --policy policies/policy.yaml $(ARGS)

# Many tests mostly wait, so there are more workers than cores.
test: $(VENV)/.with-dev
	$(BIN)/pytest -n 5 --dist worksteal $(ARGS)

lint: $(VENV)/.with-dev $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# A few tests of each library's use, with the oldest release of each that pyproject.toml allows.
LOWEST = $(VENV)/lowest
lowest: $(VENV)/.with-lowest
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --only-binary :all: \
		--extra train --extra postgresql pyproject.toml >$(LOWEST)/versions.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) --constraints $(LOWEST)/versions.txt --editable '.[dev]'
	$(LOWEST)/bin/pytest -p no:cacheprovider -W ignore::DeprecationWarning $(or $(ARGS),tests/whole/test_smoke.py)

soak: $(VENV)/.with-dev
	$(BIN)/pytest -m soak --timeout 3600 -s $(ARGS)

fuzz: $(VENV)/.with-dev $(VENV)/.with-fuzz
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: $(VENV)/.with-dev $(VENV)/.with-bench
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.serving: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
