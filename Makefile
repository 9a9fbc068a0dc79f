BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --editable
NOTEBOOKS := notebooks/*.ipynb

# Tests, notebooks and benchmarks read public data from the folder in LATENTIA_DATA: see docs/data-sources.md.
# Notebooks run in their own folder, so they need its full path.
ifdef LATENTIA_DATA
override LATENTIA_DATA := $(shell cd "$(LATENTIA_DATA)" 2>/dev/null && pwd || echo "$(LATENTIA_DATA)")
export LATENTIA_DATA
endif

.PHONY: demo test lint docs notebooks bench

demo: .venv/.installed
	$(BIN)/python examples/leukemia.py output/leukemia.png

test: .venv/.developer
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

lint: .venv/.developer
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

docs: .venv/.developer
	$(BIN)/pytest --quiet --numprocesses 2 docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

notebooks: .venv/.developer
	TTY_INTERACTIVE=0 PATH="$(CURDIR)/$(BIN):$$PATH" \
		jupyter nbconvert --to notebook --execute --inplace --ExecutePreprocessor.record_timing=False $(NOTEBOOKS)

bench: .venv/.developer
	$(BIN)/python -m benchmarks

$(BIN)/python:
	python3 -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.developer: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/.installed
