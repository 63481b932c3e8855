PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install up test sweep lint audit

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --only-binary :all: --constraint constraints.txt --editable '.[dev]'
	touch $@

up: install
	$(BIN)/opmatrix up $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

sweep: install
	$(BIN)/pytest --numprocesses 2 -m sweep $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

audit: install
	$(BIN)/opmatrix audit $(ARGS)
