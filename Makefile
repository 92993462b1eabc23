PYTHON ?= python3
BIN := .venv/bin
RELEASE := b17415b
BASELINE := .venv/$(RELEASE)
SOURCE := core datamodules models rl chrono_bridge reservoir app

.PHONY: demo test bench lint format

demo: .venv/installed
	$(BIN)/nrd run --config demo $(ARGS)

test: .venv/installed
	$(BIN)/pytest --numprocesses=2 $(ARGS)

bench: .venv/installed $(BASELINE)/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench,onnx]'
	$(BIN)/python -m benchmarks.speed --baseline=$(BASELINE)/bin/python $(ARGS)

# The folders install under one namespace, so mypy needs a folder in which `nrd` is this one.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .venv/typing && ln -sfn "$(CURDIR)" .venv/typing/nrd
	cd .venv/typing && MYPYPATH=. ../bin/mypy --config-file ../../pyproject.toml $(SOURCE:%=-p nrd.%)

format: .venv/installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "nrd needs Python 3.11 or newer. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The last release, which `make bench` measures against.
$(BASELINE)/installed:
	rm -rf $(BASELINE) && $(PYTHON) -m venv $(BASELINE)
	git archive --prefix=source/ $(RELEASE) | tar -x -C $(BASELINE)
	$(BASELINE)/bin/pip install --quiet --constraint $(BASELINE)/source/constraints.txt $(BASELINE)/source
	touch $@
