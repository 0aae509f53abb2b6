PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: setup peers demo test test-long lint bench gpu-check

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable ".[dev,gpu,cluster,nir,tensorboard]"
	touch $@

peers: $(VENV)/.peers

# Without --no-deps, SpikingJelly would bring torchvision and another torch.
$(VENV)/.peers: $(VENV)/.installed
	$(PIP) loguru einops tqdm
	$(PIP) --no-deps spikingjelly==2.0.0 snntorch==1.0.0
	touch $@

# Brian2 needs an older NumPy than the rest.
$(VENV)/brian2/.installed: | $(VENV)/.installed
	$(PYTHON) -m venv $(VENV)/brian2
	$(VENV)/brian2/bin/python -m pip install --quiet brian2 "numpy<2.3" setuptools
	touch $@

demo: setup
	$(BIN)/devsim run

test: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not long"

test-long: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m long

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.peers $(VENV)/brian2/.installed
	$(BIN)/python -m experiments.benchmarks $(PARTS)

# GPU_PYTHON names a Python that already has the packages, for a machine that cannot install any.
GPU_RESULT ?= gpu-check.json
gpu-check: $(if $(GPU_PYTHON),,$(VENV)/.peers)
	$(or $(GPU_PYTHON),$(BIN)/python) -m experiments.benchmarks.gpu_check "$(GPU_RESULT)"
