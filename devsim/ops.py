"""Arithmetic on spikes that saves memory, for a neuron that you write yourself in PyTorch.

Each function keeps for the backward pass only what a needed gradient requires, and spikes as one bit each.
Shapes broadcast as in torch. Where `spikes` is not all 0 or 1, the result and its gradients are still right.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from devsim.config.field import Field
from devsim.engine.reference import torch_function
from devsim.errors import DevsimError, quote
from devsim.nn.bits import can_pack, pack, unpack
from devsim.nn.surrogate import Sigmoid, Surrogate

__all__ = ["add", "hard_reset", "mul", "soft_reset", "spike", "sub"]


class _Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, surrogate: Surrogate, steepness: float) -> Tensor:
        ctx.save_for_backward(x)
        ctx.surrogate, ctx.steepness = surrogate, steepness
        return torch.where(x.isnan(), x, x > 0)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        [x] = ctx.saved_tensors
        x = x.to(torch.promote_types(x.dtype, torch.float32))
        [slope] = torch_function(("x",), (ctx.surrogate.shape().slope,))(x, x * ctx.steepness)
        return gradient * slope * ctx.steepness, None, None


@torch.compiler.disable
def spike(x: Tensor, surrogate: Surrogate | None = None) -> Tensor:
    """Return 1 where `x` is above 0 and 0 elsewhere, with a surrogate's gradient. It keeps `x` for backward.

    Args:
        x: The distance above the threshold, such as v − V_th, of any shape. NaN stays NaN.
        surrogate: One from `devsim.surrogate`, by default `Sigmoid()`. Here its `scale` defaults to 1.
    """
    surrogate = Sigmoid() if surrogate is None else surrogate
    if not isinstance(surrogate, Surrogate):
        raise DevsimError(f"spike: got {quote(surrogate)}. Pass one such as devsim.surrogate.ATan().")
    scale = 1 if surrogate.scale is None else surrogate.scale
    return _Spike.apply(
        x, surrogate, surrogate.alpha / Field.of(scale, "spike", "scale").quantity(None, positive=True)
    )


class _Masked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, spikes: Tensor, bits: Tensor) -> Tensor:
        ctx.save_for_backward(bits, x if ctx.needs_input_grad[1] else None)
        ctx.shape = spikes.shape
        return x * spikes

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        bits, x = ctx.saved_tensors
        return gradient * unpack(bits, ctx.shape, gradient.dtype), None if x is None else gradient * x, None


def _numbers(spikes: Tensor, like: Tensor | float) -> Tensor:
    return spikes if spikes.is_floating_point() else spikes.to(torch.result_type(like, 1.0))


def mul(x: Tensor | float, spikes: Tensor) -> Tensor:
    """Return `x * spikes`. It keeps the spikes as bits if `x` needs a gradient, and `x` if the spikes need one."""
    needs_spikes = isinstance(x, Tensor) and x.requires_grad and torch.is_grad_enabled()
    bits = pack(spikes) if needs_spikes and can_pack(spikes) else None
    return x * _numbers(spikes, x) if bits is None else _Masked.apply(x, spikes, bits)


def add(x: Tensor | float, spikes: Tensor) -> Tensor:
    """Return `x + spikes`. It keeps nothing for the backward pass."""
    return x + _numbers(spikes, x)


def sub(x: Tensor | float, spikes: Tensor) -> Tensor:
    """Return `x - spikes`. It keeps nothing for the backward pass."""
    return x - _numbers(spikes, x)


def hard_reset(v: Tensor, spikes: Tensor, v_reset: Tensor | float = 0.0) -> Tensor:
    """Return `v * (1 - spikes) + v_reset * spikes`: the voltage, set to `v_reset` where the neuron fired.

    It keeps what `mul` does. Pass `spikes.detach()` to leave the reset out of the gradient.
    """
    spikes = _numbers(spikes, v)
    return mul(v, 1 - spikes) + mul(v_reset, spikes)


def soft_reset(v: Tensor, spikes: Tensor, v_th: Tensor | float = 1.0) -> Tensor:
    """Return `v - v_th * spikes`: the voltage, lowered by the threshold where the neuron fired.

    It keeps nothing for the backward pass, unless `v_th` is a tensor.
    """
    return v - mul(v_th, _numbers(spikes, v))
