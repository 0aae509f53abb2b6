"""Lays tensors out for the recurrent CPU kernels, and launches them. See `nn.recurrent_operator` for the shapes."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from devsim.compiler.cache import load_generated
from devsim.compiler.program import Program
from devsim.engine import recurrent_products, recurrent_source, simd
from devsim.engine.buffers import empty
from devsim.engine.cpu import dense_steps, run_job
from devsim.engine.recurrent_source import JOB, RecurrentWriter
from devsim.engine.simd import VECTOR_BYTES

_CACHE_BYTES = (
    512 * 1024
)  # a larger matrix leaves a core's own cache, and many samples must share each reading
_SMALL_GROUP, _LARGE_GROUP = 16, 64  # samples
_WORK_PER_THREAD = 8_192  # neuron-steps, below which waking a thread costs more than it saves
_SLOTS = {name: index for index, name in enumerate(JOB)}


@functools.lru_cache(maxsize=1024)
def _kernel(program: Program, bits: int, per_neuron: bool, learn: bool | None = None) -> Any:
    """Return the forward kernel or, if `learn` is given, a backward one."""
    writer = RecurrentWriter(program, bits, per_neuron)
    source = writer.forward() if learn is None else writer.backward(learn)
    return load_generated(source, simd, recurrent_products).kernel


def _launch(
    kernel: Any,
    shape: torch.Size,
    coefficients: Tensor,
    matrix: Tensor,
    sparse: bool,
    planes: int,
    **fields: Any,
) -> None:
    (steps, batch, size), dtype = shape, matrix.dtype
    threads = max(1, min(torch.get_num_threads(), batch, shape.numel() // _WORK_PER_THREAD))
    largest = _SMALL_GROUP if matrix.nbytes <= _CACHE_BYTES else _LARGE_GROUP
    group = -(-batch // (-(-batch // (largest * threads)) * threads))
    # Whole panels and one vector, so that the samples of a plane fall into different sets of the cache.
    panel = recurrent_products.WIDEST_PANEL * VECTOR_BYTES
    pitch = -(-size * dtype.itemsize // panel) * panel + VECTOR_BYTES
    lanes = pitch // dtype.itemsize
    # With this offset, a weight that is not finite shows even if its neuron is silent, as in the dense product.
    offset = matrix.new_zeros(lanes)
    if sparse:
        torch.mul(matrix.sum(0), 0, out=offset[:size])
    if coefficients.ndim > 1:  # the lanes past the end get a real neuron's values, for which a solver ends
        coefficients = torch.cat([coefficients, coefficients[:, :1].expand(-1, lanes - size)], 1)
    fields |= {"steps": steps, "batch": batch, "group": group, "size": size, "pitch": pitch}
    fields |= {
        "scratch": empty((threads * planes * group * lanes,), dtype),
        "scratch_size": planes * group * pitch,
        "coefficients": coefficients.to(dtype).contiguous(),
        "product": recurrent_products.product(dtype.itemsize * 8, sparse).address,
        "matrix": recurrent_products.panels(matrix, sparse),
        "offset": offset,
    }
    run_job(kernel, _SLOTS, fields, threads)


def forward(
    program: Program, x: Tensor, weight: Tensor, coefficients: Tensor, first: Tensor | None, saves: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the output, the last states, and for backward the drives and the states at the windows' borders."""
    dtype, count = weight.dtype, len(program.states)
    windows = -(-len(x) // recurrent_source.window_steps(program))
    spikes, last = empty(x.shape, dtype), empty((count + 1, *x.shape[1:]), dtype)
    drives = empty(x.shape if saves else (0,), dtype)
    borders = empty((windows, count, *x.shape[1:]) if saves else (0,), dtype)
    inputs, input_stride = dense_steps(x, dtype)
    _launch(
        _kernel(program, dtype.itemsize * 8, coefficients.ndim > 1),
        x.shape,
        coefficients,
        weight.T,
        sparse=not program.analogue,
        planes=recurrent_source.forward_planes(program),
        inputs=inputs,
        input_stride=input_stride,
        first=None if first is None else first.contiguous(),
        spikes=spikes,
        last=last,
        drives=drives if saves else None,
        borders=borders if saves else None,
    )
    return spikes, last, drives, borders


def backward(
    program: Program,
    drives: Tensor,
    weight: Tensor,
    coefficients: Tensor,
    borders: Tensor,
    g_spikes: Tensor,
    g_last: Tensor | None,
    continued: bool,
    learn: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of the drives, of the coefficients for each sample and neuron, and of the first states."""
    dtype, shape = weight.dtype, drives.shape[1:]
    g_drives = empty(drives.shape, dtype)
    g_coefficients = empty((len(coefficients), *shape) if learn else (0,), dtype)
    g_first = empty((len(program.states) + 1, *shape) if continued else (0,), dtype)
    g_spikes, g_stride = dense_steps(g_spikes, dtype)
    _launch(
        _kernel(program, dtype.itemsize * 8, coefficients.ndim > 1, learn),
        drives.shape,
        coefficients,
        weight,
        sparse=False,
        planes=recurrent_source.backward_planes(program),
        inputs=drives.contiguous(),
        first=g_first if continued else None,
        spikes=g_spikes,
        spike_stride=g_stride,
        last=None if g_last is None else g_last.contiguous(),
        drives=g_drives,
        borders=borders.contiguous(),
        g_coefficients=g_coefficients,
    )
    return g_drives, g_coefficients, g_first
