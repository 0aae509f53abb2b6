"""Run a network in other modes for a while, without disturbing its training."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from torch import nn


@contextmanager
def in_modes(modes: Mapping[nn.Module, bool]) -> Iterator[None]:
    """Set each module's `training` flag, and put the old ones back afterwards."""
    before = {module: module.training for module in modes}
    try:
        for module, training in modes.items():
            module.training = training
        yield
    finally:
        for module, training in before.items():
            module.training = training


@contextmanager
def evaluating(net: nn.Module) -> Iterator[None]:
    with in_modes(dict.fromkeys(net.modules(), False)):
        yield
