"""`linear` for input that may be spikes: which product runs, and what is saved for the backward pass."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.nn.functional import linear

from devsim.engine import sparse
from devsim.engine.buffers import empty
from devsim.engine.operators import untraced
from devsim.engine.sparse import Spikes
from devsim.engine.sparse_costs import break_even
from devsim.nn.bits import can_pack, pack, unpack
from devsim.private_api.torch import is_tracing


def spike_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`nn.functional.linear`, which saves spikes as bits and on the CPU skips the inputs that are 0.

    Which product runs does not depend on whether gradients are on, so a recomputed pass equals the first.
    Whatever is odd goes to torch, and gets its answer or its error.
    """
    if not isinstance(x, Tensor) or not can_pack(x) or is_tracing() or x.is_nested or weight.ndim != 2:
        return linear(x, weight, bias)
    (outputs, inputs), size, grad = weight.shape, x.numel(), torch.is_grad_enabled()
    if not (size and outputs and x.ndim and x.size(-1) == inputs):
        return linear(x, weight, bias)
    sizes, skips = (size // inputs, inputs, outputs, x.itemsize), False
    if (limit := break_even("pack and forward", *sizes)) > 0 and _fits_kernels(x):
        if (share := sparse.sampled_share(x if x.is_contiguous() else _some_rows(x))) is None:
            return linear(x, weight, bias)
        skips = share < limit and _suits(x, weight, bias)
    if not (skips or (grad and weight.requires_grad)) or x.layout != torch.strided:
        return linear(x, weight, bias)
    given = (x, weight) if bias is None else (x, weight, bias)
    if not (spikes := pack_spikes(x)) or any(unpack_dual(t).tangent is not None for t in given):
        return linear(x, weight, bias)
    skips = skips and spikes.fired < size * break_even("forward", *sizes)
    if grad and any(t.requires_grad for t in given):
        return _Linear.apply(x, weight, bias, spikes, skips)[0]
    return _forward(x, weight, bias, spikes, skips)


def pack_spikes(x: Tensor) -> Spikes | None:
    """Return None unless every value is 0 or 1. Where the kernels do not run, all count as fired."""
    if not _fits_kernels(x):
        return None if (bits := pack(x)) is None else Spikes(bits, x.numel())
    if x.is_contiguous():
        return sparse.pack(x)
    # A few rows tell most analogue input, and spare it a copy.
    return sparse.pack(_some_rows(x)) and sparse.pack(x.detach().contiguous())


def weight_gradient(gradient: Tensor, spikes: Spikes, inputs: int) -> tuple[Tensor, Tensor | None]:
    """Return `gradient.T @ x` for spikes x [rows, inputs], and `gradient.sum(0)` if that came with it."""
    rows, outputs = gradient.shape
    if (
        _fits_kernels(gradient)
        and spikes.fired < rows * inputs * break_even("gradient", rows, inputs, outputs, gradient.itemsize)
        and (found := sparse.weight_gradient(spikes, inputs, gradient.contiguous()))
    ):
        return found
    return gradient.T @ unpack(spikes.bits, (rows, inputs), gradient.dtype), None


def _fits_kernels(x: Tensor) -> bool:
    return (
        x.is_cpu and x.dtype in sparse.DTYPES and x.layout == torch.strided and x.numel() > 0 and untraced(x)
    )


def _suits(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Would torch compute the plain product of these, in the precision of x?"""
    return (
        not torch.is_autocast_enabled("cpu")
        and (bias is None or bias.shape == weight.shape[:1])
        and all(t is None or (t.dtype == x.dtype and _fits_kernels(t.data)) for t in (weight, bias))
    )


def _some_rows(x: Tensor) -> Tensor:
    return x.detach()[tuple(slice(None, None, size // 4 + 1) for size in x.shape[:-1])].contiguous()


def _forward(x: Tensor, weight: Tensor, bias: Tensor | None, spikes: Spikes, skips: bool) -> Tensor:
    if skips:
        y = sparse.linear(spikes, x.shape, weight.contiguous(), None if bias is None else bias.contiguous())
        if y is not None:
            return y
    # Not a view, which could not be changed in place afterwards.
    return linear(x, weight, bias).detach()


class _Linear(torch.autograd.Function):
    """The second output is zeros that take no memory and pass their gradient to x.

    Added to the unpacked bits, they stand in for x in a second derivative.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, spikes: Spikes, skips: bool
    ) -> tuple[Tensor, Tensor]:
        stand_in = x.new_zeros(()).expand(x.shape)
        ctx.save_for_backward(spikes.bits if ctx.needs_input_grad[1] else None, weight, stand_in)
        ctx.set_materialize_grads(False)
        ctx.fired = spikes.fired
        return _forward(x, weight, bias, spikes, skips), stand_in

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None, g_x: Tensor | None) -> tuple[Tensor | None, ...]:
        g_weight = g_bias = None
        if gradient is None:
            return g_x, None, None, None, None
        bits, weight, stand_in = ctx.saved_tensors
        (outputs, inputs), (x_wanted, weight_wanted, bias_wanted, *_) = weight.shape, ctx.needs_input_grad
        rows, second_order = gradient.reshape(-1, outputs), torch.is_grad_enabled()
        if weight_wanted and second_order:
            x = (unpack(bits, stand_in.shape, stand_in.dtype) + stand_in).to(rows.dtype)
            g_weight = rows.T @ x.reshape(-1, inputs)
        elif weight_wanted:
            g_weight, g_bias = weight_gradient(rows, Spikes(bits, ctx.fired), inputs)
        if bias_wanted and g_bias is None:
            g_bias = rows.sum(0)
        if x_wanted:
            out = empty((len(rows), inputs), rows.dtype) if _fits_kernels(rows) and not second_order else None
            found = torch.mm(rows, weight.to(rows.dtype), out=out).view(stand_in.shape)
            g_x = found if g_x is None else found + g_x
        return g_x, g_weight, g_bias if bias_wanted else None, None, None
