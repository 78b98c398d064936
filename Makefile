PYTHON ?= python3
BIN := .venv/bin
# Byte-compiling every file of torch takes longer than downloading it. Python does those it imports.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/python -m pip install --no-compile --constraint constraints.txt

.PHONY: train test lint

train: .venv/ready
	$(BIN)/flatland-kit train $(ARGS)

test: .venv/ready-to-test
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: .venv/ready-to-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/ready-to-test: .venv/ready
	$(INSTALL) --editable '.[dev,onnx,pettingzoo,ray]'
	touch $@
