"""Learning forward in time, with eligibility traces (OTTT: Xiao et al. 2022).

A neuron's voltage depends on a weight through the weight's past inputs, fading at the device's own
leak. Keeping that faded sum in place of the graph makes memory independent of time. What is dropped is
the gradient through resets, through slower states, and through spikes at earlier steps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from devsim.analysis.time_constants import retention
from devsim.nn.carry import Slot, Stream, check_spiking
from devsim.nn.context import context, joining
from devsim.nn.neurons import Neurons
from devsim.private_api.torch import convolve

_Use = tuple[nn.Module, int]


class _TracedStream(Stream):
    def __init__(self, net: nn.Module) -> None:
        super().__init__(net, single_step=True)
        self.traces: dict[_Use, tuple[Tensor, float]] = {}  # the faded sums of a layer's inputs, and of ones
        self.fading: dict[_Use, float] = {}  # known for the layers that feed neurons
        self.unassigned: list[tuple[int, _Use]] = []

    def slot(self, layer: nn.Module) -> Slot:
        slot = super().slot(layer)
        slot.detach()
        return slot

    def reset(self) -> None:
        super().reset()
        self.traces.clear()

    def observe(self, layer: Neurons, x: Tensor, elapsed: int, scan: Callable[[], Any]) -> Any:
        """The weights that ran since the last neurons, in this pass, feed these."""
        if feeders := [use for count, use in self.unassigned if count == self.passes.count]:
            values = {name: value.median().item() for name, value in layer.circuit.values().items()}
            self.fading |= dict.fromkeys(feeders, retention(layer.profile, values))
        self.unassigned.clear()
        return scan()

    def weights_ran(self, layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor | None:
        if self not in context.streams:
            return None
        use, x = (layer, self.passes.use(layer)), inputs[0].detach()
        if use not in self.fading or use not in self.traces:
            self.traces[use] = x.clone(), 1.0
            self.unassigned = [
                *(each for each in self.unassigned if each[0] == self.passes.count),
                (self.passes.count, use),
            ]
            return None
        Slot(self.traces[use][0][None]).check_fits(x[None])
        past, ones = self.fading[use] * self.traces[use][0], self.fading[use] * self.traces[use][1]
        self.traces[use] = past + x, ones + 1
        if not torch.is_grad_enabled():
            return None
        bias = None if layer.bias is None else layer.bias * ones
        linear = isinstance(layer, nn.Linear)
        echo = (
            nn.functional.linear(past, layer.weight, bias)
            if linear
            else convolve(layer, past, layer.weight, bias)
        )
        return output + (echo - echo.detach())


@contextmanager
def eligibility(net: nn.Module) -> Iterator[Stream]:
    """Within a `with` block, learn forward in time, in memory that does not grow with the number of steps.

    As under `carry(net, single_step=True)`, call `net(x_t)` on one step `[B, ...]` at a time, and `backward()` on
    each step's loss. Call the network as a whole, so that devsim sees which weights feed which neurons.

    The method is OTTT (Xiao et al. 2022). Each linear or convolutional layer in front of neurons keeps an
    eligibility trace: the sum of its past inputs, fading at the device's own leak. Its weights' gradient uses that
    trace. This is exact for one layer of one-state neurons below threshold. Otherwise it drops the paths through
    resets, slower states and earlier spikes. Physical parameters get only the current step's gradient.

    Args:
        net: The module that contains the `Neurons` and their weights.
    """
    check_spiking("eligibility", net)
    stream = _TracedStream(net)
    with ExitStack() as stack:
        for module in net.modules():
            if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
                stack.enter_context(module.register_forward_hook(stream.weights_ran))
        with stream.opened(), joining("observers", stream):
            yield stream
