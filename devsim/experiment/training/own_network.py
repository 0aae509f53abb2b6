"""Check the user's own network and tasks, and put what they hold in place of the experiment's settings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from devsim.analysis.time_step import with_time_step
from devsim.data.tasks import Task
from devsim.errors import DevsimError, warn_once
from devsim.experiment.training.own import Own
from devsim.experiment.training.settings import Experiment
from devsim.experiment.training.tasks import with_steps
from devsim.experiment.training.trial_network import dry_run, network_of
from devsim.nn.synapses import UPDATES, Synapses


def stand_in_profile(own: Own) -> dict[str, str]:
    """A network that brings its own neurons needs no `profile`; `as_built` then puts theirs in its place."""
    return {"profile": "ideal_lif"} if own.ignores_profile else {}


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
        logits, calls = dry_run(net, task, size)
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
