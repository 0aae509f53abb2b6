"""The fused GPU backend: launches the generated Triton kernels. No call waits for the device."""

from __future__ import annotations

import functools
import io
import math
import os
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from types import ModuleType
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from devsim.compiler.cache import load_generated
from devsim.compiler.coefficients import CoefficientProgram
from devsim.compiler.program import Program
from devsim.engine import gpu_source, triton_math
from devsim.engine.gpu_tiling import segments, tiling_for
from devsim.files import cache_folder

# A fused multiply-add rounds differently from PyTorch, which moves spikes that sit on the threshold.
OPTIONS = {"num_warps": 4, "enable_fp_fusion": False}
if not torch.version.hip:  # or else libdevice takes subnormal numbers for zero, as PyTorch does not
    OPTIONS["enable_reflect_ftz"] = False
_BLOCK = 128  # neurons for each program, in the kernels that wait for arithmetic and not for memory

_compiled: dict[tuple[Any, ...], Any] = {}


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


def _launch(
    module: ModuleType,
    name: str,
    programs: int,
    pointers: Sequence[Tensor | None],
    integers: Sequence[int],
    flags: tuple[Any, ...],
) -> None:
    """Launch a kernel on the device of its first pointer.

    Triton looks at every argument to choose a build, which takes longer than the launch. Only the pointers' types
    and the flags can matter to these kernels, so a build that has run is called directly.
    """
    assert pointers[0] is not None
    device = pointers[0].device
    variant = (module, name, device, flags, *[None if each is None else each.dtype for each in pointers])
    compiled = _compiled.get(variant)
    if compiled is not None and (device.type != "cuda" or device.index == torch.cuda.current_device()):
        compiled[programs, 1, 1](*pointers, *integers, *flags)
        return
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        if triton_math.INTERPRETED:
            stack.enter_context(np.errstate(all="ignore"))
        if compiled is None and "TRITON_CACHE_DIR" not in os.environ:
            stack.enter_context(triton.knobs.cache.scope())
            triton.knobs.cache.dir = str(cache_folder() / "triton")
        compiled = getattr(module, name)[programs, 1, 1](*pointers, *integers, *flags, **OPTIONS)
    if not triton_math.INTERPRETED:
        _compiled[variant] = compiled


def _viewed(tensor: Tensor, batch: int, inner: int) -> tuple[Tensor, tuple[int, ...], bool]:
    """Return it as [time, batch, inner], its strides, and whether a step is anything but dense."""
    steps = tensor.shape[0]
    if tensor.is_contiguous():
        return tensor, (batch * inner if steps > 1 else 0, inner, 1), False
    held = steps == 1 or tensor.stride(0) == 0
    tensor = (tensor[:1] if held else tensor).reshape(1 if held else steps, batch, inner)
    time, across, along = tensor.stride()
    strided = (inner > 1 and along != 1) or (batch > 1 and across != inner)
    return tensor, (0 if held else time, across, along), strided


def _arithmetic(dtype: torch.dtype) -> Any:
    return tl.float64 if dtype == torch.float64 else tl.float32


def _dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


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
    shape, tiling = x.shape[1:], tiling_for(program, dtype)
    neurons, inner, table = shape.numel(), shape[1:].numel(), coefficients.shape
    spikes = x.new_empty((steps, *shape))
    last = x.new_empty((len(program.states), *shape) if keep else (0,), dtype=dtype)
    inputs, strides, strided = _viewed(x, shape[0], inner)
    _launch(
        kernels(program, tiling.window),
        "forward",
        -(-neurons // tiling.block),
        (inputs, coefficients.contiguous(), _dense(first), spikes, last if keep else None),
        (steps, neurons, inner, table[1:].numel(), *strides),
        (_arithmetic(dtype), tiling.block, len(table) > 1, strided, first is not None, keep),
    )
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
    steps, shape, tiling = g_spikes.shape[0], x.shape[1:], tiling_for(program, dtype)
    neurons, inner, table = shape.numel(), shape[1:].numel(), coefficients.shape
    g_x = x.new_empty(x.shape)
    g_each = x.new_empty((table[0], *shape) if learn else (0,), dtype=dtype)
    g_first = x.new_empty((0,) if first is None else first.shape, dtype=dtype)
    windows, stored = segments(program, tiling.window, steps)
    borders = x.new_empty(max(1, stored * len(program.states) * neurons), dtype=dtype)
    inputs, strides, strided = _viewed(x, shape[0], inner)
    g_spikes, g_strides, g_strided = _viewed(g_spikes, shape[0], inner)
    given = (inputs, coefficients.contiguous(), _dense(first), g_spikes, _dense(g_last))
    options = (first is not None, g_last is not None, x.shape[0] < steps, learn)
    _launch(
        kernels(program, tiling.window),
        "backward",
        -(-neurons // tiling.block),
        (*given, borders, g_x, None if first is None else g_first, g_each if learn else None),
        (steps, neurons, inner, table[1:].numel(), *strides, *g_strides, windows * tiling.window),
        (_arithmetic(dtype), tiling.block, len(table) > 1, strided or g_strided, *options),
    )
    return g_x, g_each, g_first


def count_spikes(
    program: Program,
    drive: Tensor,
    coefficients: Tensor,
    states: Tensor,
    counts: Tensor,
    elapsed: int,
    late: int,
) -> None:
    """Take `states` [S, N] through `drive` [T], in place, and add the spikes to `counts` [`gpu_source.COUNTS`, N].

    `coefficients` are [K, N], and all are contiguous. `elapsed` steps went before, and those past `late` are late.
    """
    neurons = states.shape[1]
    _launch(
        kernels(program, tiling_for(program, states.dtype).window),
        "count",
        -(-neurons // _BLOCK),
        (drive, coefficients, states, counts),
        (len(drive), neurons, neurons, neurons, 1, 0, 0, elapsed, late),
        (_arithmetic(states.dtype), _BLOCK, True, False, True, False),
    )


class CoefficientKernels:
    """See `devsim.engine.learned`. Making one builds both kernels, so that a failure shows at once."""

    def __init__(self, program: CoefficientProgram, device: torch.device) -> None:
        self._program = program
        self._module = load_generated(gpu_source.coefficient_source(program), triton_math)
        constants = torch.ones(len(program.constants), dtype=torch.float64, device=device)
        learned = [torch.zeros((), device=device)] * program.learned
        with redirect_stdout(io.StringIO()):
            coefficients = self.forward(constants, learned, ())
            if program.gradients:
                self.backward(constants, learned, coefficients)

    def forward(self, constants: Tensor, learned: Sequence[Tensor], shape: tuple[int, ...]) -> Tensor:
        results = constants.new_empty((len(self._program.traced), *shape))
        self._run("forward", constants, learned, results)
        return results

    def backward(self, constants: Tensor, learned: Sequence[Tensor], gradient: Tensor) -> Tensor:
        # Rounding in the kernel saves autograd a launch for each value.
        single = all(each.dtype == torch.float32 for each in learned)
        shape = (len(self._program.gradients), *gradient.shape[1:])
        results = constants.new_empty(shape, dtype=torch.float32 if single else torch.float64)
        self._run("backward", constants, learned, gradient.contiguous(), results)
        return results

    def _run(self, name: str, constants: Tensor, learned: Sequence[Tensor], *tables: Tensor) -> None:
        shape, per_neuron = tables[-1].shape[1:], constants.ndim > 1
        if per_neuron and constants.shape[1:] != shape:
            constants = constants.movedim(0, -1).expand(*shape, -1).movedim(-1, 0).contiguous()
        spread = [
            x if x.ndim == 0 else (x if x.shape == shape else x.expand(shape)).contiguous() for x in learned
        ]
        neurons = math.prod(shape)
        integers = (neurons, *[min(each.ndim, 1) for each in spread])
        pointers = (constants, *spread, *tables)
        _launch(self._module, name, -(-neurons // _BLOCK), pointers, integers, (_BLOCK, per_neuron))
