"""Scale a network's weights until every layer of neurons fires."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from devsim.analysis.time_step import window_of
from devsim.errors import DevsimError, quote, warn_once
from devsim.nn.context import using
from devsim.nn.neurons import Neurons
from devsim.nn.recurrent import Recurrent

_GAINS = [2 ** (half / 2) for half in range(-20, 41)]
_TOO_MANY, _FEW = 0.05, 0.01  # shares of neurons that are driven past the window


def initialize(
    net: nn.Module, x: Tensor, rate: float = 0.1, forward: Callable[[Tensor], Any] | None = None
) -> dict[str, float]:
    """Scale the weights in front of each `Neurons`, first to last, so that it fires at `rate` on the batch `x`.

    `rate` is in spikes per neuron and step. `forward` stands in for `net(x)`. Returns the rate
    that each layer reaches, by name.
    """
    if not 0 < rate < 1:
        raise DevsimError(f"initialize: got rate {quote(rate)}. Write spikes per step, between 0 and 1.")
    names = {module: name for name, module in net.named_modules()}
    reached: dict[str, float] = {}
    scaled: set[nn.Module] = set()
    calls = _record(net, x, forward)
    for layer in list(calls):
        feeder, inputs = calls[layer]
        if feeder is not None and feeder not in scaled:
            gain = _short_of_latching(layer, inputs, _gain_for(layer, inputs, rate))
            with torch.no_grad():
                for name in ("weight", "bias"):
                    if isinstance(tensor := getattr(feeder, name, None), nn.Parameter):
                        tensor.mul_(gain)
            scaled.add(feeder)
            calls = _record(net, x, forward)
        reached[names[layer]] = _rate(layer, calls[layer][1])
        if reached[names[layer]] == 0:
            warn_once(
                f"initialize: layer {names[layer]!r} stays silent. Check the input, or use more time steps."
            )
    return reached


class _Recorder:
    """Notes each layer's input, and the last module with weights that ran before it."""

    def __init__(self, net: nn.Module) -> None:
        self.feedback = {module.feedback for module in net.modules() if isinstance(module, Recurrent)}
        self.feeder: nn.Module | None = None
        self.calls: dict[Neurons, tuple[nn.Module | None, list[Tensor]]] = {}

    def ran(self, module: nn.Module, *_: Any) -> None:
        if module not in self.feedback:
            self.feeder = module

    def observe(self, layer: Neurons, x: Tensor, elapsed: int, scan: Callable[[], Any]) -> Any:
        inputs = self.calls.setdefault(layer, (self.feeder, []))[1]
        if elapsed or not inputs:
            inputs.append(x)
        self.feeder = None
        return scan()


def _record(net: nn.Module, x: Tensor, forward: Any) -> dict[Neurons, tuple[nn.Module | None, Tensor]]:
    recorder = _Recorder(net)
    with ExitStack() as stack, torch.no_grad(), using(observers=(recorder,), streams=()):
        for module in net.modules():
            if isinstance(getattr(module, "weight", None), nn.Parameter):
                stack.enter_context(module.register_forward_hook(recorder.ran))
            # BatchNorm must act as it will in training, yet keep its statistics.
            for name, buffer in module.named_buffers(recurse=False):
                if name.startswith(("running_", "num_batches")):
                    stack.callback(buffer.copy_, buffer.clone())
        (forward or net)(x)
    if not recorder.calls:
        raise DevsimError("initialize: no Neurons ran. Pass the network that contains them.")
    return {layer: (feeder, torch.cat(inputs)) for layer, (feeder, inputs) in recorder.calls.items()}


def _rate(layer: Neurons, inputs: Tensor) -> float:
    with torch.no_grad(), using(observers=()):
        return layer.scan(inputs)[0].float().mean().item()


def _short_of_latching(layer: Neurons, inputs: Tensor, gain: float) -> float:
    """Lower a gain that buys its rate by latching many neurons, from where a network hardly learns."""
    if not (window := window_of(layer.profile)):
        return gain
    room = (window.latch - layer.circuit.input_offset) / layer.circuit.input_scale
    levels = inputs.detach().float().mean(0).flatten()
    if room <= 0 or (levels * gain > room).float().mean() <= _TOO_MANY:
        return gain
    return room / levels.kthvalue(max(int((1 - _FEW) * len(levels)), 1)).values.clamp(min=room / gain).item()


def _gain_for(layer: Neurons, inputs: Tensor, rate: float) -> float:
    """Return the smallest gain that reaches `rate` or, for a device that latches first, the best one."""
    best_rate, high = 0.0, 1.0
    for gain in _GAINS:
        if (found := _rate(layer, inputs * gain)) > best_rate:
            best_rate, high = found, gain
        if found >= rate:
            break
    else:
        return high
    low = high * _GAINS[0] / _GAINS[1]
    for _ in range(6):
        middle = (low + high) / 2
        low, high = (low, middle) if _rate(layer, inputs * middle) >= rate else (middle, high)
    return high
