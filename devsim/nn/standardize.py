"""The amplifier between a layer's analogue output and the next weights."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from devsim.engine.precision import in_float64

_FLOOR = 0.1  # of the layer's spread, so that a device that hardly moves is not amplified without bound


class Standardize(nn.Module):
    """(x - offset) * gain for each neuron of `shape`, which brings volts or microamperes to about 1.

    `calibrate` sets the two, and training leaves them. Unlike BatchNorm, it treats every step and chunk alike.
    """

    offset: Tensor
    gain: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.shape = tuple(shape)
        self.register_buffer("offset", torch.zeros(self.shape))
        self.register_buffer("gain", torch.ones(self.shape))

    @torch.no_grad()
    def calibrate(self, x: Tensor) -> None:
        """Give each neuron a mean of 0 and a spread of about 1 on `x` [..., *shape]."""
        x, count = in_float64(x), x.numel() // self.offset.numel()
        mean = x.sum_to_size(self.shape) / count
        variance = (x - mean).square().sum_to_size(self.shape) / count
        spread = (variance + _FLOOR**2 * variance.mean()).sqrt()
        self.offset.copy_(mean.to(self.offset.dtype))
        self.gain.copy_(torch.where(spread > 0, 1 / spread, 1).to(self.gain.dtype))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.offset) * self.gain

    def extra_repr(self) -> str:
        return f"shape={self.shape}"
