"""Estimate the memory that training needs, and choose a chunk of time that fits a budget."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from devsim.config.field import Field
from devsim.engine.gpu_tiling import backward_scratch
from devsim.errors import DevsimError, warn_once
from devsim.nn.parameters import NeuronParameters

# From a chunk's steps to the floats that a GPU's backward kernel holds for each neuron and sample.
Scratch = Callable[[int], int]

_FLOAT = 4
# Tensors the size of a layer that are alive at a chunk's peak: input, spikes, their gradients, and slack.
_COPIES_PER_STEP = 6
_COPIES_OF_WEIGHTS = 8  # gradients, the optimiser's moments, EWC's anchors and importances
_COPIES_OF_INPUT = 2  # a batch of sequences, and the same with time first
_MARGIN = 1.5  # the estimate errs high, so a network just beyond the memory may yet run
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def read_bytes(place: Field) -> int:
    match = re.fullmatch(r"([0-9]+\.?[0-9]*)\s*([kKMGT])(i?)B", place.text())
    if not match or float(match[1]) == 0:
        raise place.wrong("a size, such as '500 MB' or '2 GiB'")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** (1 + "KMGT".index(match[2].upper())))


@dataclass(frozen=True)
class TrainingSizes:
    """What the memory of one training step depends on."""

    steps: int
    batch: int
    layers: Sequence[int]  # the neurons in each
    states: int  # of one neuron
    weights: int
    inputs: int = 0  # the values in one sequence; 0 for static samples
    scratch: Scratch | None = None

    def bytes_needed(self, chunk: Any) -> Any:
        """Return the estimate for chunks of that many steps: one number, or an array of them."""
        per_neuron = _COPIES_PER_STEP * chunk + (self.steps - 1) // chunk * self.states
        floats = float(self.batch * sum(self.layers)) * per_neuron
        if self.scratch:  # one layer at a time is in backward
            floats += float(self.batch * max(self.layers)) * np.vectorize(self.scratch)(chunk)
        fixed = _COPIES_OF_WEIGHTS * self.weights + _COPIES_OF_INPUT * self.batch * self.inputs
        return (floats + fixed) * _FLOAT


def scratch_on(device: torch.device, circuit: NeuronParameters) -> Scratch | None:
    """The CPU's kernels keep theirs for one tile of neurons, which is too little to count."""
    if device.type != "cuda":
        return None
    return functools.partial(backward_scratch, circuit.engine.program, learn=bool(circuit.learned))


def chunk_within(budget: int, sizes: TrainingSizes) -> int:
    """Return the longest chunk whose training step is estimated to fit in `budget` bytes."""
    chunks = np.arange(1, sizes.steps + 1)
    needed = sizes.bytes_needed(chunks)
    if needed.min() > budget:
        raise DevsimError(
            f"{budget / 1e6:g} MB is too little for this network. Write at least {np.ceil(needed.min() / 1e6):.0f} MB, "
            "or a smaller batch_size."
        )
    return int(chunks[needed <= budget].max())


def check_fits(device: torch.device, chunk: int, sizes: TrainingSizes) -> None:
    """Refuse a network that the machine cannot hold, before any of it is made."""
    needed, memory = sizes.bytes_needed(min(chunk, sizes.steps)), _memory_of(device)
    if needed <= memory:
        return
    least = sizes.bytes_needed(np.arange(1, sizes.steps + 1)).min()
    if least <= memory:
        remedy = "Write fewer steps, a smaller batch_size, or a 'memory_budget', which trains in chunks"
        remedy += f" and can be as low as {_size(least * 1.005)}."
    elif _COPIES_OF_WEIGHTS * sizes.weights * _FLOAT > memory:
        remedy = f"It has {sizes.weights:,} weights. Write smaller layers."
    else:
        remedy = "Write fewer steps, smaller layers or a smaller batch_size."
    owner = "this GPU" if device.type == "cuda" else "this machine"
    message = f"training needs about {_size(needed)} of memory, and {owner} has {_size(memory)}. {remedy}"
    if needed > _MARGIN * memory:
        raise DevsimError(message)
    warn_once(f"network: {message}")


def _size(count: float) -> str:
    power = min(int(np.log10(max(count, 1))) // 3, 5)
    return f"{float(f'{count / 1000**power:.3g}'):g} {' kMGTP'[power].strip()}B"


def _memory_of(device: torch.device) -> int:
    """Return its size in bytes. A container or a batch job may have less than the machine."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.is_file() else ""
    total = psutil.virtual_memory().total
    return min(total, int(limit)) if limit.isdigit() else total
