"""Build an experiment's network: layers of device neurons, and a linear read-out."""

from __future__ import annotations

import itertools
import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from devsim.data.tasks import Task
from devsim.errors import warn_once
from devsim.experiment.training.budget import TrainingSizes, check_fits, chunk_within, scratch_on
from devsim.experiment.training.first_weights import initialize_network, input_weights
from devsim.experiment.training.network_settings import Network
from devsim.experiment.training.settings import Experiment
from devsim.experiment.training.tasks import flattening_warning, with_steps
from devsim.nn import encode, surrogate
from devsim.nn.chunked import Chunked
from devsim.nn.multi_head import MultiHead
from devsim.nn.neurons import Neurons
from devsim.nn.recurrent import Recurrent
from devsim.nn.spike_layers import SpikeConv2d, SpikeLinear
from devsim.nn.standardize import Standardize
from devsim.nn.synapses import SynapseConv2d, SynapseLinear
from devsim.nn.time import PerStep, TimeFirst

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
    chunk = _chunk(experiment, _sizes(experiment, tasks, shape, device), device)
    torch.manual_seed(seed)
    factory = _LayerFactory(experiment, seed)
    with place("profile").blame():
        layers = _layers(experiment, factory, shape)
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
    for weights in input_weights(body) if settings.kind == "reservoir" else ():
        weights.requires_grad_(False)
    net: nn.Module = body
    if tasks[0].head is None:
        body.add_module("readout", factory.linear(settings.hidden[-1], tasks[0].classes))
    else:
        net = MultiHead(body, [factory.linear(settings.hidden[-1], task.classes) for task in tasks])
    initialize_network(experiment, net.to(device), tasks)
    return net


class _LayerFactory:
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


def _layers(
    experiment: Experiment, factory: _LayerFactory, shape: tuple[int, ...]
) -> OrderedDict[str, nn.Module]:
    """Return the modules on [T, B, ...]."""
    settings, layers = experiment.network, OrderedDict[str, nn.Module]()
    for number, (before, after) in enumerate(itertools.pairwise(_shapes(settings, shape)), 1):
        if len(after) > 1:
            layers[f"conv{number}"] = PerStep(factory.convolution(before[0], after[0]))
        else:
            if settings.channels and len(before) > 1:
                layers["flatten"] = PerStep(nn.Flatten())
            layers[f"linear{number}"] = factory.linear(math.prod(before), after[0])
        layers[f"neurons{number}"] = factory.neurons(after)
        if settings.output:
            layers[f"amplifier{number}"] = Standardize((after[0], *[1] * len(after[1:])))
    return layers


def _sizes(
    experiment: Experiment, tasks: Sequence[Task], shape: tuple[int, ...], device: torch.device
) -> TrainingSizes:
    """Count what the network will hold, without making it."""
    settings = experiment.network
    shapes, heads = _shapes(settings, shape), tasks[:1] if tasks[0].head is None else tasks
    weights = sum((settings.hidden[-1] + 1) * task.classes for task in heads)
    for before, after in itertools.pairwise(shapes):
        fan_in = before[0] * _KERNEL**2 if len(after) > 1 else math.prod(before)
        feedback = after[0] if settings.kind == "recurrent" else 0
        weights += after[0] * (fan_in + feedback + 1)
    with experiment.document.get("profile").blame():
        one = _LayerFactory(experiment, 0).neurons((1,))
    circuit = next(m for m in one.modules() if isinstance(m, Neurons)).circuit
    samples = max(len(part) for task in tasks for part in (task.train, task.test))
    return TrainingSizes(
        steps=settings.steps,
        batch=min(experiment.training.batch_size, samples),
        layers=[math.prod(each) for each in shapes[1:]],
        states=len(circuit.engine.program.states),
        weights=weights,
        inputs=settings.steps * math.prod(shape) if tasks[0].sequential else 0,
        scratch=scratch_on(device, circuit),
    )


def _chunk(experiment: Experiment, sizes: TrainingSizes, device: torch.device) -> int:
    """Return the steps in a chunk, having checked that the network will fit in memory."""
    settings, training, place = experiment.network, experiment.training, experiment.document.get
    if experiment.memory_budget is None:
        # Evaluation and EWC look at the whole sequence, even if training does not.
        chunk = settings.chunk or (
            settings.steps if training.gradient == "full" else max(training.window or 1, 16)
        )
    else:
        with place("memory_budget").blame():
            chunk = chunk_within(experiment.memory_budget, sizes)
    with place("network").blame():
        check_fits(device, chunk, sizes)
    return chunk
