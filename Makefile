PYTHON ?= python3
VENV ?= .venv
FLOORS := $(VENV)-floors
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: setup peers demo test test-long test-floors lint docs pictures bench gpu-check

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable ".[dev,docs,notebook,gpu,cluster,hdf5,tdms,nir,tensorboard]"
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

# JAX stays out of the main environment.
$(VENV)/diffrax/.installed: | $(VENV)/.installed
	$(PYTHON) -m venv $(VENV)/diffrax
	$(VENV)/diffrax/bin/python -m pip install --quiet diffrax==0.7.2
	touch $@

# The lowest versions that pyproject.toml allows. torch alone stays at the version in constraints.txt, the one build
# that the project is developed with: a second one would cost gigabytes. So torch's own floor is not tested here.
$(FLOORS)/.installed: pyproject.toml constraints.txt tests/floors.py
	$(PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/python tests/floors.py > $(FLOORS)/floors.txt
	$(FLOORS)/bin/python -m pip install --quiet --no-compile --constraint constraints.txt --constraint $(FLOORS)/floors.txt \
		--editable ".[gpu,cluster,hdf5,tdms,nir,tensorboard]" hypothesis pint pypdf pytest xlwt
	touch $@

demo: setup
	$(BIN)/devsim run

test: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not long"

test-long: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m long

# Quick tests that between them use every dependency.
FLOOR_TESTS ?= tests/test_files.py tests/config tests/physics tests/instruments tests/data tests/cli/test_commands.py \
	tests/fitting/test_curves.py tests/export/test_checkpoint.py tests/experiment/test_training.py \
	tests/test_columns.py tests/report tests/engine/test_gpu.py::test_nan_comes_out
test-floors: $(FLOORS)/.installed
	$(FLOORS)/bin/python -m pytest -m "not long" $(FLOOR_TESTS)
	$(FLOORS)/bin/python -m pytest tests/sweeps -k cluster

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The manual as a site, in build/site. A broken link or anchor, or a page outside the navigation, fails it.
docs: setup
	$(BIN)/mkdocs build

# All that is generated in docs/: the gallery's text, the tutorial's notebook and the pictures, which take some minutes.
# PAGES names some of the modules in manual/drawings, to draw only theirs.
pictures: setup
	$(BIN)/python -m manual.gallery
	$(BIN)/python -m manual.notebook
	$(BIN)/python -m manual.pictures $(PAGES)

bench: $(VENV)/.peers $(VENV)/brian2/.installed $(VENV)/diffrax/.installed
	$(BIN)/python -m experiments.benchmarks $(PARTS)

# GPU_PYTHON names a Python that already has the packages, for a machine that cannot install any.
GPU_RESULT ?= gpu-check.json
gpu-check: $(if $(GPU_PYTHON),,$(VENV)/.peers)
	$(or $(GPU_PYTHON),$(BIN)/python) -m experiments.benchmarks.gpu_check "$(GPU_RESULT)"
