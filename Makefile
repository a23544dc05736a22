PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

# Without bytecode, every import of TensorFlow takes three times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-all lint

PYTEST := $(BIN)/python -B -m pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

run: $(VENV)/installed
	$(BIN)/python -m expframe +experiment=seq2seq_w2v $(ARGS)

test: $(VENV)/installed
	$(PYTEST) -m "not slow" $(ARGS)

test-all: $(VENV)/installed
	$(PYTEST) $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check --no-cache .
	$(BIN)/ruff format --no-cache --check .
	$(BIN)/mypy

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	@# pip would compile on one core. Like pip, this skips a package's stray file that does not compile.
	$(BIN)/python -W ignore -m compileall -qq -j0 $(VENV)/lib || true
	touch $@
