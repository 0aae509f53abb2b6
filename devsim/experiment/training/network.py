"""Build an experiment's network: layers of device neurons, read out linearly from their spike rates."""

from __future__ import annotations

import itertools
import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from devsim.data.tasks import Task
from devsim.experiment.training.budget import chunk_within
from devsim.experiment.training.settings import Experiment
from devsim.nn import encode, surrogate
from devsim.nn.carry import Stream
from devsim.nn.chunked import Chunked
from devsim.nn.context import using
from devsim.nn.initialize import initialize
from devsim.nn.multi_head import MultiHead
from devsim.nn.neurons import Neurons
from devsim.nn.recurrent import Recurrent
from devsim.nn.spike_layers import SpikeConv2d, SpikeLinear
from devsim.nn.synapses import SynapseConv2d, SynapseLinear
from devsim.nn.time import PerStep

_INITIAL_STEPS = 32  # enough to see a firing rate, whatever T is
_INITIAL_SAMPLES = 64


def build_network(
    experiment: Experiment, tasks: Sequence[Task], seed: int, device: torch.device
) -> nn.Module:
    settings, place = experiment.network, experiment.document.get
    torch.manual_seed(seed)
    parts = _Parts(experiment, seed)
    x, _ = next(tasks[0].train.batches(_INITIAL_SAMPLES))
    if settings.channels and x.ndim != 4:
        raise place("network").error(
            f"samples have shape {list(x.shape[1:])}. A convolution needs [C, H, W]."
        )
    with place("profile").blame():
        layers, sizes = _layers(experiment, parts, tuple(x.shape[1:]))
    body = nn.Sequential() if settings.channels else nn.Sequential(OrderedDict(flatten=nn.Flatten()))
    if settings.encoder == "direct":
        # A held input needs its first layer only once.
        name, first = layers.popitem(last=False)
        body.add_module(name, first[0] if isinstance(first, PerStep) else first)
    else:
        layers = OrderedDict(encoder=encode.BY_NAME[settings.encoder](settings.steps)) | layers
    body.add_module("time", time := Chunked(layers, repeat=settings.steps, readout="rate"))
    net: nn.Module = body
    if tasks[0].head is None:
        body.add_module("readout", parts.linear(sizes[-1], tasks[0].classes))
    else:
        net = MultiHead(body, [parts.linear(sizes[-1], task.classes) for task in tasks])
    time.chunk = _chunk(experiment, net, sizes)
    net.to(device)
    with place("network").blame():
        steps = min(settings.steps, _INITIAL_STEPS)
        initialize(net, x.to(device), settings.initial_rate, lambda x: first_steps(net, x, steps))
    return net


def first_steps(net: nn.Module, x: Tensor, steps: int) -> Any:
    """Run only the first `steps` steps, in one piece."""
    with using(unchunked=True), Stream(net, window=steps).opened():
        return net(x)


class _Parts:
    """Makes layers of the experiment's devices. Their own seeds keep defects from changing the first weights."""

    def __init__(self, experiment: Experiment, seed: int) -> None:
        self.settings, self.hardware, self.seeds = (
            experiment.network,
            experiment.hardware,
            itertools.count(seed * 1000),
        )

    def _cells(self) -> dict[str, Any]:
        return {"profile": self.hardware.synapses, "update": self.hardware.update, "seed": next(self.seeds)}

    def linear(self, inputs: int, outputs: int, bias: bool = True) -> SpikeLinear:
        cells = self._cells()
        return (
            SynapseLinear(inputs, outputs, bias=bias, **cells)
            if cells["profile"]
            else SpikeLinear(inputs, outputs, bias)
        )

    def convolution(self, inputs: int, outputs: int) -> nn.Module:
        cells, geometry = self._cells(), dict[str, Any](kernel_size=5, stride=2, padding=2)
        return (
            SynapseConv2d(inputs, outputs, **geometry, **cells)
            if cells["profile"]
            else SpikeConv2d(inputs, outputs, **geometry)
        )

    def neurons(self, shape: tuple[int, ...]) -> nn.Module:
        settings, profile = self.settings, self.hardware.neurons
        options: dict[str, Any] = {key: getattr(settings, key) for key in ("reset_grad", "learn", "backend")}
        options |= {"surrogate": surrogate.from_dict(settings.surrogate), "seed": next(self.seeds)}
        if settings.kind != "recurrent":
            # A channel shares what is learned, but spread is from device to device.
            per_channel = len(shape) > 1 and (settings.learn or not profile.spread)
            return Neurons(profile, (shape[0], 1, 1) if per_channel else shape, **options)
        layer = Recurrent(profile, shape[0], **options)
        layer.feedback = self.linear(shape[0], shape[0], bias=False)
        return layer


def _layers(
    experiment: Experiment, parts: _Parts, shape: tuple[int, ...]
) -> tuple[OrderedDict[str, nn.Module], list[int]]:
    """Return the modules on [T, B, ...], and the number of neurons in each layer."""
    settings = experiment.network
    layers, sizes = OrderedDict[str, nn.Module](), list[int]()
    for number, channels in enumerate(settings.channels, 1):
        layers[f"conv{number}"] = PerStep(parts.convolution(shape[0], channels))
        shape = (channels, *(math.ceil(side / 2) for side in shape[1:]))
        layers[f"neurons{number}"] = parts.neurons(shape)
        sizes.append(math.prod(shape))
    if settings.channels:
        layers["flatten"] = PerStep(nn.Flatten())
    for number, size in enumerate(settings.hidden, len(sizes) + 1):
        layers[f"linear{number}"] = parts.linear(math.prod(shape), size)
        layers[f"neurons{number}"] = parts.neurons((size,))
        shape = (size,)
        sizes.append(size)
    return layers, sizes


def _chunk(experiment: Experiment, net: nn.Module, sizes: list[int]) -> int:
    settings, training = experiment.network, experiment.training
    if experiment.memory_budget is None:
        # Evaluation and EWC look at the whole sequence, even if training does not.
        return settings.chunk or (
            settings.steps if training.gradient == "full" else max(training.window or 1, 16)
        )
    states = len(next(m for m in net.modules() if isinstance(m, Neurons)).circuit.engine.program.states)
    weights = sum(parameter.numel() for parameter in net.parameters())
    with experiment.document.get("memory_budget").blame():
        return chunk_within(
            experiment.memory_budget, settings.steps, training.batch_size, sizes, states, weights
        )
