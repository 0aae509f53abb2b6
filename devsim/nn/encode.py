"""Encoders: from static values [B, ...] to an input over time [T, B, ...]."""

from __future__ import annotations

import torch
from torch import Tensor

from devsim.errors import DevsimError, check_count
from devsim.nn.time import Repeat, TimeSource


class Direct(Repeat):
    """The value itself at every step."""


class SpikeEncoder(TimeSource):
    steps: int

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = check_count(f"{type(self).__name__}(steps)", steps)

    def spikes(self, x: Tensor, times: Tensor) -> Tensor:
        """Return which of `x` [B, ...] fire at the steps `times` [T, 1, ...]."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        if not torch.compiler.is_compiling() and not ((x >= 0) & (x <= 1)).all():
            raise DevsimError(
                f"{type(self).__name__}: got values from {x.min():g} to {x.max():g}. Scale them to between 0 and 1."
            )
        stream = self.stream()
        begin, count = 0, 1 if self.single_step() else self.begin_time()
        if stream is not None:
            slot = stream.slot(self)
            begin, slot.steps = slot.steps, slot.steps + count
        x = x if x.is_floating_point() else x.float()
        times = torch.arange(begin, begin + count, device=x.device).view(-1, *[1] * x.ndim)
        spikes = self.spikes(x, times).to(x.dtype)
        return spikes[0] if self.single_step() else spikes

    def extra_repr(self) -> str:
        return f"steps={self.steps}"


class Poisson(SpikeEncoder):
    """A value from 0 to 1 is the chance of a spike at each step. Seed it with `torch.manual_seed`."""

    def spikes(self, x: Tensor, times: Tensor) -> Tensor:
        return torch.rand((times.shape[0], *x.shape), device=x.device) < x


class Latency(SpikeEncoder):
    """One spike in every `steps`: first for a value of 1, later for smaller ones, never for 0."""

    def spikes(self, x: Tensor, times: Tensor) -> Tensor:
        return (times % self.steps == ((1 - x.float()) * (self.steps - 1)).round()) & (x > 0)


BY_NAME = {"direct": Direct, "poisson": Poisson, "latency": Latency}
