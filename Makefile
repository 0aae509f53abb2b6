PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: setup demo test lint bench

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable ".[dev]"
	touch $@

# Without --no-deps, SpikingJelly would bring torchvision and another torch.
$(VENV)/.peers: $(VENV)/.installed
	$(PIP) --no-deps spikingjelly==2.0.0 snntorch==1.0.0
	$(PIP) loguru einops tqdm
	touch $@

demo: setup
	$(BIN)/devsim run

test: setup
	$(BIN)/python -m pytest --numprocesses 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.peers
	$(BIN)/python -m experiments.benchmarks $(PARTS)
