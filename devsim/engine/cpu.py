"""The fused CPU backend: lays tensors out for the generated kernels, and launches them."""

from __future__ import annotations

import ctypes
import functools
import math
from typing import Any

import torch
from torch import Tensor

from devsim.compiler.cache import load_generated
from devsim.compiler.program import Program
from devsim.engine import cpu_source, simd
from devsim.engine.buffers import empty
from devsim.engine.simd import VECTOR_BYTES
from devsim.engine.threads import run_on_threads

_WIDEST_TILE = 16_384  # bytes
_NARROWEST_TILE = 512
_CACHE_BYTES = 128 * 1024  # of a tile's history; with the rows streaming past, it stays in a core's own cache
_WORK_PER_THREAD = 32_768  # neuron-steps, below which waking a thread costs more than it saves
_RUNS = 8  # of tiles for each thread, so that one which starts late takes fewer
_SLOTS = {name: index for index, name in enumerate(cpu_source.JOB)}


@functools.lru_cache(maxsize=1024)
def _kernel(program: Program, bits: int, per_neuron: bool, learn: bool | None = None) -> Any:
    """Return the forward kernel or, if `learn` is given, a backward one."""
    if learn is None:
        return load_generated(cpu_source.forward_source(program, bits, per_neuron), simd).kernel
    return load_generated(cpu_source.backward_source(program, bits, per_neuron, learn), simd).kernel


def accepts(device: torch.device) -> bool:
    return device.type == "cpu"


def prepare(program: Program, dtype: torch.dtype, per_neuron: bool, device: torch.device) -> None:
    """Build the forward kernel now, so that a failure shows before any work is done."""
    _kernel(program, dtype.itemsize * 8, per_neuron)


def dense_steps(tensor: Tensor, dtype: torch.dtype) -> tuple[Tensor, int]:
    """Return [T, ...] with each step dense, and the bytes between steps. A held input stays one row."""
    if tensor.dtype == dtype and tensor.is_contiguous():
        return tensor, tensor.stride(0) * dtype.itemsize if tensor.shape[0] > 1 else 0
    if tensor.shape[0] == 1 or tensor.stride(0) == 0:
        return tensor[0].to(dtype).contiguous(), 0
    if tensor.dtype != dtype or not (tensor.is_contiguous() or tensor[0].is_contiguous()):
        tensor = tensor.to(dtype).contiguous()
    return tensor, tensor.stride(0) * dtype.itemsize


def _table(coefficients: Tensor, dtype: torch.dtype) -> tuple[Tensor, int]:
    """Return the coefficients as the kernels read them, and the bytes after which they repeat."""
    if coefficients.ndim == 1:
        return coefficients.to(dtype).contiguous(), 0
    flat = coefficients.to(dtype).flatten(1)
    lanes, neurons = VECTOR_BYTES // dtype.itemsize, flat.shape[1]
    period = neurons * -(-lanes // neurons)
    return torch.cat([flat] * (-(-lanes // neurons) * 2), 1)[
        :, : period + lanes
    ].contiguous(), period * dtype.itemsize


def run_job(kernel: Any, slots: dict[str, int], fields: dict[str, Any], threads: int) -> None:
    """Pass each field in its slot: a whole number, a tensor's address, or 0 for None."""
    job = (ctypes.c_int64 * len(slots))()
    for name, value in fields.items():
        if value is not None:
            job[slots[name]] = value if isinstance(value, int) else value.data_ptr()
    run_on_threads(kernel.address, ctypes.addressof(job), threads)


def _launch(
    kernel: Any,
    x: Tensor,
    coefficients: Tensor,
    dtype: torch.dtype,
    scratch_rows: int,
    work: int,
    **fields: Any,
) -> None:
    neurons = math.prod(x.shape[1:])
    row = neurons * dtype.itemsize
    threads = max(1, min(torch.get_num_threads(), neurons * work // _WORK_PER_THREAD))
    tile = min(max(_CACHE_BYTES // scratch_rows, _NARROWEST_TILE), _WIDEST_TILE)
    tiles = -(-row // (tile * threads)) * threads
    tile = -(-row // (tiles * VECTOR_BYTES)) * VECTOR_BYTES
    scratch = empty((threads * scratch_rows * tile // dtype.itemsize,), dtype)
    fields["inputs"], fields["input_stride"] = dense_steps(x, dtype)
    fields["coefficients"], fields["period"] = _table(coefficients, dtype)
    fields |= {"row": row, "tile": tile, "scratch": scratch, "scratch_size": scratch_rows * tile}
    # A tile whose history already overflows the cache has no room for the next one's input.
    fields["reach"] = tile if scratch_rows * tile <= _CACHE_BYTES else 0
    fields["span"] = tile * max(tiles // (threads * _RUNS), 1)
    run_job(kernel, _SLOTS, fields, threads)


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
    shape = x.shape[1:]
    spikes = empty((steps, *shape), dtype)
    last = empty((len(program.states), *shape) if keep else (0,), dtype)
    _launch(
        _kernel(program, dtype.itemsize * 8, coefficients.ndim > 1),
        x,
        coefficients,
        dtype,
        scratch_rows=len(program.states),
        work=steps * program.substeps,
        steps=steps,
        first=None if first is None else first.contiguous(),
        spikes=spikes,
        spike_stride=math.prod(shape) * dtype.itemsize,
        last=last if keep else None,
    )
    return spikes.to(x.dtype), last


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
    g_x = empty(x.shape, dtype)
    g_coefficients = empty((len(coefficients), *shape) if learn else (0,), dtype)
    g_first = empty((0,) if first is None else first.shape, dtype)
    g_spikes, g_stride = dense_steps(g_spikes, dtype)
    _launch(
        _kernel(program, dtype.itemsize * 8, coefficients.ndim > 1, learn),
        x,
        coefficients,
        dtype,
        scratch_rows=cpu_source.backward_scratch_rows(program, steps),
        work=3 * steps * program.substeps,
        steps=steps,
        first=None if first is None else first.contiguous(),
        spikes=g_spikes,
        spike_stride=g_stride,
        last=None if g_last is None else g_last.contiguous(),
        g_inputs=g_x,
        g_input_stride=math.prod(shape) * dtype.itemsize if x.shape[0] > 1 else 0,
        g_first=g_first,
        g_coefficients=g_coefficients,
    )
    return g_x.to(x.dtype), g_coefficients, g_first
