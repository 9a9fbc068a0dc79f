BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --editable
NOTEBOOKS := notebooks/*.ipynb
# Without this folder, the notebooks download the full leukemia sets.
REFERENCE_DATA := $(realpath ../shared/data/upstream)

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
	$(if $(REFERENCE_DATA),LATENTIA_DATA="$(REFERENCE_DATA)") TTY_INTERACTIVE=0 PATH="$(CURDIR)/$(BIN):$$PATH" \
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
