"""What a run trains, and on what: the experiment's network and tasks, the user's own, or a control."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from devsim.analysis.time_step import with_time_step
from devsim.data.tasks import Task
from devsim.errors import DevsimError, warn_once
from devsim.experiment.training.controls import MEMORYLESS, NON_SPIKING, as_control
from devsim.experiment.training.network import build_network, initialize_network
from devsim.experiment.training.own import Own
from devsim.experiment.training.settings import Experiment
from devsim.experiment.training.tasks import build_tasks, with_steps
from devsim.nn.context import using
from devsim.nn.initialize import initialize
from devsim.nn.modes import evaluating
from devsim.nn.neurons import Neurons
from devsim.nn.synapses import UPDATES, Synapses

_SAMPLES = 64


def stand_in_profile(own: Own) -> dict[str, str]:
    """A network that brings its own neurons needs no `profile`; `as_built` then puts theirs in its place."""
    return {"profile": "ideal_lif"} if own.ignores_profile else {}


def tasks_of(experiment: Experiment) -> list[Task]:
    if stream := experiment.own.stream:
        return [replace(task, train=task.train.take(slice(experiment.data.limit))) for task in stream]
    return build_tasks(experiment, experiment.own.data)


def network_of(experiment: Experiment, tasks: Sequence[Task], seed: int, device: torch.device) -> nn.Module:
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


class _Calls:
    def __init__(self) -> None:
        self.steps: dict[Neurons, int] = {}
        self.active: set[Neurons] = set()

    def observe(self, layer: Neurons, x: Tensor, elapsed: int, scan: Callable[[], Any]) -> Any:
        self.steps[layer] = self.steps.get(layer, 0) + len(x)
        result = scan()
        self.active |= {layer} if result[0].any() else set()
        return result


def _probed(net: nn.Module, task: Task, size: int) -> tuple[Any, _Calls]:
    x, forward = _first_batch(net, task, size)
    with torch.no_grad(), evaluating(net), using(observers=(calls := _Calls(),)):
        return forward(x), calls


def is_silent(net: nn.Module, task: Task) -> bool:
    """Is there a layer of neurons whose output is all zeros?"""
    calls = _probed(net, task, _SAMPLES)[1]
    return bool(calls.steps.keys() - calls.active)


def as_built(experiment: Experiment, tasks: Sequence[Task], device: torch.device) -> Experiment:
    """Return the experiment with the number of tasks, the steps and the profile that the user's objects have."""
    if experiment.own.stream:
        heads = any(task.head is not None for task in tasks)
        labels = [set(task.train.y.unique().tolist()) for task in tasks]
        apart = sum(map(len, labels)) == len(set().union(*labels))
        setting = "task" if heads else "class" if apart else "domain"
        stream = replace(experiment.tasks, kind="given", count=len(tasks), setting=setting)
        experiment = replace(experiment, tasks=stream)
    if experiment.own.network is None:
        return with_steps(experiment, tasks)
    net, task = network_of(experiment, tasks, experiment.seeds[0], device), tasks[0]
    if not any(parameter.requires_grad for parameter in net.parameters()):
        raise DevsimError("run(network): it has no parameter to train. Give it weights.")
    shape = [size := min(3, len(task.train)), *task.train.x.shape[1:]]
    try:
        logits, calls = _probed(net, task, size)
    except (RuntimeError, TypeError, DevsimError) as error:
        head = "" if task.head is None else " and the task's number, as a devsim.MultiHead does"
        raise DevsimError(
            f"run(network): it must take samples such as {shape}{head}, but: {error}"
        ) from error
    if (
        not isinstance(logits, Tensor)
        or logits.ndim != 2
        or len(logits) != size
        or logits.shape[1] < task.classes
    ):
        came = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise DevsimError(
            f"run(network): for samples {shape} it returned {came}. Return logits {[size, task.classes]}; "
            "devsim.Rate() takes the mean over time."
        )
    cells = next((module for module in net.modules() if isinstance(module, Synapses)), None)
    if experiment.hardware.synapses and not cells:
        warn_once(
            "run(network): 'synapses' plays no part in your own network. Build it of devsim.SynapseLinear."
        )
    synapses, update = (cells.profile, cells.update) if cells else (None, UPDATES[0])
    experiment = replace(experiment, hardware=replace(experiment.hardware, synapses=synapses, update=update))
    if not calls.steps:
        return replace(experiment, check=0, controls=False, has_neurons=False)
    layer, steps = next(iter(calls.steps.items()))
    circuit = layer.circuit
    neurons = with_time_step(layer.profile).replace(
        input_scale=circuit.input_scale, input_offset=circuit.input_offset
    )
    return replace(
        experiment,
        hardware=replace(experiment.hardware, neurons=neurons, chosen=()),
        network=replace(experiment.network, steps=steps),
    )
