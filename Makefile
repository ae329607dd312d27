PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint reference docs lowest

demo: .venv/has-likemind
	$(BIN)/likemind bench demo

test: .venv/has-dev-tools
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/has-pytorch
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/has-dev-tools
	$(BIN)/python docs/write_model_reference.py

docs: .venv/has-dev-tools
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

lowest:
	$(PYTHON) scripts/lowest_versions.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-likemind: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[serve]'
	touch $@

.venv/has-dev-tools: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

# Apart from the other tools, since it is large. Without it, the neural models' tests are skipped.
.venv/has-pytorch: .venv/has-dev-tools
	$(BIN)/python -m pip install --constraint constraints.txt torch
	touch $@
