"""`linear` for input that may be spikes: which product runs, and what is saved for the backward pass."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual

from devsim.engine import sparse
from devsim.engine.buffers import empty
from devsim.engine.operators import untraced
from devsim.engine.sparse import Spikes
from devsim.nn.bits import can_pack, pack, unpack
from devsim.private_api.torch import is_tracing

_WORTH_SAMPLING = 65_536  # values


def spike_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`nn.functional.linear`, which saves spikes as bits and on the CPU skips the inputs that are 0."""
    grad = torch.is_grad_enabled()
    keeps = grad and weight.requires_grad
    if (spikes := _spikes(x, weight, bias, keeps)) is None:
        return nn.functional.linear(x, weight, bias)
    if keeps or (grad and (x.requires_grad or (bias is not None and bias.requires_grad))):
        return _Linear.apply(x, weight, bias, spikes)[0]
    return _forward(x, weight, bias, spikes)


def pack_spikes(x: Tensor) -> Spikes | None:
    """Return None unless every value is 0 or 1. Where the kernels do not run, all count as fired."""
    x = x.detach()
    if not _fits_kernels(x):
        return None if (bits := pack(x)) is None else Spikes(bits, x.numel())
    # The first row tells most analogue input, and spares it a copy.
    if not x.is_contiguous() and sparse.pack(x[(0,) * (x.ndim - 1)].contiguous()) is None:
        return None
    return sparse.pack(x.contiguous())


def weight_gradient(gradient: Tensor, spikes: Spikes, inputs: int) -> tuple[Tensor, Tensor | None]:
    """Return `gradient.T @ x` for spikes x [rows, inputs], and `gradient.sum(0)` if that came with it."""
    rows, outputs = gradient.shape
    if (
        _fits_kernels(gradient)
        and sparse.pays(rows, inputs, outputs, spikes.fired / (rows * inputs or 1), gradient.itemsize, True)
        and (found := sparse.weight_gradient(spikes, inputs, gradient.contiguous()))
    ):
        return found
    return gradient.T @ unpack(spikes.bits, (rows, inputs), gradient.dtype), None


def _fits_kernels(x: Tensor) -> bool:
    return x.is_cpu and x.dtype in sparse.DTYPES and x.numel() > 0 and untraced(x)


def _pays(x: Tensor, weight: Tensor, bias: Tensor | None, share: float) -> bool:
    outputs, inputs = weight.shape
    return (
        sparse.pays(x.numel() // inputs, inputs, outputs, share, x.itemsize)
        and x.dtype in sparse.DTYPES
        and not torch.is_autocast_enabled("cpu")
        and all(
            t is None or (t.is_cpu and t.dtype == x.dtype and untraced(t.data)) for t in (x, weight, bias)
        )
        and (bias is None or bias.shape == (outputs,))
    )


def _spikes(x: Tensor, weight: Tensor, bias: Tensor | None, keeps: bool) -> Spikes | None:
    """Return the input as bits, if they are to be kept or would speed the product up."""
    # Whatever is odd goes to torch, and gets its answer or its error.
    if not (isinstance(x, Tensor) and can_pack(x)) or x.layout != torch.strided or x.is_nested:
        return None
    if is_tracing() or x.shape[-1:] != weight.shape[1:] or not (x.numel() and weight.numel()):
        return None
    if not (keeps or _pays(x, weight, bias, 0.0)):
        return None
    if any(t is not None and unpack_dual(t).tangent is not None for t in (x, weight, bias)):
        return None
    if not keeps and x.numel() >= _WORTH_SAMPLING and x.is_contiguous():
        # Less than the estimate, so that a misleading sample seldom decides the path.
        share = sparse.sampled_share(x)
        if share is None or not _pays(x, weight, bias, 0.8 * share):
            return None
    return pack_spikes(x)


def _forward(x: Tensor, weight: Tensor, bias: Tensor | None, spikes: Spikes) -> Tensor:
    if _pays(x, weight, bias, spikes.fired / x.numel()):
        y = sparse.linear(spikes, x.shape, weight.contiguous(), None if bias is None else bias.contiguous())
        if y is not None:
            return y
    return nn.functional.linear(x, weight, bias)


class _Linear(torch.autograd.Function):
    """The second output is zeros that take no memory and pass their gradient to x.

    Added to the unpacked bits, they stand in for x in a second derivative.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, spikes: Spikes
    ) -> tuple[Tensor, Tensor]:
        stand_in = x.new_zeros(()).expand(x.shape)
        ctx.save_for_backward(spikes.bits if ctx.needs_input_grad[1] else None, weight, stand_in)
        ctx.set_materialize_grads(False)
        ctx.fired = spikes.fired
        # Not a view, which could not be changed in place afterwards.
        return _forward(x, weight, bias, spikes).detach(), stand_in

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None, g_x: Tensor | None) -> tuple[Tensor | None, ...]:
        g_weight = g_bias = None
        if gradient is None:
            return g_x, None, None, None
        bits, weight, stand_in = ctx.saved_tensors
        (outputs, inputs), (x_wanted, weight_wanted, bias_wanted, _) = weight.shape, ctx.needs_input_grad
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
        return g_x, g_weight, g_bias if bias_wanted else None, None
