"""Elastic weight consolidation (Kirkpatrick et al. 2017), and its online form (Schwarz et al. 2018)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from devsim.errors import DevsimError, check_choice, check_count
from devsim.learn.fisher import Forward, Loss, fisher_diagonal
from devsim.learn.tasks import Task
from devsim.learn.trainer import Hook, Trainer
from devsim.nn.context import using
from devsim.nn.modes import evaluating
from devsim.physics.field import Field

LABELS = ("model", "data")


class EWC(Hook):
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
        self.net, self.online, self.labels = net, online, labels
        self.samples = check_count("EWC(samples)", samples)
        check_choice("EWC(labels)", labels, LABELS)
        given = Field.of({"strength": strength, "decay": decay}, "EWC")
        self.strength, self.decay = given.get("strength").quantity("1"), given.get("decay").quantity("1")
        if self.strength < 0:
            raise given.get("strength").wrong("0 or more")
        if not 0 <= self.decay <= 1 or (self.decay != 1 and not online):
            raise given.get("decay").wrong("a share from 0 to 1, and only with online=True")
        self.importance: dict[str, Tensor] = {}
        self.anchors: dict[str, Tensor] = {}
        self._floor = 0.0  # the summed parabolas' value at their common minimum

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

    def penalty(self) -> Tensor:
        """Return the term to add to the loss; 0 before the first `consolidate`."""
        terms = []
        for name, parameter in self.net.named_parameters():
            if name in self.importance:
                importance, anchor = self._fitted(name, parameter)
                terms.append(_Parabola.apply(parameter, anchor, importance))
        if not terms:
            return next(self.net.parameters(), torch.zeros(())).new_zeros((), requires_grad=True)
        return (torch.stack(terms).sum() + self._floor) * (self.strength / 2)

    def after_task(self, trainer: Trainer, task: Task) -> None:
        chosen = task.train.take(
            torch.randperm(len(task.train), generator=torch.Generator().manual_seed(0))[: self.samples]
        )
        self.consolidate(chosen.batches(trainer.batch_size), forward=lambda x: trainer.predict(x, task))

    def state_dict(self) -> dict[str, Tensor]:
        """Return what has been consolidated, as tensors."""
        stores = {"importance": self.importance, "anchor": self.anchors}
        tensors = {f"{kind}.{name}": value for kind, store in stores.items() for name, value in store.items()}
        return tensors | {"floor": torch.tensor(self._floor, dtype=torch.float64)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.importance, self.anchors = (
            {key.removeprefix(kind): value.clone() for key, value in state.items() if key.startswith(kind)}
            for kind in ("importance.", "anchor.")
        )
        self._floor = state["floor"].item()

    def _fitted(self, name: str, parameter: Tensor) -> tuple[Tensor, Tensor]:
        """Return the importance and anchor, following a parameter that moved or grew at its ends."""
        old = self.importance[name]
        dtype = torch.promote_types(parameter.dtype, torch.float32)
        if (old.shape, old.device, old.dtype) != (parameter.shape, parameter.device, dtype):
            if old.ndim != parameter.ndim or any(
                a > b for a, b in zip(old.shape, parameter.shape, strict=True)
            ):
                raise DevsimError(
                    f"EWC: {name} had shape {list(old.shape)} and now has {list(parameter.shape)}. A protected "
                    f"weight may only grow; to free it, delete ewc.importance[{name!r}]."
                )
            for store in (self.importance, self.anchors):
                grown = torch.zeros_like(parameter, dtype=dtype)
                grown[tuple(map(slice, old.shape))] = store[name]
                store[name] = grown
        return self.importance[name], self.anchors[name]


class _Parabola(torch.autograd.Function):
    """sum F (w - anchor)^2, in a third of the passes over memory that autograd would make."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, anchor: Tensor, importance: Tensor) -> Tensor:
        distance = weight - anchor
        ctx.save_for_backward(force := importance * distance)
        return torch.dot(force.reshape(-1), distance.reshape(-1))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.saved_tensors[0] * (2 * gradient), None, None
