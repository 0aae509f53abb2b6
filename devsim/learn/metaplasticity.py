"""Metaplasticity, after Laborieux, Ernoult, Hirtzlin and Querlioz (2021), for weights that are not binary."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from devsim.config.field import Field
from devsim.data.tasks import Task
from devsim.errors import DevsimError, quote
from devsim.learn.trainer import Hook, Trainer


class Metaplasticity(Hook):
    """Protects earlier tasks by making a weight the harder to shrink the larger it has grown.

    It follows Laborieux et al. (2021), whose weights are binary. Each weight has a hidden one, h, which starts at
    the weight and takes the optimiser's updates. An update towards 0 is first multiplied by
    1 − tanh²(`strength` · h / s), where s is the root mean square of the layer's first weights. The weight follows
    h as far as ± `bound` · s. Beyond that only h grows, so the weight's cells get no more pulses.

    It needs neither a Fisher information nor the ends of tasks, and does not protect biases. Pass it to `Trainer`
    as a hook; in a loop of your own, call `attach(optimizer)` once.

    Args:
        net: The network to protect.
        strength: A plain number, 0 or more. Useful values are near 1.
        bound: The largest weight, in units of s. The default is near the range that pulsed cells have unless their
            `w_max` is given.
    """

    def __init__(self, net: nn.Module, strength: float, *, bound: float = 3.0) -> None:
        if not isinstance(net, nn.Module):
            raise DevsimError(f"Metaplasticity: got {quote(net)}. Pass the torch module, then the strength.")
        given = Field.of(strength, "Metaplasticity", "strength")
        self.net, self.strength = net, given.quantity("1")
        if self.strength < 0:
            raise given.wrong("0 or more")
        self.bound = Field.of(bound, "Metaplasticity", "bound").quantity("1", positive=True)
        self.hidden: dict[str, Tensor] = {}
        self.scales: dict[str, Tensor] = {}
        self._before: list[tuple[str, Tensor, Tensor]] = []
        self._optimizer: torch.optim.Optimizer | None = None
        self._handles: list[RemovableHandle] = []

    def attach(self, optimizer: torch.optim.Optimizer) -> None:
        """Act on every step of `optimizer` from now on, in place of the one attached before."""
        if optimizer is self._optimizer:
            return
        self.detach()
        # An optimiser's own hooks run before the global one that turns its step into pulses.
        self._optimizer, self._handles = (
            optimizer,
            [
                optimizer.register_step_pre_hook(self._note),
                optimizer.register_step_post_hook(self._attenuate),
            ],
        )

    def detach(self) -> None:
        """Leave the attached optimiser's steps as they are."""
        for handle in self._handles:
            handle.remove()
        self._optimizer, self._handles = None, []

    def before_step(self, trainer: Trainer, task: Task) -> None:
        self.attach(trainer.optimizer)

    def after_task(self, trainer: Trainer, task: Task) -> None:
        self.detach()

    def _note(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        stepped = {weight for group in optimizer.param_groups for weight in group["params"]}
        self._before = [
            (name, weight, weight.detach().clone())
            for name, weight in self.net.named_parameters()
            # Not by shape alone: the learned values of a channel's neurons are [C, 1, 1].
            if weight in stepped
            and weight.requires_grad
            and weight.ndim > 1
            and "weight" in name.split(".")[-1]
        ]

    @torch.no_grad()
    def _attenuate(self, *_: Any) -> None:
        for name, weight, before in self._before:
            hidden, scale = self._resized(name, before)
            update = weight.to(hidden.dtype) - before
            plasticity = 1 - torch.tanh(hidden * (self.strength / scale)).square()
            limit = self.bound * scale
            shown = hidden.clamp(-limit, limit)
            hidden += torch.where(update * hidden < 0, update * plasticity, update)
            # By the change, since cells never hold just what was asked, and chasing that would cost pulses.
            weight.copy_(before + (hidden.clamp(-limit, limit) - shown))
        self._before = []

    def _resized(self, name: str, weight: Tensor) -> tuple[Tensor, Tensor]:
        """Return the hidden weights and their scale, following a parameter that is new, moved, or grew at its ends."""
        dtype, old = torch.promote_types(weight.dtype, torch.float32), self.hidden.get(name)
        if old is None or (old.shape, old.device, old.dtype) != (weight.shape, weight.device, dtype):
            hidden = weight.to(dtype, copy=True)
            if old is None:
                size = hidden.square().mean().sqrt()
                self.scales[name] = torch.where(size > 0, size, 1 / math.sqrt(hidden[0].numel()))
            elif old.ndim == hidden.ndim and all(
                a <= b for a, b in zip(old.shape, hidden.shape, strict=True)
            ):
                hidden[tuple(map(slice, old.shape))] = old
            else:
                raise DevsimError(
                    f"Metaplasticity: {name} had shape {list(old.shape)} and now has {list(weight.shape)}. "
                    f"A protected weight may only grow; to free it, delete .hidden[{name!r}]."
                )
            self.hidden[name], self.scales[name] = hidden, self.scales[name].to(hidden)
        return self.hidden[name], self.scales[name]

    def state_dict(self) -> dict[str, Tensor]:
        """Return the hidden weights and their scales."""
        stores = {"hidden": self.hidden, "scale": self.scales}
        return {f"{kind}.{name}": value for kind, store in stores.items() for name, value in store.items()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.hidden, self.scales = (
            {key.removeprefix(kind): value.clone() for key, value in state.items() if key.startswith(kind)}
            for kind in ("hidden.", "scale.")
        )

    def __getstate__(self) -> dict[str, Any]:
        """A copied optimiser loses its hooks, so a copy starts detached."""
        return vars(self) | {"_optimizer": None, "_handles": []}
