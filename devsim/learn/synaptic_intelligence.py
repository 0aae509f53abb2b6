"""Synaptic intelligence (Zenke, Poole and Ganguli 2017)."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from devsim.config.field import Field
from devsim.data.tasks import Task
from devsim.learn.anchors import Anchors
from devsim.learn.trainer import Trainer


class SynapticIntelligence(Anchors):
    """Protects earlier tasks with EWC's penalty, but measures each weight's importance during training.

    A weight's importance is the loss that its moves removed during a task, over the square of its net move plus
    `damping` (Zenke, Poole and Ganguli 2017). Pass it to `Trainer` as a hook.

    Args:
        net: The network to protect.
        strength: The penalty's factor, 0 or more. Choose it on validation data, in decades.
        damping: Keeps the importance finite for a weight that hardly moved; in units of a weight squared.
    """

    def __init__(self, net: nn.Module, strength: float, *, damping: float = 0.1) -> None:
        super().__init__(net, strength)
        self.damping = Field.of(damping, "SynapticIntelligence", "damping").quantity("1", positive=True)

    def before_task(self, trainer: Trainer, task: Task) -> None:
        self._start = {name: p.detach().clone() for name, p in self.net.named_parameters() if p.requires_grad}
        self._removed = {name: torch.zeros_like(start) for name, start in self._start.items()}

    @torch.no_grad()
    def before_step(self, trainer: Trainer, task: Task) -> None:
        self._before: list[tuple[str, Tensor, Tensor, Tensor]] = []
        for name, parameter in self.net.named_parameters():
            if (gradient := parameter.grad) is not None:
                if name in self.importance:  # the task's own loss counts, not this hook's penalty
                    importance, anchor = self._resized(name, parameter)
                    gradient = gradient.addcmul(importance, parameter - anchor, value=-self.strength)
                self._before.append((name, parameter, parameter.clone(), gradient.clone()))

    @torch.no_grad()
    def after_step(self, trainer: Trainer, task: Task, loss: float) -> None:
        for name, parameter, before, gradient in self._before:
            self._removed[name].addcmul_(gradient, before.sub_(parameter))

    @torch.no_grad()
    def after_task(self, trainer: Trainer, task: Task) -> None:
        for name, parameter in self.net.named_parameters():
            if name in self._start:
                new = self._removed[name].clamp_min(0) / (
                    (parameter - self._start[name]).square() + self.damping
                )
                old = self._resized(name, parameter)[0] if name in self.importance else 0
                self.importance[name], self.anchors[name] = old + new, parameter.clone()
