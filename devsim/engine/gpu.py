"""The fused GPU backend: launches the generated Triton kernels. No call waits for the device."""

from __future__ import annotations

import functools
import io
import math
import os
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from devsim.compiler.cache import load_generated
from devsim.compiler.program import Program
from devsim.engine import gpu_source, triton_math
from devsim.files import cache_folder
from devsim.physics.expression import in_order

# A fused multiply-add rounds differently from PyTorch, which moves spikes that sit on the threshold.
OPTIONS = {"num_warps": 4, "enable_fp_fusion": False}

_built: set[tuple[Any, ...]] = set()


@dataclass(frozen=True)
class Tiling:
    window: int  # time steps unrolled
    block: int  # neurons for each program


@functools.lru_cache(maxsize=256)
def tiling_for(program: Program, dtype: torch.dtype) -> Tiling:
    """Return as much work for each thread as fits its registers."""
    weight = len(in_order(program.gradients.values())) * dtype.itemsize // 4
    if program.systems:  # Newton's loop outweighs any load
        return Tiling(2, 128)
    return Tiling(8, 256) if weight <= 80 else Tiling(4, 128) if weight <= 250 else Tiling(2, 128)


@functools.lru_cache(maxsize=256)
def kernels(program: Program, window: int) -> ModuleType:
    return load_generated(gpu_source.kernel_source(program, window), triton_math)


def accepts(device: torch.device) -> bool:
    return device.type == "cuda" or (device.type == "cpu" and triton_math.INTERPRETED)


def prepare(program: Program, dtype: torch.dtype, per_neuron: bool, device: torch.device) -> None:
    """Build and launch the forward kernel now, so that a failure shows before any work is done."""
    table = torch.zeros((len(program.coefficients), *[1] * per_neuron), dtype=torch.float64, device=device)
    with redirect_stdout(io.StringIO()):  # on a failure Triton prints the whole kernel
        forward(program, torch.zeros((1, 1, 1), dtype=dtype, device=device), table, None, 1, False, dtype)


def _viewed(tensor: Tensor, prefix: str) -> tuple[Tensor, dict[str, int], bool]:
    """Return it as [time, batch, inner], its strides, and whether a step is anything but dense."""
    steps, batch = tensor.shape[:2]
    held = steps == 1 or tensor.stride(0) == 0
    tensor = (tensor[:1] if held else tensor).reshape(1 if held else steps, batch, -1)
    strides = {"time": 0 if held else tensor.stride(0), "batch": tensor.stride(1), "inner": tensor.stride(2)}
    inner = tensor.shape[2]
    strided = (inner > 1 and strides["inner"] != 1) or (batch > 1 and strides["batch"] != inner)
    return tensor, {f"{prefix}_{axis}": stride for axis, stride in strides.items()}, strided


def _launch(
    name: str,
    program: Program,
    x: Tensor,
    table: Tensor,
    first: Tensor | None,
    dtype: torch.dtype,
    **given: Any,
) -> None:
    tiling, neurons = tiling_for(program, dtype), math.prod(x.shape[1:])
    inputs, strides, strided = _viewed(x, "x")
    arguments = given | strides
    arguments |= {
        "inputs": inputs,
        "coefficients": table.contiguous(),
        "first": None if first is None else first.contiguous(),
        "neurons": neurons,
        "inner": inputs.shape[2],
        "period": math.prod(table.shape[1:]),
        "DTYPE": tl.float64 if dtype == torch.float64 else tl.float32,
        "BLOCK": tiling.block,
        "PER_NEURON": table.ndim > 1,
        "STRIDED": strided or given.get("STRIDED", False),
        "HAS_FIRST": first is not None,
    }
    kernel = getattr(kernels(program, tiling.window), name)
    variant = (kernel, x.device, x.dtype, *(arguments[flag] for flag in gpu_source.FLAGS[name]))
    with ExitStack() as stack:
        if x.is_cuda:
            stack.enter_context(torch.cuda.device(x.device))
        if triton_math.INTERPRETED:
            stack.enter_context(np.errstate(all="ignore"))
        if variant not in _built and "TRITON_CACHE_DIR" not in os.environ:
            stack.enter_context(triton.knobs.cache.scope())
            triton.knobs.cache.dir = str(cache_folder() / "triton")
        kernel[(-(-neurons // tiling.block),)](**arguments, **OPTIONS)
    _built.add(variant)


def forward(
    program: Program,
    x: Tensor,
    coefficients: Tensor,
    first: Tensor | None,
    steps: int,
    keep: bool,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor]:
    """See `devsim.engine.operators`. `dtype` is that of the arithmetic."""
    spikes = x.new_empty((steps, *x.shape[1:]))
    last = x.new_empty((len(program.states), *x.shape[1:]) if keep else (0,), dtype=dtype)
    given = {"steps": steps, "spikes": spikes, "last": last if keep else None, "HAS_LAST": keep}
    _launch("forward", program, x, coefficients, first, dtype, **given)
    return spikes, last


def backward(
    program: Program,
    x: Tensor,
    coefficients: Tensor,
    first: Tensor | None,
    g_spikes: Tensor,
    g_last: Tensor | None,
    learn: bool,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of `x`, of the coefficients for each neuron and sample, and of `first`."""
    steps, shape = g_spikes.shape[0], x.shape[1:]
    g_x = x.new_empty(x.shape)
    g_each = x.new_empty((coefficients.shape[0], *shape) if learn else (0,), dtype=dtype)
    g_first = x.new_empty((0,) if first is None else first.shape, dtype=dtype)
    borders = max(1, (steps * program.substeps - 1) // tiling_for(program, dtype).window)
    g_spikes, strides, strided = _viewed(g_spikes, "g")
    _launch(
        "backward",
        program,
        x,
        coefficients,
        first,
        dtype,
        steps=steps,
        g_spikes=g_spikes,
        g_last=None if g_last is None else g_last.contiguous(),
        borders=x.new_empty((borders, len(program.states), *shape), dtype=dtype),
        g_inputs=g_x,
        g_first=None if first is None else g_first,
        g_each=g_each if learn else None,
        STRIDED=strided,
        HAS_LAST=g_last is not None,
        HELD=x.shape[0] < steps,
        LEARN=learn,
        **strides,
    )
    return g_x, g_each, g_first
