"""Run a module a second time exactly as it ran the first, and leave no trace of that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from devsim.nn.context import using
from devsim.nn.exact import ExactBuffers
from devsim.nn.modes import in_modes
from devsim.private_api.torch import own_buffers, parameter_places

_Place = tuple[dict[str, Any], str]  # where a module keeps a tensor


def weight_places(root: nn.Module) -> dict[Tensor, list[_Place]]:
    """Return each weight with every place that holds it."""
    places: dict[Tensor, list[_Place]] = {}
    for module in root.modules():
        for store, name in parameter_places(module):
            if (weight := store[name]) is not None:
                places.setdefault(weight, []).append((store, name))
    return places


@contextmanager
def _swapped(changes: Sequence[tuple[_Place, Tensor]]) -> Iterator[None]:
    # Not torch.func.functional_call: it fails to restore a module that is registered twice.
    before = [store[name] for (store, name), _ in changes]
    try:
        for (store, name), tensor in changes:
            store[name] = tensor
        yield
    finally:
        for ((store, name), _), tensor in zip(changes, before, strict=True):
            store[name] = tensor


class Rerun:
    """Holds the random state and buffers before each of `count` calls, and the modes and autocast of all."""

    def __init__(self, root: nn.Module, device: torch.device, count: int) -> None:
        self.device, self.count = device, count
        self.modes = {module: module.training for module in root.modules()}
        self.autocast = torch.get_autocast_dtype(device.type), torch.is_autocast_enabled(device.type)
        self.random: list[Tensor] = []
        self.weights = list(weight_places(root).values())
        stores = [own_buffers(m) for m in root.modules() if not isinstance(m, ExactBuffers)]
        self.buffers = [(store, name) for store in stores for name in store if store[name] is not None]
        self.initial: list[Tensor] = []
        self.changing: dict[int, Tensor] = {}  # such as BatchNorm's statistics: [count, ...]

    def _random_state(self) -> list[Tensor]:
        accelerator = [] if self.device.type == "cpu" else [torch.get_device_module(self.device)]
        return [torch.get_rng_state(), *(module.get_rng_state(self.device) for module in accelerator)]

    def _set_random_state(self, states: list[Tensor]) -> None:
        torch.set_rng_state(states[0])
        for state in states[1:]:
            torch.get_device_module(self.device).set_rng_state(state, self.device)

    def record(self, index: int) -> None:
        """Call it before each call, in order."""
        states = self._random_state()
        if index == 0:
            self.random = [state.new_empty((self.count, len(state))) for state in states]
            self.initial = [store[name].clone() for store, name in self.buffers]
        for store, state in zip(self.random, states, strict=True):
            store[index] = state
        for position, (holder, name) in enumerate(self.buffers if index else ()):
            now, first = holder[name], self.initial[position]
            if position not in self.changing and not torch.equal(now, first):
                self.changing[position] = first.expand(self.count, *first.shape).clone()
            if position in self.changing:
                self.changing[position][index] = now

    @contextmanager
    def again(self, index: int, weights: Sequence[Tensor]) -> Iterator[None]:
        """Restore the conditions of call `index`, on copies of the buffers and with these `weights`."""
        changes = [
            (place, new) for places, new in zip(self.weights, weights, strict=True) for place in places
        ]
        for position, place in enumerate(self.buffers):
            then = self.changing[position][index] if position in self.changing else self.initial[position]
            changes.append((place, then.clone()))
        present = self._random_state()
        self._set_random_state([store[index].clone() for store in self.random])
        try:
            with (
                torch.enable_grad(),
                torch.autocast(self.device.type, *self.autocast),
                in_modes(self.modes),
                _swapped(changes),
                using(streams=(), observers=(), passes=()),
            ):
                yield
        finally:
            self._set_random_state(present)
