PYTHON ?= python3
# `make train FLATLAND=4.2.6` uses that flatland-rl, in a virtual environment of its own.
VENV := .venv$(if $(FLATLAND),-$(FLATLAND))
BIN := $(VENV)/bin
# Byte-compiling every file of torch takes longer than downloading it. Python does those it imports.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/python -m pip install --no-compile --constraint constraints.txt

.PHONY: train test lint

train: $(VENV)/ready
	$(BIN)/flatland-kit train $(ARGS)

test: $(VENV)/ready-to-test
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: $(VENV)/ready-to-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable . flatland-rl==$(or $(FLATLAND),4.3.0)
	touch $@

$(VENV)/ready-to-test: $(VENV)/ready
	$(INSTALL) --editable '.[bench,dev,onnx,pettingzoo,ray]'
	touch $@
