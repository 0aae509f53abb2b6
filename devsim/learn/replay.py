"""Replay: go on training on stored samples of the earlier tasks."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from devsim.data.tasks import Task
from devsim.errors import check_count
from devsim.learn.trainer import Hook, Trainer


class Replay(Hook):
    """Protects earlier tasks by storing some of their samples, and adding a batch of them to each training step.

    Pass it to `Trainer` as a hook. Every task, old or new, weighs the same in the loss.

    Args:
        samples: How many training samples to keep, shared equally among the finished tasks. None keeps them all
            and replays a batch of each task. That is joint training, the upper bound for any method.
    """

    def __init__(self, samples: int | None = 1000) -> None:
        self.samples = None if samples is None else check_count("Replay(samples)", samples)
        self.memory: list[Task] = []

    def before_task(self, trainer: Trainer, task: Task) -> None:
        self._trainer = trainer

    def penalty(self) -> Tensor | float:
        if not self.memory:
            return 0.0
        trainer = self._trainer
        count = -(-trainer.batch_size // (len(self.memory) if self.samples else 1))
        by_head: dict[int | None, list[tuple[Task, Tensor, Tensor]]] = {}
        for task in self.memory:
            chosen = task.train.take(torch.randint(len(task.train), (count,), generator=trainer.generator))
            by_head.setdefault(task.head, []).append((task, *next(chosen.batches(count))))
        losses = []
        for parts in by_head.values():
            tasks, inputs, labels = zip(*parts, strict=True)
            logits = trainer.predict(torch.cat(inputs), tasks[0])
            losses.append(trainer.loss(logits, torch.cat(labels).to(logits.device)) * len(tasks))
        return torch.stack(losses).sum()

    def after_task(self, trainer: Trainer, task: Task) -> None:
        if self.samples is None:
            self.memory.append(replace(task, train=task.train.take(slice(None))))  # a loader is read once
            return
        order = torch.randperm(len(task.train), generator=torch.Generator().manual_seed(len(self.memory)))
        share = max(self.samples // (len(self.memory) + 1), 1)
        shuffled = replace(task, train=task.train.take(order[:share]))
        self.memory = [
            replace(each, train=each.train.take(slice(share))) for each in (*self.memory, shuffled)
        ]
