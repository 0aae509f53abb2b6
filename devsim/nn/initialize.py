"""Scale a network's weights until every layer of neurons fires."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from devsim.analysis.oscillation_window import window_of
from devsim.errors import DevsimError, quote, warn_once
from devsim.nn.context import Passes, using
from devsim.nn.folded import as_use, running
from devsim.nn.neurons import Neurons
from devsim.nn.recurrent import Recurrent

_GAINS = [2 ** (half / 2) for half in range(-20, 41)]
_TOO_MANY, _FEW = 0.05, 0.01  # shares of neurons that are driven past the window
_NEAR = 0.9  # of the rate that was asked for

Changes = Mapping[nn.Module, Callable[[Tensor], Tensor]]  # of these modules' outputs


def initialize(
    net: nn.Module, x: Tensor, rate: float = 0.1, forward: Callable[[Tensor], Any] | None = None
) -> dict[str, float]:
    """Scale the weights in front of each layer of neurons, first to last, until the layer fires at a given rate.

    Call it once before training, since a layer that is silent or always firing hardly learns. It changes `net`
    in place. Layers with an analogue `output` are left as they are.

    If the rate would hold more than 5 % of the neurons latched on, it stops at the lower rate where 1 % are. If
    the `drive_range` forbids the rate, it warns and stops at half of the highest one, since a clipped drive passes
    no gradient. In a residual sum it scales each branch that has weights, and shifts a bias where the shortcut
    alone would fire too much.

    Args:
        net: The network.
        x: A typical batch of its input.
        rate: The spikes for each neuron and step, between 0 and 1.
        forward: A function of `x` to call in place of `net(x)`.

    Returns:
        The rate that each layer reaches, by its name. A layer's second use is `NAME#2`.
    """
    if not 0 < rate < 1:
        raise DevsimError(f"initialize: got rate {quote(rate)}. Write spikes per step, between 0 and 1.")
    record = functools.partial(_record, net, lambda: (forward or net)(x))
    reached: dict[str, float] = {}
    scaled: set[nn.Module] = set()
    calls = record()
    for name in [name for name, call in calls.items() if not call.layer.output]:
        if (weighted := calls[name].weighted) and weighted[-1] not in scaled:
            free = [module for module in weighted if module not in scaled]
            scaled.update(
                _bring_to(rate, calls[name], free, functools.partial(_input_with, net, record, name))
            )
            calls = record()
        reached[name] = calls[name].rate(calls[name].inputs)
        if reached[name] == 0:
            profile = calls[name].layer.profile
            limits = f" and drive_range ({profile.range_text()})" if profile.drive_range else ""
            warn_once(
                f"initialize: layer {name!r} stays silent. Check the input{limits}, or use more time steps."
            )
    return reached


@dataclass
class _Call:
    """One use of a layer of neurons."""

    name: str
    layer: Neurons
    use: int  # as a converted network counts
    weighted: list[nn.Module]  # the modules with weights that ran since the neurons before it
    pieces: list[Tensor]

    @functools.cached_property
    def inputs(self) -> Tensor:
        return torch.cat(self.pieces)

    def rate(self, inputs: Tensor) -> float:
        with torch.no_grad(), using(observers=()), as_use(self.use):
            return self.layer.scan(inputs)[0].float().mean().item()


class _Recorder:
    def __init__(self, net: nn.Module, changes: Changes) -> None:
        self.names = {module: name for name, module in net.named_modules()}
        self.feedback = {module.feedback for module in net.modules() if isinstance(module, Recurrent)}
        self.passes, self.changes = Passes(net), changes
        self.weighted: list[nn.Module] = []
        self.calls: dict[str, _Call] = {}

    def ran(self, module: nn.Module, _: Any, output: Any) -> Any:
        if module not in self.feedback:
            self.weighted.append(module)
        return self.changes[module](output) if module in self.changes and isinstance(output, Tensor) else None

    def observe(self, layer: Neurons, x: Tensor, elapsed: int, scan: Callable[[], Any]) -> Any:
        if layer in self.names:
            use = self.passes.use(layer)
            name = self.names[layer] + (f"#{use + 1}" if use else "")
            call = self.calls.setdefault(name, _Call(name, layer, running.use, self.weighted, []))
            if elapsed or not call.pieces:
                call.pieces.append(x)
        self.weighted = []
        return scan()


def _record(net: nn.Module, run: Callable[[], Any], changes: Changes | None = None) -> dict[str, _Call]:
    recorder = _Recorder(net, changes or {})
    with ExitStack() as stack, torch.no_grad(), using(observers=(recorder,), streams=()):
        stack.enter_context(recorder.passes.counting())
        for module in net.modules():
            if isinstance(getattr(module, "weight", None), nn.Parameter):
                stack.enter_context(module.register_forward_hook(recorder.ran))
            # BatchNorm must act as it will in training, yet keep its statistics.
            for name, buffer in module.named_buffers(recurse=False):
                if name.startswith(("running_", "num_batches")):
                    stack.callback(buffer.copy_, buffer.clone())
        run()
    if not recorder.calls:
        raise DevsimError("initialize: no Neurons ran. Pass the network that contains them.")
    return recorder.calls


def _input_with(
    net: nn.Module, record: Callable[[Changes], dict[str, _Call]], name: str, changes: Changes
) -> Tensor:
    """Return a layer's input in a trial. All trials draw the same random numbers, so that they can be compared."""
    with torch.random.fork_rng(list({p.device for p in net.parameters() if p.is_cuda})):
        return record(changes)[name].inputs


def _bring_to(
    rate: float, call: _Call, weighted: list[nn.Module], input_with: Callable[[Changes], Tensor]
) -> list[nn.Module]:
    """Change those of the `weighted` modules that feed the layer, and return them."""
    feeders, inputs, bypass = weighted[-1:], call.inputs, input_with({weighted[-1]: torch.zeros_like})
    if bypass.any():
        # A residual sum, or branches: find all the weights that lead here, and what comes past them.
        inputs = input_with({})
        feeders = [] if torch.equal(bypass, inputs) else feeders
        for module in weighted[-2::-1]:
            rest = input_with(dict.fromkeys([*feeders, module], torch.zeros_like))
            if not torch.equal(rest, bypass):
                feeders, bypass = [*feeders, module], rest
    own = inputs - bypass
    # Where the bypass alone would make much of the rate, the weights would be scaled to nothing. A bias offsets it.
    crowded = bool(bypass.any()) and (not feeders or call.rate(bypass) > rate / 2)
    gain = _gain_for(call, own, torch.zeros_like(bypass) if crowded else bypass, rate)
    gain = _short_of_latching(call.layer, own, gain)
    with torch.no_grad():
        for tensor in (getattr(feeder, name, None) for feeder in feeders for name in ("weight", "bias")):
            if isinstance(tensor, nn.Parameter):
                tensor.mul_(gain)
    if crowded:
        _offset(rate, call, (feeders or weighted[-1:])[0], input_with)
    return feeders


def _offset(rate: float, call: _Call, feeder: nn.Module, input_with: Callable[[Changes], Tensor]) -> None:
    """Shift the feeder's bias until the layer fires at `rate`."""
    inputs, bias = input_with({}), getattr(feeder, "bias", None)
    if isinstance(bias, nn.Parameter):
        lift = input_with({feeder: lambda output: output + 1}) - inputs
        span = inputs.abs().max().item() + 1
        ends = sorted((-span, span), key=lambda shift: call.rate(inputs + shift * lift))
        shift = _bisect(lambda shift: call.rate(inputs + shift * lift) >= rate, ends[0], ends[1], 14)
        if lift.any():
            with torch.no_grad():
                bias.add_(shift)
            return
    if (found := call.rate(inputs)) > rate / _NEAR:
        warn_once(
            f"initialize: layer {call.name!r} fires at {found:.2g}, not {rate:g}, since part of its input bypasses "
            f"the weights in front of it. Give that {type(feeder).__name__} a bias."
        )


def _short_of_latching(layer: Neurons, inputs: Tensor, gain: float) -> float:
    """Lower a gain that buys its rate by latching many neurons, from where a network hardly learns."""
    window, limits = window_of(layer.profile), layer.profile.drive_range
    if not window or (limits and limits[1] <= window.latch):
        return gain
    room = (window.latch - layer.circuit.input_offset) / layer.circuit.input_scale
    levels = inputs.detach().float().mean(0).flatten()
    if room <= 0 or (levels * gain > room).float().mean() <= _TOO_MANY:
        return gain
    return room / levels.kthvalue(max(int((1 - _FEW) * len(levels)), 1)).values.clamp(min=room / gain).item()


def _gain_for(call: _Call, own: Tensor, bypass: Tensor, rate: float) -> float:
    """Return the smallest gain that reaches `rate` or, for a device that latches first, the best one."""
    # An analogue layer in front may give nanoamperes, so the search starts from the input's own size.
    size = own.abs().max().item()
    unit = 2.0 ** -round(math.log2(size)) if 0 < size < 1e-3 or 1e2 < size < math.inf else 1.0

    @functools.cache
    def rate_at(gain: float) -> float:
        return call.rate(own * gain + bypass)

    gains, profile = [unit * gain for gain in _GAINS], call.layer.profile
    if not any(rate_at(gain) >= rate for gain in gains):
        best = max(gains, key=rate_at)
        if not rate_at(best) > 0:
            return 1.0
        if not profile.drive_range or rate_at(gains[-1]) < _NEAR * rate_at(best):
            return best
        # The highest rate would leave nearly every drive clipped, where no gradient passes.
        warn_once(
            f"initialize: layer {call.name!r} cannot fire at {rate:g} within its drive_range, {profile.range_text()}: "
            f"the most is {rate_at(best):.2g}. It is left at half of that, so that it can learn. Ask for a lower "
            "rate, or widen drive_range."
        )
        rate = rate_at(best) / 2
    high = next(gain for gain in gains if rate_at(gain) >= rate)
    return _bisect(lambda gain: rate_at(gain) >= rate, high * _GAINS[0] / _GAINS[1], high, 6)


def _bisect(is_enough: Callable[[float], bool], short: float, enough: float, rounds: int) -> float:
    for _ in range(rounds):
        middle = (short + enough) / 2
        short, enough = (short, middle) if is_enough(middle) else (middle, enough)
    return enough
