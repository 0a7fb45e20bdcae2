PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo drill test lint format check

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[all,dev]'
	touch $@

demo: $(VENV)/.ready
	@$(BIN)/python -m integration_functions.demo

drill: $(VENV)/.ready
	@$(BIN)/python -m integration_functions.drill

test: $(VENV)/.ready
	$(BIN)/python -m pytest -q -n 3 --dist loadfile

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(VENV)/.ready
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

check: format lint test
