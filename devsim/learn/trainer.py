"""A small training loop with hooks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from devsim.errors import DevsimError, check_choice, check_count
from devsim.learn.tasks import Task
from devsim.nn.modes import evaluating

OptimizerFactory = Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]


class Hook:
    """Subclass it and override what you need. `Trainer` calls each method on all its hooks, in order."""

    def before_task(self, trainer: Trainer, task: Task) -> None:
        """Called before the optimiser is made, so a hook may add parameters."""

    def penalty(self) -> Tensor | float:
        """Return a term to add to every batch's loss."""
        return 0.0

    def before_step(self, trainer: Trainer, task: Task) -> None:
        """Called when the gradients are ready."""

    def after_step(self, trainer: Trainer, task: Task, loss: float) -> None:
        """`loss` is the batch's, without penalties."""

    def after_epoch(self, trainer: Trainer, task: Task, loss: float) -> None:
        """`loss` is the mean over the epoch's samples, without penalties."""

    def after_task(self, trainer: Trainer, task: Task) -> None:
        """Called after the task's last epoch."""


class Trainer:
    """Trains `net` on one task after another, with a new `optimizer(parameters)` for each."""

    def __init__(
        self,
        net: nn.Module,
        hooks: Sequence[Hook] = (),
        *,
        optimizer: OptimizerFactory = functools.partial(torch.optim.Adam, lr=1e-3),  # noqa: B008
        loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.cross_entropy,
        batch_size: int = 64,
        seed: int = 0,
    ) -> None:
        if isinstance(optimizer, torch.optim.Optimizer):
            raise DevsimError(
                "Trainer: got an optimiser. Pass what makes one: lambda p: torch.optim.Adam(p, 1e-3)."
            )
        self.net, self.hooks, self.make_optimizer, self.loss = net, list(hooks), optimizer, loss
        self.batch_size = check_count("Trainer(batch_size)", batch_size)
        self.generator = torch.Generator().manual_seed(seed)

    def predict(self, x: Tensor, task: Task) -> Tensor:
        """Return the logits [B, classes] for a batch of `task`."""
        weight = next(self.net.parameters())
        x = x.to(weight.device, weight.dtype)
        return self.net(x) if task.head is None else self.net(x, task.head)

    def fit(self, task: Task, epochs: int = 1) -> None:
        check_count("fit(epochs)", epochs)
        for hook in self.hooks:
            hook.before_task(self, task)
        self.optimizer = self.make_optimizer(self.net.parameters())
        self.net.train()
        for _ in range(epochs):
            batches = task.train.batches(self.batch_size, self.generator)
            mean = sum(self._step(task, x, y) * len(y) for x, y in batches) / len(task.train)
            for hook in self.hooks:
                hook.after_epoch(self, task, mean)
        for hook in self.hooks:
            hook.after_task(self, task)

    def _step(self, task: Task, x: Tensor, y: Tensor) -> float:
        self.optimizer.zero_grad()
        logits = self.predict(x, task)
        loss = self.loss(logits, y.to(logits.device))
        sum((hook.penalty() for hook in self.hooks), loss).backward()  # type: ignore[union-attr]
        if not math.isfinite(value := loss.item()):
            raise DevsimError(
                f"task {task.name!r}: the loss is {value}. Check the data, or lower the learning rate."
            )
        for hook in self.hooks:
            hook.before_step(self, task)
        self.optimizer.step()
        for hook in self.hooks:
            hook.after_step(self, task, value)
        return value

    def evaluate(self, task: Task, part: str = "test") -> float:
        """Return the share of right answers on the task's "test", "validation" or "train" samples."""
        check_choice("evaluate(part)", part, ("test", "validation", "train"))
        samples, right = getattr(task, part), 0
        with torch.no_grad(), evaluating(self.net):
            for x, y in samples.batches(max(self.batch_size, 128)):
                logits = self.predict(x, task).cpu()
                if logits.isnan().any():
                    raise DevsimError(
                        f"task {task.name!r}: the output is NaN. Check the data and the weights."
                    )
                right += int((logits.argmax(1) == y).sum())
        return right / len(samples)
