"""Build an experiment's tasks, network and trainer."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import nn

from devsim.errors import DevsimError, quote
from devsim.experiment.settings import Experiment, make_surrogate
from devsim.experiment.team import local_rank
from devsim.learn import data
from devsim.learn.networks import MultiHead
from devsim.learn.tasks import Task, permuted, split
from devsim.learn.trainer import Hook, Trainer
from devsim.nn import encode
from devsim.nn.initialize import initialize
from devsim.nn.neurons import Neurons
from devsim.nn.time import Rate


def choose_device(name: str | None) -> torch.device:
    """Return the named device, having tried it, or else a GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", local_rank() % max(torch.cuda.device_count(), 1))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:120]
        raise DevsimError(
            f"--device: {quote(name)} cannot be used ({cause}). Write cpu, or see 'devsim doctor'."
        ) from None
    return device


def build_tasks(experiment: Experiment) -> list[Task]:
    source, stream = experiment.data, experiment.tasks
    with experiment.document.get("data").blame():
        loaded = data.load(source.name, source.folder)
    make = permuted if stream.kind == "permuted" else split
    with experiment.document.get("tasks").blame():
        tasks = make(loaded, stream.count, separate_heads=stream.heads == "per_task")
    return [replace(task, train=task.train.take(slice(source.limit))) for task in tasks]


def build_network(
    experiment: Experiment, tasks: Sequence[Task], seed: int, device: torch.device
) -> nn.Module:
    """Return layers of device neurons, read out linearly from their spike rates."""
    settings = experiment.network
    torch.manual_seed(seed)
    body = nn.Sequential()
    body.add_module("flatten", nn.Flatten())
    encoder = encode.BY_NAME[settings.encoder](settings.steps)
    width = tasks[0].train.x[0].numel()
    for number, size in enumerate(settings.hidden, 1):
        modules = {f"linear{number}": nn.Linear(width, size)}
        if number == 1:
            # A repeated input needs its first layer only once.
            pair = [*modules.items(), ("encoder", encoder)]
            modules = dict(pair if settings.encoder == "direct" else pair[::-1])  # type: ignore[arg-type]
        for name, module in modules.items():
            body.add_module(name, module)
        with experiment.document.get("profile").blame():
            neurons = Neurons(
                experiment.profile,
                size,
                surrogate=make_surrogate(settings.surrogate),
                reset_grad=settings.reset_grad,
                learn=settings.learn,
                backend=settings.backend,
            )
        body.add_module(f"neurons{number}", neurons)
        width = size
    body.add_module("rate", Rate())
    net: nn.Module = body
    if tasks[0].head is None:
        body.add_module("readout", nn.Linear(width, tasks[0].classes))
    else:
        net = MultiHead(body, [nn.Linear(width, task.classes) for task in tasks])
    x, _ = next(tasks[0].train.batches(64))
    with experiment.document.get("network").blame():
        initialize(net.to(device), x.to(device), settings.initial_rate)
    return net


def build_trainer(experiment: Experiment, net: nn.Module, hooks: Sequence[Hook], seed: int) -> Trainer:
    training = experiment.training
    kind = (
        torch.optim.Adam if training.optimizer == "adam" else functools.partial(torch.optim.SGD, momentum=0.9)
    )
    optimizer = functools.partial(kind, lr=training.learning_rate, fused=True)
    return Trainer(net, hooks, optimizer=optimizer, batch_size=training.batch_size, seed=seed)
