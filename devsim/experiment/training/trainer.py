"""Build an experiment's trainer: its optimiser, schedule and loss."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import CosineAnnealingLR

from devsim.data.tasks import Task
from devsim.experiment.training.settings import Experiment
from devsim.learn.trainer import Hook, Trainer

_NO_CHANCE = -1e4  # a logit; finite, so that any loss stays so


class _CosineSchedule(Hook):
    """Lowers the learning rate to 0 along half a cosine, within each task."""

    def __init__(self, epochs: int) -> None:
        self.epochs = epochs

    def before_task(self, trainer: Trainer, task: Task) -> None:
        self.steps = self.epochs * math.ceil(len(task.train) / trainer.batch_size)
        self.scheduler: CosineAnnealingLR | None = None  # the task's optimiser is yet to be made

    def before_step(self, trainer: Trainer, task: Task) -> None:
        self.scheduler = self.scheduler or CosineAnnealingLR(trainer.optimizer, self.steps)

    def after_step(self, trainer: Trainer, task: Task, loss: float) -> None:
        assert self.scheduler
        self.scheduler.step()


@contextmanager
def only_classes_of(tasks: Sequence[Task], *nets: nn.Module) -> Iterator[None]:
    """Within the block, other classes have no chance, in the loss, in the Fisher information and in the answers."""
    seen = torch.cat([task.train.y.unique() for task in tasks])

    def masked(_: nn.Module, __: Any, logits: Tensor) -> Tensor:
        unseen = ~torch.isin(torch.arange(logits.shape[-1]), seen)
        return logits.masked_fill(unseen.to(logits.device), _NO_CHANCE)

    with ExitStack() as stack:
        for net in nets:
            stack.enter_context(net.register_forward_hook(masked))
        yield


def build_trainer(experiment: Experiment, net: nn.Module, hooks: Sequence[Hook], seed: int) -> Trainer:
    training = experiment.training
    if training.schedule == "cosine":
        hooks = [*hooks, _CosineSchedule(training.epochs)]
    kind = (
        torch.optim.Adam if training.optimizer == "adam" else functools.partial(torch.optim.SGD, momentum=0.9)
    )
    optimizer = functools.partial(kind, lr=training.learning_rate, fused=True)
    return Trainer(
        net,
        hooks,
        optimizer=optimizer,
        loss=experiment.own.loss or nn.functional.cross_entropy,
        batch_size=training.batch_size,
        seed=seed,
        gradient=training.gradient,
        window=training.window or 1,
    )
