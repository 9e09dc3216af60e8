PYTHON ?= python$(file < .python-version)
BIN := .venv/bin
# The tests start hundreds of processes, and without stored bytecode each would compile tcsys again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint install

demo: install
	@echo "This demo runs no WRF: its correctors correct CLIPER. For WRF, follow docs/cluster.md."
	$(BIN)/tcsys run studies/demo.yaml > /dev/null

quick: install
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --ignore=tests/integration -m "not slow"

test: install
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
