"""Linear and convolutional layers that keep their input spikes as bits for the backward pass.

Input that is not all 0 or 1 takes the ordinary layer's path, so the gradient is right either way.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from devsim.nn.bits import can_pack, pack, unpack
from devsim.nn.spike_product import spike_linear


def _bits_to_keep(x: Tensor, weight: Tensor) -> Tensor | None:
    return pack(x) if torch.is_grad_enabled() and weight.requires_grad and can_pack(x) else None


class SpikeLinear(nn.Linear):
    """A `torch.nn.Linear` for input that is spikes, with the same arguments, results and state dict.

    For the backward pass it keeps one bit for each input, in place of 32. On the CPU it also adds up only the
    weights of the inputs that fired, where that is quicker. Input that is not all 0 or 1 takes the ordinary
    layer's path, so the gradient is right either way.
    """

    def forward(self, input: Tensor) -> Tensor:
        return self.apply_weight(input, self.weight, self.bias)

    def apply_weight(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return spike_linear(x, weight, bias)


class _Conv2d(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, bits: Tensor, geometry: Any
    ) -> Tensor:
        ctx.save_for_backward(bits, weight)
        ctx.shape, ctx.geometry = x.shape, geometry
        return nn.functional.conv2d(x, weight, bias, *geometry)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        bits, weight = ctx.saved_tensors
        *steps, groups = ctx.geometry
        x, wanted = unpack(bits, ctx.shape, gradient.dtype), ctx.needs_input_grad[:3]
        arguments = (
            gradient,
            x,
            weight.to(gradient.dtype),
            [len(weight)],
            *steps,
            False,
            [0, 0],
            groups,
            wanted,
        )
        found = torch.ops.aten.convolution_backward(*arguments)
        return *(g if needed else None for g, needed in zip(found, wanted, strict=True)), None, None


class SpikeConv2d(nn.Conv2d):
    """A `torch.nn.Conv2d` for input that is spikes, with the same arguments, results and state dict.

    For the backward pass it keeps one bit for each input, in place of 32; input that is not all 0 or 1 is kept
    whole. It takes `[B, C, H, W]`, so put it inside `PerStep`.
    """

    def forward(self, input: Tensor) -> Tensor:
        return self.apply_weight(input, self.weight, self.bias)

    def apply_weight(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        unbatched = x.ndim == 3
        x, padding = x[None] if unbatched else x, self.padding
        if self.padding_mode != "zeros" or isinstance(padding, str):
            mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
            x, padding = nn.functional.pad(x, self._reversed_padding_repeated_twice, mode), (0, 0)
        geometry = (self.stride, padding, self.dilation, self.groups)
        if (bits := _bits_to_keep(x, weight)) is None:
            y = nn.functional.conv2d(x, weight, bias, *geometry)
        else:
            y = _Conv2d.apply(x, weight, bias, bits, geometry)
        return y[0] if unbatched else y
