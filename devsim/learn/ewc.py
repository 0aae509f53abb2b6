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
    """Elastic weight consolidation: protects earlier tasks by pulling the weights that they need back into place.

    The loss gains the penalty `strength` / 2 × Σ F (w − anchor)² for each finished task. The anchor is the weight's
    value after that task. F, the diagonal of the Fisher information, is its importance: the mean square of each
    sample's own gradient, whatever the batch size. The tasks' parabolas are stored as their sum, so the cost does
    not grow with their number.

    Pass it to `Trainer` as a hook. In a loop of your own, add `penalty()` to the loss, and call `consolidate` when
    a task ends. Weights are matched by name; a new one, or rows added at the end of a widened one, stay free until
    the next `consolidate`. `state_dict()` returns everything that it has stored.

    Args:
        net: The network to protect.
        strength: The penalty's factor, 0 or more. Choose it on validation data, in decades.
        online: Keep only the newest anchor, as in Schwarz et al. (2018).
        decay: With `online`, the factor from 0 to 1 on the old F after each task.
        samples: How many training samples F is measured on, as a hook.
        labels: `"model"` gives the true Fisher information, the exact expectation over the network's own class
            probabilities. `"data"` gives the empirical one, from the given labels, in one backward pass and not one
            for each class.

    Attributes:
        importance (dict[str, Tensor]): F for each parameter, by name, in the parameter's shape.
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
        """End a task: measure each weight's importance, in eval mode, and anchor the weight where it is.

        Linear and convolutional weights take one pass for a whole batch. Other parameters, and all of them under
        your own `loss`, take one pass for each sample.

        Args:
            batches: Pairs `(x, y)` of the task, with `x` as `[B, ...]` or `[T, B, ...]`.
            labels: `"model"` or `"data"`, in place of the constructor's.
            forward: A function to call in place of `net(x)`, such as `lambda x: net(x)[task]`, or one with your own
                `carry` loop.
            loss: A function `loss(output, y)`, in place of the cross-entropy.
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
                old, anchor = self._resized(name, parameter)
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
