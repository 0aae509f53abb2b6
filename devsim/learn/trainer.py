"""A small training loop with hooks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from devsim.data.tasks import Task
from devsim.errors import DevsimError, check_choice, check_count
from devsim.learn.eligibility import eligibility
from devsim.nn.carry import carry
from devsim.nn.modes import evaluating
from devsim.nn.time import TimeSource

GRADIENTS = ("full", "truncated", "eligibility")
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
    """Trains `net` on one task after another, with a new `optimizer(parameters)` for each.

    `gradient` is "full" (backpropagation through time), "truncated" (the graph is cut every `window`
    steps) or "eligibility" (forward in time). The last two take the loss of each window or step,
    and still make one update for each batch.
    """

    def __init__(
        self,
        net: nn.Module,
        hooks: Sequence[Hook] = (),
        *,
        optimizer: OptimizerFactory = functools.partial(torch.optim.Adam, lr=1e-3),  # noqa: B008
        loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.cross_entropy,
        batch_size: int = 64,
        seed: int = 0,
        gradient: str = "full",
        window: int = 8,
    ) -> None:
        if isinstance(optimizer, torch.optim.Optimizer):
            raise DevsimError(
                "Trainer: got an optimiser. Pass what makes one: lambda p: torch.optim.Adam(p, 1e-3)."
            )
        self.net, self.hooks, self.make_optimizer, self.loss = net, list(hooks), optimizer, loss
        self.batch_size = check_count("Trainer(batch_size)", batch_size)
        check_choice("Trainer(gradient)", gradient, GRADIENTS)
        self.gradient, self.window = gradient, check_count("Trainer(window)", window)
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
        loss = self._backward(task, x, y)
        penalty = sum(hook.penalty() for hook in self.hooks)
        if isinstance(penalty, Tensor) and penalty.requires_grad:
            penalty.backward()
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

    def _backward(self, task: Task, x: Tensor, y: Tensor) -> Tensor:
        """Add the gradient of the batch's loss to the weights, and return that loss."""

        def part(share: float) -> Tensor:
            logits = self.predict(x, task)
            loss = self.loss(logits, y.to(logits.device)) * share
            loss.backward()
            return loss.detach()

        if self.gradient == "full":
            return part(1)
        lengths = {
            module.steps for module in self.net.modules() if isinstance(module, TimeSource) and module.steps
        }
        if len(lengths) != 1:
            raise DevsimError(
                f"Trainer: a {self.gradient} gradient needs one T. Give the network one Repeat or encoder."
            )
        steps, total = lengths.pop(), torch.zeros(())
        window = self.window if self.gradient == "truncated" else 1
        with carry(self.net) if self.gradient == "truncated" else eligibility(self.net) as stream:
            for begin in range(0, steps, window):
                stream.window = min(window, steps - begin)
                total = total + part(stream.window / steps)
                stream.detach()
        return total

    def evaluate(self, task: Task, part: str = "test") -> float:
        """Return the share of right answers on the task's "test", "validation" or "train" samples."""
        check_choice("evaluate(part)", part, ("test", "validation", "train"))
        samples, right = getattr(task, part), 0
        with torch.no_grad(), evaluating(self.net):
            for x, y in samples.batches(self.batch_size):
                logits = self.predict(x, task).cpu()
                if logits.isnan().any():
                    raise DevsimError(
                        f"task {task.name!r}: the output is NaN. Check the data and the weights."
                    )
                right += int((logits.argmax(1) == y).sum())
        return right / len(samples)
