BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --editable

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
	$(BIN)/mkdocs build --strict --quiet

notebooks: .venv/.developer
	$(BIN)/jupyter nbconvert --to notebook --execute --inplace --ClearMetadataPreprocessor.enabled=True notebooks/*.ipynb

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
