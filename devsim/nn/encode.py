"""Encoders: from static values [B, ...] to an input over time [T, B, ...]."""

from __future__ import annotations

import torch
from torch import Tensor

from devsim.errors import DevsimError, check_count
from devsim.nn.time import Repeat, TimeSource


class Direct(Repeat):
    """Gives the value itself at every step, as `devsim.Repeat` does: `[B, ...]` becomes `[T, B, ...]`.

    Args:
        steps (int): T, the number of time steps.
    """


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
    """Turns values from 0 to 1 into random spikes: each value is the chance of a spike at each step.

    `[B, ...]` becomes `[T, B, ...]`. The draws follow `torch.manual_seed`, and no gradient passes.

    Args:
        steps (int): T, the number of time steps.
    """

    def spikes(self, x: Tensor, times: Tensor) -> Tensor:
        return torch.rand((times.shape[0], *x.shape), device=x.device) < x


class Latency(SpikeEncoder):
    """Turns values from 0 to 1 into the time of one spike: the first step for 1, later for less, and never for 0.

    `[B, ...]` becomes `[T, B, ...]`, with the spike at the step nearest to (1 − x)(T − 1). No gradient passes.

    Args:
        steps (int): T, the number of time steps.
    """

    def spikes(self, x: Tensor, times: Tensor) -> Tensor:
        return (times % self.steps == ((1 - x.float()) * (self.steps - 1)).round()) & (x > 0)


BY_NAME = {"direct": Direct, "poisson": Poisson, "latency": Latency}
