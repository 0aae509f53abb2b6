"""Elastic weight consolidation (Kirkpatrick et al. 2017), and its online form (Schwarz et al. 2018)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from devsim.config.field import Field
from devsim.data.tasks import Task
from devsim.errors import check_choice, check_count
from devsim.learn.anchors import Anchors
from devsim.learn.fisher import Forward, Loss, fisher_diagonal
from devsim.learn.trainer import Trainer
from devsim.nn.context import using
from devsim.nn.modes import evaluating

LABELS = ("model", "data")


class EWC(Anchors):
    """Holds weights near their values after earlier tasks: strength / 2 * sum F (w - anchor)^2.

    Plain EWC has one such term for each task. Their sum is again one parabola, so it is stored as
    that, and costs the same however many tasks there were. `online` keeps only the newest anchor,
    and multiplies the old importance by `decay` at each task. As a `Trainer` hook it consolidates
    on `samples` training samples with `labels`.
    """

    def __init__(
        self,
        net: nn.Module,
        strength: float,
        online: bool = False,
        *,
        decay: float = 1.0,
        samples: int = 512,
        labels: str = "model",
    ) -> None:
        super().__init__(net, strength)
        self.online, self.labels, self.samples = online, labels, check_count("EWC(samples)", samples)
        check_choice("EWC(labels)", labels, LABELS)
        given = Field.of(decay, "EWC", "decay")
        self.decay = given.quantity("1")
        if not 0 <= self.decay <= 1 or (self.decay != 1 and not online):
            raise given.wrong("a share from 0 to 1, and only with online=True")

    def consolidate(
        self,
        batches: Iterable[Any],
        labels: str | None = None,
        forward: Forward | None = None,
        loss: Loss | None = None,
    ) -> None:
        """End a task: measure each weight's importance on (x, y) batches, and anchor it.

        With `labels="model"` (the default) it is the true Fisher information, the exact expectation
        over the network's own class probabilities; with "data" it uses `y`. `forward(x)` stands in
        for `net(x)`, and `loss(output, y)` for the cross-entropy. The network runs in eval mode.
        """
        labels = self.labels if labels is None else labels
        check_choice("EWC.consolidate(labels)", labels, LABELS)
        with evaluating(self.net), torch.enable_grad(), using(streams=(), observers=()):
            fisher = fisher_diagonal(self.net, batches, labels, forward or self.net, loss)
        for name, parameter in self.net.named_parameters():
            if name not in fisher:
                continue
            new, now = fisher[name], parameter.detach().to(fisher[name].dtype, copy=True)
            if name in self.importance:
                old, anchor = self._fitted(name, parameter)
                if self.online:
                    new = new + self.decay * old
                else:
                    pull = torch.where(old > 0, old / (old + new), 0)
                    self._floor += (pull * new * (anchor - now).square()).sum().item()
                    new, now = old + new, now.lerp(anchor, pull)
            self.importance[name], self.anchors[name] = new, now

    def after_task(self, trainer: Trainer, task: Task) -> None:
        chosen = task.train.take(
            torch.randperm(len(task.train), generator=torch.Generator().manual_seed(0))[: self.samples]
        )
        self.consolidate(chosen.batches(trainer.batch_size), forward=lambda x: trainer.predict(x, task))
