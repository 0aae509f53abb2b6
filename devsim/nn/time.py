"""Layers that add, fold and remove the time axis, which is always the first."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from devsim.errors import DevsimError, check_count, quote
from devsim.nn.context import TimeLayer, context
from devsim.private_api.torch import backward_hooks, is_replica


def check_time_axis(layer: str, x: Tensor, least: int = 3) -> None:
    if not isinstance(x, Tensor):
        raise DevsimError(f"{layer}: got {quote(type(x).__name__)}. Pass a torch tensor [T, B, ...].")
    if x.ndim < least or x.shape[0] == 0:
        raise DevsimError(
            f"{layer}: got shape {list(x.shape)}, but expected [T, B, ...]: time, batch, then the neurons. Put "
            "devsim.Repeat(T) in front, or run one step at a time in devsim.carry(net, single_step=True)."
        )


def held_source(x: Tensor) -> Tensor | None:
    """Return the tensor that `Repeat` made `x` from, so that gradients can skip the T copies."""
    if torch.compiler.is_compiling():
        return None
    source = getattr(x, "_devsim_held", None)
    watched = source is not None and (
        x.retains_grad or backward_hooks(x) or x.requires_grad != source.requires_grad
    )
    return None if watched or (x.is_leaf and x.requires_grad) else source


def repeated(x: Tensor, steps: int) -> Tensor:
    """[B, ...] to [steps, B, ...], as a view that remembers its source."""
    view = x.expand(steps, *x.shape)
    if not torch.compiler.is_compiling():
        view._devsim_held = x  # type: ignore[attr-defined]
    return view


class TimeSource(TimeLayer):
    """A layer that makes the time axis, of `steps` steps."""

    steps: int | None

    def begin_time(self) -> int:
        """Return how many steps to make in this pass."""
        if is_replica(self):
            context.made_time = True  # after DataParallel split the input, so time is whole
        stream = self.stream()
        return (stream and stream.window) or self.steps or 1


class Repeat(TimeSource):
    """Holds a static input for T steps: `[B, ...]` becomes `[T, B, ...]`, without a copy.

    Neurons straight after it send their gradient to its input, already summed over time. To see the gradient at
    each step, call `retain_grad()` on its output before the neurons run.

    Args:
        steps: T, the number of time steps.
    """

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = check_count("Repeat(steps)", steps)

    def forward(self, x: Tensor) -> Tensor:
        return x if self.single_step() else repeated(x, self.begin_time())

    def extra_repr(self) -> str:
        return f"steps={self.steps}"


class TimeFirst(TimeLayer):
    """Turns a batch of sequences `[B, T, ...]`, as data sets hold them, into `[T, B, ...]`, as layers take them.

    Make it the network's first layer. Under `carry`, each call gets the next piece `[B, t, ...]`, and a single
    step `[B, ...]` passes unchanged.
    """

    def forward(self, x: Tensor) -> Tensor:
        if self.single_step():
            return x
        if not isinstance(x, Tensor) or x.ndim < 3 or x.shape[1] == 0:
            came = f"shape {list(x.shape)}" if isinstance(x, Tensor) else quote(type(x).__name__)
            raise DevsimError(f"TimeFirst: got {came}. Pass sequences [B, T, C]: batch, time, then channels.")
        if is_replica(self):
            context.made_time = True
        return x.transpose(0, 1).contiguous()


def takes_sequences(net: nn.Module) -> bool:
    """Return whether axis 1 of the network's input is time."""
    return any(isinstance(module, TimeFirst) for module in net.modules())


def steps_of(net: nn.Module, x: Tensor) -> int | None:
    """Return the number of steps that `net` takes for the batch `x`; None if its layers do not say, or disagree."""
    lengths = {module.steps for module in net.modules() if isinstance(module, TimeSource) and module.steps}
    if takes_sequences(net) and x.ndim > 2:
        lengths.add(x.shape[1])
    return lengths.pop() if len(lengths) == 1 else None


class Rate(TimeLayer):
    """Takes the mean over this call's time steps: `[T, B, ...]` becomes `[B, ...]`, in spikes per step."""

    def forward(self, x: Tensor) -> Tensor:
        if self.single_step():
            return x
        check_time_axis("Rate", x)
        self.check_time_whole()
        # Unlike mean(), this gives its gradient as a view, with no T copies.
        return x.sum(0) / x.shape[0]


class PerStep(TimeLayer, nn.Sequential):
    """Applies ordinary modules, such as convolutions and pooling, to every step of `[T, B, ...]`.

    Pass the modules in order, as to `nn.Sequential`. None may be a devsim layer that needs the time axis.

    Time is merged with the batch, so in training mode a BatchNorm averages over time, batch and space. Run one
    step at a time, it averages over batch and space alone. In eval mode the two agree to rounding.
    """

    def forward(self, x: Tensor) -> Any:
        if self.single_step():
            return nn.Sequential.forward(self, x)
        check_time_axis("PerStep", x, least=2)
        return nn.Sequential.forward(self, x.flatten(0, 1)).unflatten(0, x.shape[:2])

    def add_module(self, name: str, module: nn.Module | None) -> None:
        inner = [
            type(m).__name__
            for m in (module.modules() if module is not None else ())
            if isinstance(m, TimeLayer)
        ]
        if inner:
            raise DevsimError(
                f"PerStep: got a {inner[0]}, which needs the time axis. Put it outside PerStep."
            )
        super().add_module(name, module)
