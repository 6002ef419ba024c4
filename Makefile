PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint docs bench

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/sedkit run demo

test: .venv/.installed-dev .venv-oracles/.installed
	$(BIN)/pytest -q

bench: .venv/.installed-dev .venv-oracles/.installed
	$(BIN)/python benchmarks/models.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/scoring.py

docs: .venv/.installed
	$(BIN)/python docs/commands.py

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install -e '.[dev]'
	touch $@

# The reference scorers need old versions of NumPy and pandas, so they get their own environment.
.venv-oracles/.installed: tests/oracles/requirements.txt
	$(PYTHON) -m venv .venv-oracles
	.venv-oracles/bin/pip install -r $<
	touch $@
