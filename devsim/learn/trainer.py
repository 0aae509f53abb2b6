"""A small training loop with hooks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from devsim.data.loaders import task_of
from devsim.data.tasks import Task
from devsim.errors import DevsimError, check_choice, check_count, warn_once
from devsim.learn.eligibility import eligibility
from devsim.nn.carry import carry
from devsim.nn.context import TimeLayer, using
from devsim.nn.modes import evaluating
from devsim.nn.time import TimeSource, steps_of, takes_sequences

GRADIENTS = ("full", "truncated", "eligibility")
_RUNAWAY = (
    "A device's own state can also run away in fixed steps: write its rate as (target - x) / tau, "
    "with a bounded target."
)

OptimizerFactory = Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]
Data = Task | Dataset[Any] | DataLoader[Any] | tuple[Any, Any]


class Hook:
    """Code that `Trainer` calls at fixed points of its loop. Subclass it, and override the methods that you need.

    The methods get the trainer, whose network is `trainer.net`, and the current `Task`. Data that was not given
    as a `Task` arrives as one with only `train` samples, and with `classes` of 0. Hooks are called in their order.
    """

    def before_task(self, trainer: Trainer, task: Task) -> None:
        """Called in training mode, before the optimiser is made: a hook may add parameters, or freeze a layer."""

    def penalty(self) -> Tensor | float:
        """Return a term to add to every batch's loss."""
        return 0.0

    def before_step(self, trainer: Trainer, task: Task) -> None:
        """Called when a batch's gradients are ready, before the weights change."""

    def after_step(self, trainer: Trainer, task: Task, loss: float) -> None:
        """Called after the weights have changed. `loss` is the batch's, without penalties."""

    def after_epoch(self, trainer: Trainer, task: Task, loss: float) -> None:
        """Called after each pass through the samples. `loss` is the mean over them, without penalties."""

    def after_task(self, trainer: Trainer, task: Task) -> None:
        """Called after the task's last epoch."""


class Trainer:
    """Trains a classifier on one task after another, and measures its accuracy.

    Batches reach the network with the samples first. For sequences `[B, T, ...]`, begin the network with
    `TimeFirst`; one that would take the batch for time is refused.

    Args:
        net: A module from samples `[B, ...]` to the classes' scores (logits), `[B, classes]`.
        hooks: `Hook` objects, such as `EWC`, that take part in the loop.
        optimizer: A function from the parameters to a torch optimiser, which is called anew for each task. The
            default is Adam with a learning rate of 0.001.
        loss: A function of the logits and the labels. The default is the cross-entropy.
        batch_size: The number of samples for each update of the weights.
        seed: The seed of the order in which samples come.
        gradient: `"full"` is exact backpropagation through time. `"truncated"` cuts it every `window` steps, and
            `"eligibility"` works forward in time, as `devsim.eligibility` does. These two take a loss on every
            window or step, and still make one update for each batch.
        window: The number of time steps that a truncated gradient reaches back.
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
        """Return the logits `[B, classes]` for the samples `x`, from the head of `task` if it has one."""
        weight = next(self.net.parameters())
        x = x.to(weight.device, weight.dtype)
        return self.net(x) if task.head is None else self.net(x, task.head)

    def fit(self, task: Data, epochs: int = 1) -> None:
        """Train on one task. The network is put in training mode before the hooks run.

        Args:
            task: A `Task`, whose training samples are used. Or a torch `Dataset`, a `DataLoader` or arrays
                `(x, y)`, of which every sample is used, with its label as it is. A data set is read anew in each
                epoch, and a loader keeps its own batch size, sampler and workers.
            epochs: The number of passes through the samples.
        """
        task = task_of("Trainer.fit", task, "train")
        check_count("fit(epochs)", epochs)
        self.net.train()  # before the hooks, which may freeze a layer
        for hook in self.hooks:
            hook.before_task(self, task)
        self.optimizer = self.make_optimizer(self.net.parameters())
        for _ in range(epochs):
            batches = self._batches(task, "train", self.generator)
            losses = [(self._step(task, x, y), len(y)) for x, y in batches]
            mean = sum(loss * count for loss, count in losses) / sum(count for _, count in losses)
            for hook in self.hooks:
                hook.after_epoch(self, task, mean)
        for hook in self.hooks:
            hook.after_task(self, task)

    def _batches(
        self, task: Task, part: str, generator: torch.Generator | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        count = 0
        for x, y in getattr(task, part).batches(self.batch_size, generator):
            if not count and len(y):
                self._check_axes(task, x)
            count += len(y)
            if len(y):
                yield x, y
        if not count:
            raise DevsimError(
                f"task {task.name!r}: got no {part} sample. Give data that has some, and can be read again."
            )

    def _check_axes(self, task: Task, x: Tensor) -> None:
        """Neurons that take the batch for time raise nothing, and with T equal to B neither does the loss."""
        timed = [module for module in self.net.modules() if isinstance(module, TimeLayer)]
        if x.ndim < 3 or not timed or takes_sequences(self.net):
            return
        if any(isinstance(module, TimeSource) and module.steps for module in timed):
            if task.sequential:
                warn_once(
                    "Trainer: the samples are sequences, but the network holds each as one static input. Put "
                    "devsim.TimeFirst() in place of its Repeat or encoder."
                )
            return
        few = x[[0] * (3 if x.shape[1] == 2 else 2)]
        with torch.no_grad(), evaluating(self.net), torch.random.fork_rng(), using(streams=(), observers=()):
            output = self.predict(few, task)
        if isinstance(output, Tensor) and output.shape[:1] == x.shape[1:2]:
            raise DevsimError(
                f"Trainer: the network takes axis 0 for time, but batches are [B, T, ...] = {list(x.shape)}. Begin "
                "it with devsim.TimeFirst(), and end its steps with a read-out such as devsim.Rate()."
            )

    def _step(self, task: Task, x: Tensor, y: Tensor) -> float:
        self.optimizer.zero_grad()
        loss = self._backward(task, x, y)
        penalty = sum(hook.penalty() for hook in self.hooks)
        if isinstance(penalty, Tensor) and penalty.requires_grad:
            penalty.backward()
        if not math.isfinite(value := loss.item()):
            raise DevsimError(
                f"task {task.name!r}: the loss is {value}. Check the data, or lower the learning rate. "
                f"{_RUNAWAY}"
            )
        for hook in self.hooks:
            hook.before_step(self, task)
        self.optimizer.step()
        for hook in self.hooks:
            hook.after_step(self, task, value)
        return value

    def _backward(self, task: Task, x: Tensor, y: Tensor) -> Tensor:
        """Add the gradient of the batch's loss to the weights, and return that loss."""

        def part(x: Tensor, share: float) -> Tensor:
            logits = self.predict(x, task)
            loss = self.loss(logits, y.to(logits.device)) * share
            loss.backward()
            return loss.detach()

        if self.gradient == "full":
            return part(x, 1)
        if (steps := steps_of(self.net, x)) is None:
            raise DevsimError(
                f"Trainer: a {self.gradient} gradient needs one T. Give the network one Repeat, encoder or TimeFirst."
            )
        sequences, total = takes_sequences(self.net), torch.zeros(())
        window = self.window if self.gradient == "truncated" else 1
        with carry(self.net) if self.gradient == "truncated" else eligibility(self.net) as stream:
            for begin in range(0, steps, window):
                stream.window = min(window, steps - begin)
                now = begin if stream.single_step else slice(begin, begin + window)
                total = total + part(x[:, now] if sequences else x, stream.window / steps)
                stream.detach()
        return total

    def evaluate(self, task: Data, part: str = "test") -> float:
        """Return the share of right answers, from 0 to 1, in eval mode.

        Args:
            task: A `Task`; or a `Dataset`, a `DataLoader` or arrays `(x, y)`, of which every sample counts.
            part: Which samples of a `Task`: `"test"`, `"validation"` or `"train"`.
        """
        check_choice("evaluate(part)", part, ("test", "validation", "train"))
        task, right, count = task_of("Trainer.evaluate", task, part), 0, 0
        with torch.no_grad(), evaluating(self.net):
            for x, y in self._batches(task, part):
                logits = self.predict(x, task).cpu()
                if logits.isnan().any():
                    raise DevsimError(
                        f"task {task.name!r}: the output is NaN. Check the data and the weights. {_RUNAWAY}"
                    )
                if (answers := logits.argmax(1)).shape != y.shape or y.ndim != 1:
                    raise DevsimError(
                        f"task {task.name!r}: got logits {list(logits.shape)} for labels {list(y.shape)}. An accuracy "
                        "needs logits [B, classes] and class numbers [B]."
                    )
                right, count = right + int((answers == y.cpu()).sum()), count + len(y)
        return right / count
