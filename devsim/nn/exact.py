"""A module whose buffers keep their type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from devsim.engine.precision import float64_device
from devsim.private_api.torch import own_buffers


class ExactBuffers(nn.Module):
    """Its buffers follow `.to(device)`, but not `.half()`, which would turn 1 nF into 0.

    They stay on the CPU where the device has no float64.
    """

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        exact = dict(own_buffers(self))
        own_buffers(self).clear()
        super()._apply(fn, recurse)
        device = fn(torch.zeros(0, device=next(b.device for b in exact.values() if b is not None))).device
        device = float64_device(device)
        own_buffers(self).update(
            {name: None if value is None else value.to(device) for name, value in exact.items()}
        )
        return self
