"""What EWC and synaptic intelligence share: a quadratic pull on each weight, by its importance."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from devsim.config.field import Field
from devsim.errors import DevsimError
from devsim.learn.trainer import Hook


class Anchors(Hook):
    """The penalty is strength / 2 * sum importance (w - anchor)^2."""

    def __init__(self, net: nn.Module, strength: float) -> None:
        given = Field.of(strength, type(self).__name__, "strength")
        self.net, self.strength = net, given.quantity("1")
        if self.strength < 0:
            raise given.wrong("0 or more")
        self.importance: dict[str, Tensor] = {}
        self.anchors: dict[str, Tensor] = {}
        self._floor = 0.0  # of several parabolas summed into one: their value at the common minimum

    def __repr__(self) -> str:
        return f"{type(self).__name__}(strength={self.strength:g})"

    def penalty(self) -> Tensor:
        """Return the term to add to the loss; 0 until a task has ended."""
        terms = []
        for name, parameter in self.net.named_parameters():
            if name in self.importance:
                importance, anchor = self._resized(name, parameter)
                terms.append(_Parabola.apply(parameter, anchor, importance))
        if not terms:
            return next(self.net.parameters(), torch.zeros(())).new_zeros((), requires_grad=True)
        return (torch.stack(terms).sum() + self._floor) * (self.strength / 2)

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

    def _resized(self, name: str, parameter: Tensor) -> tuple[Tensor, Tensor]:
        """Return the importance and anchor, following a parameter that moved or grew at its ends."""
        old = self.importance[name]
        dtype = torch.promote_types(parameter.dtype, torch.float32)
        if (old.shape, old.device, old.dtype) != (parameter.shape, parameter.device, dtype):
            if old.ndim != parameter.ndim or any(
                a > b for a, b in zip(old.shape, parameter.shape, strict=True)
            ):
                raise DevsimError(
                    f"{type(self).__name__}: {name} had shape {list(old.shape)} and now has {list(parameter.shape)}. "
                    f"A protected weight may only grow; to free it, delete .importance[{name!r}]."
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
