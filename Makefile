PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
ORACLE := .venv-oracle

# Without bytecode, every import of TensorFlow takes three times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-all lint oracle bytecode

PYTEST := $(BIN)/python -B -m pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

run: $(VENV)/installed
	$(BIN)/python -m expframe +experiment=seq2seq_w2v $(ARGS)

test: bytecode
	$(PYTEST) -m "not slow" $(ARGS)

test-all: export EXPFRAME_ORACLE := $(or $(EXPFRAME_ORACLE),$(CURDIR)/$(ORACLE)/bin/python)
test-all: bytecode oracle
	$(PYTEST) $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check --no-cache .
	$(BIN)/ruff format --no-cache --check .
	$(BIN)/mypy

# The tests write no bytecode, so each of the many processes that they start would compile the package again.
bytecode: $(VENV)/installed
	$(BIN)/python -m compileall -q expframe

# transformers, which the slow tests compare with. EXPFRAME_ORACLE may name a Python that has it already.
oracle: $(if $(EXPFRAME_ORACLE),,$(ORACLE)/installed)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	@# pip would compile on one core. Like pip, this skips a package's stray file that does not compile.
	$(BIN)/python -W ignore -m compileall -qq -j0 $(VENV)/lib || true
	touch $@

$(ORACLE)/installed: tests/huggingface/oracle/requirements.txt
	$(PYTHON) -m venv $(ORACLE)
	$(ORACLE)/bin/python -m pip install --quiet --no-compile --requirement $<
	@# An import compiles only what the tests use, which is a small part.
	$(ORACLE)/bin/python -c "import peft, sentence_transformers"
	touch $@
