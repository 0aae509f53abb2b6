"""The network that a trial trains: the experiment's, the user's own, or a control made from either."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from devsim.data.tasks import Task
from devsim.experiment.training.controls import MEMORYLESS, NON_SPIKING, as_control
from devsim.experiment.training.first_weights import initialize_network
from devsim.experiment.training.network import build_network
from devsim.experiment.training.settings import Experiment
from devsim.nn.context import using
from devsim.nn.initialize import initialize
from devsim.nn.modes import evaluating
from devsim.nn.neurons import Neurons

_SAMPLES = 64


def network_of(experiment: Experiment, tasks: Sequence[Task], seed: int, device: torch.device) -> nn.Module:
    """Return a new, untrained one."""
    if experiment.control == NON_SPIKING:
        experiment = replace(experiment, hardware=experiment.hardware.ideal())
    elif experiment.control == MEMORYLESS:
        # A driver that needs several steps to reach the threshold would silence it, which proves nothing.
        unlimited = experiment.hardware.neurons.replace(drive_range=None)
        experiment = replace(experiment, hardware=replace(experiment.hardware, neurons=unlimited))
    if experiment.own.network is None:
        net = build_network(experiment, tasks, seed, device)
    else:
        torch.manual_seed(seed)
        net = experiment.own.new_network(experiment.hardware.neurons, tasks, seed).to(device)
    if experiment.control:
        as_control(net, experiment.control)
    if experiment.control == MEMORYLESS and experiment.own.network is not None:
        x, forward = _first_batch(net, tasks[0], _SAMPLES)
        initialize(net, x, experiment.network.initial_rate, forward)
    elif experiment.control == MEMORYLESS or (experiment.control and experiment.network.output):
        initialize_network(experiment, net, tasks)
    return net


def _first_batch(net: nn.Module, task: Task, size: int) -> tuple[Tensor, Callable[[Tensor], Any]]:
    weight = next(net.parameters())
    x = next(task.train.batches(size))[0].to(weight.device, weight.dtype)
    return x, net if task.head is None else lambda x: net(x, task.head)


class LayerCalls:
    """Notes how many steps each layer of neurons ran, and whether it gave any output."""

    def __init__(self) -> None:
        self.steps: dict[Neurons, int] = {}
        self.active: set[Neurons] = set()

    def observe(self, layer: Neurons, x: Tensor, elapsed: int, scan: Callable[[], Any]) -> Any:
        self.steps[layer] = self.steps.get(layer, 0) + len(x)
        result = scan()
        self.active |= {layer} if result[0].any() else set()
        return result


def dry_run(net: nn.Module, task: Task, size: int) -> tuple[Any, LayerCalls]:
    """Return the output for the first `size` training samples, and what the layers did."""
    x, forward = _first_batch(net, task, size)
    with torch.no_grad(), evaluating(net), using(observers=(calls := LayerCalls(),)):
        return forward(x), calls


def is_silent(net: nn.Module, task: Task) -> bool:
    """Is there a layer of neurons whose output is all zeros?"""
    calls = dry_run(net, task, _SAMPLES)[1]
    return bool(calls.steps.keys() - calls.active)
