"""Build an experiment's network: layers of device neurons, and a linear read-out."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from devsim.data.tasks import Task
from devsim.errors import warn_once
from devsim.experiment.training.budget import check_fits, chunk_within, scratch_on
from devsim.experiment.training.network_settings import Network
from devsim.experiment.training.settings import Experiment
from devsim.experiment.training.tasks import flattening_warning, with_steps
from devsim.nn import encode, surrogate
from devsim.nn.carry import Stream
from devsim.nn.chunked import Chunked
from devsim.nn.context import using
from devsim.nn.initialize import initialize
from devsim.nn.multi_head import MultiHead
from devsim.nn.neurons import Neurons
from devsim.nn.recurrent import Recurrent
from devsim.nn.spike_layers import SpikeConv2d, SpikeLinear
from devsim.nn.standardize import Standardize
from devsim.nn.synapses import SynapseConv2d, SynapseLinear
from devsim.nn.time import PerStep, TimeFirst, takes_sequences

_INITIAL_STEPS = 32  # enough to see a firing rate, whatever T is
_INITIAL_SAMPLES = 64
_KERNEL, _STRIDE = 5, 2


def build_network(
    experiment: Experiment, tasks: Sequence[Task], seed: int, device: torch.device
) -> nn.Module:
    experiment = with_steps(experiment, tasks)
    settings, place, sequential = experiment.network, experiment.document.get, tasks[0].sequential
    if warning := flattening_warning(experiment, tasks):
        warn_once(warning)
    shape = tuple(tasks[0].train.x.shape[2 if sequential else 1 :])
    if settings.channels and len(shape) != 3:
        raise place("network").error(
            f"{'steps' if sequential else 'samples'} have shape {list(shape)}. A convolution needs [C, H, W]."
        )
    chunk = _chunk(experiment, tasks, shape, device)
    torch.manual_seed(seed)
    parts = _Parts(experiment, seed)
    with place("profile").blame():
        layers = _layers(experiment, parts, shape)
    body = nn.Sequential()
    if sequential:
        body.add_module("time_first", TimeFirst())
    if not settings.channels:
        body.add_module("flatten", PerStep(nn.Flatten()) if sequential else nn.Flatten())
    if settings.encoder != "direct":
        layers = OrderedDict(encoder=encode.BY_NAME[settings.encoder](settings.steps)) | layers
    elif not sequential:
        # A held input needs its first layer only once.
        name, first = layers.popitem(last=False)
        body.add_module(name, first[0] if isinstance(first, PerStep) else first)
    repeat, dt = None if sequential else settings.steps, experiment.hardware.neurons.dt or 1
    tau = settings.readout_tau and settings.readout_tau / dt
    body.add_module(
        "time", Chunked(layers, chunk=chunk, repeat=repeat, readout=settings.readout or "rate", tau=tau)
    )
    for weights in _feeders(body) if settings.kind == "reservoir" else ():
        weights.requires_grad_(False)
    net: nn.Module = body
    if tasks[0].head is None:
        body.add_module("readout", parts.linear(settings.hidden[-1], tasks[0].classes))
    else:
        net = MultiHead(body, [parts.linear(settings.hidden[-1], task.classes) for task in tasks])
    initialize_network(experiment, net.to(device), tasks)
    return net


def initialize_network(experiment: Experiment, net: nn.Module, tasks: Sequence[Task]) -> None:
    """Scale the weights of a network from `build_network`, on the first samples."""
    settings = experiment.network
    # A sequence may be silent at first, so all of it counts, on fewer samples if it is long.
    steps = tasks[0].steps or min(settings.steps, _INITIAL_STEPS)
    x, _ = next(
        tasks[0].train.batches(min(max(_INITIAL_SAMPLES * _INITIAL_STEPS // steps, 4), _INITIAL_SAMPLES))
    )
    x, run = x.to(next(net.parameters()).device), functools.partial(first_steps, net, steps=steps)
    if settings.output is None:
        with experiment.document.get("network").blame():
            initialize(net, x, settings.initial_rate, run)
        return
    # There is no rate to aim at, so every layer gets inputs and gives outputs of about 1.
    with ExitStack() as hooks, torch.no_grad():
        for weights in _feeders(net):
            hooks.enter_context(weights.register_forward_hook(_scale_to_one))
        for module in net.modules():
            if isinstance(module, Standardize):
                hooks.enter_context(module.register_forward_pre_hook(lambda layer, x: layer.calibrate(*x)))
        run(x)


def _feeders(net: nn.Module) -> list[nn.Module]:
    """Return the weights in front of each layer of neurons."""
    named = net.named_modules()
    return [
        m for name, m in named if isinstance(m, nn.Linear | nn.Conv2d) and re.search(r"(linear|conv)\d", name)
    ]


def _scale_to_one(layer: Any, _: Any, output: Tensor) -> Tensor:
    size = output.square().mean().sqrt().item() or 1
    for tensor in (layer.weight, layer.bias):
        tensor.div_(size)
    return output / size


def first_steps(net: nn.Module, x: Tensor, steps: int, *arguments: Any) -> Any:
    """Run only the first `steps` steps, in one piece. `arguments` go to the network after `x`."""
    with using(unchunked=True), Stream(net, window=steps).opened():
        return net(x[:, :steps] if takes_sequences(net) else x, *arguments)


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
        cells, geometry = (
            self._cells(),
            dict[str, Any](kernel_size=_KERNEL, stride=_STRIDE, padding=_KERNEL // 2),
        )
        return (
            SynapseConv2d(inputs, outputs, **geometry, **cells)
            if cells["profile"]
            else SpikeConv2d(inputs, outputs, **geometry)
        )

    def neurons(self, shape: tuple[int, ...]) -> nn.Module:
        settings, profile = self.settings, self.hardware.neurons
        options: dict[str, Any] = {
            key: getattr(settings, key) for key in ("reset_grad", "learn", "backend", "output")
        }
        options |= {"surrogate": surrogate.from_dict(settings.surrogate), "seed": next(self.seeds)}
        if settings.kind != "recurrent":
            # A channel shares what is learned, but spread is from device to device.
            per_channel = len(shape) > 1 and (settings.learn or not profile.spread)
            return Neurons(profile, (shape[0], 1, 1) if per_channel else shape, **options)
        layer = Recurrent(profile, shape[0], **options)
        layer.feedback = self.linear(shape[0], shape[0], bias=False)
        return layer


def _shapes(settings: Network, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Return the shape of one step's input, and then that of each layer of neurons."""
    shapes = [shape]
    for channels in settings.channels:
        shapes.append((channels, *(math.ceil(side / _STRIDE) for side in shapes[-1][1:])))
    return shapes + [(size,) for size in settings.hidden]


def _layers(experiment: Experiment, parts: _Parts, shape: tuple[int, ...]) -> OrderedDict[str, nn.Module]:
    """Return the modules on [T, B, ...]."""
    settings, layers = experiment.network, OrderedDict[str, nn.Module]()
    for number, (before, after) in enumerate(itertools.pairwise(_shapes(settings, shape)), 1):
        if len(after) > 1:
            layers[f"conv{number}"] = PerStep(parts.convolution(before[0], after[0]))
        else:
            if settings.channels and len(before) > 1:
                layers["flatten"] = PerStep(nn.Flatten())
            layers[f"linear{number}"] = parts.linear(math.prod(before), after[0])
        layers[f"neurons{number}"] = parts.neurons(after)
        if settings.output:
            layers[f"amplifier{number}"] = Standardize((after[0], *[1] * len(after[1:])))
    return layers


def _chunk(
    experiment: Experiment, tasks: Sequence[Task], shape: tuple[int, ...], device: torch.device
) -> int:
    """Return the steps in a chunk, having checked that the network will fit in memory."""
    settings, training, place = experiment.network, experiment.training, experiment.document.get
    shapes, recurrent = _shapes(settings, shape), settings.kind == "recurrent"
    weights = sum(
        after[0]
        * (1 + (before[0] * _KERNEL**2 if len(after) > 1 else math.prod(before)) + recurrent * after[0])
        for before, after in itertools.pairwise(shapes)
    )
    heads = tasks[:1] if tasks[0].head is None else tasks
    weights += sum((settings.hidden[-1] + 1) * task.classes for task in heads)
    with place("profile").blame():
        one = _Parts(experiment, 0).neurons((1,))
    circuit = next(m for m in one.modules() if isinstance(m, Neurons)).circuit
    states, scratch = len(circuit.engine.program.states), scratch_on(device, circuit)
    batch = min(training.batch_size, max(len(part) for task in tasks for part in (task.train, task.test)))
    inputs = settings.steps * math.prod(shape) if tasks[0].sequential else 0
    sizes = (
        settings.steps,
        batch,
        [math.prod(each) for each in shapes[1:]],
        states,
        weights,
        inputs,
        scratch,
    )
    if experiment.memory_budget is None:
        # Evaluation and EWC look at the whole sequence, even if training does not.
        chunk = settings.chunk or (
            settings.steps if training.gradient == "full" else max(training.window or 1, 16)
        )
    else:
        with place("memory_budget").blame():
            chunk = chunk_within(experiment.memory_budget, *sizes)
    with place("network").blame():
        check_fits(device, chunk, *sizes)
    return chunk
