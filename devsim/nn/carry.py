"""Carry the neurons' state from one forward pass to the next."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

from torch import Tensor, nn

from devsim.errors import DevsimError, quote
from devsim.nn.context import Passes, TimeLayer, joining


@dataclass
class Slot:
    """What one use of one layer has carried so far."""

    state: Tensor | None = None  # [states, B, ...]
    steps: int = 0
    inner: Slots = field(default_factory=dict)  # of a layer that runs others in chunks

    def detach(self) -> None:
        self.state = None if self.state is None else self.state.detach()
        for slot in self.inner.values():
            slot.detach()

    def check_fits(self, x: Tensor) -> None:
        """Refuse input [T, B, ...] that the state would have to be broadcast to."""
        if self.state is not None and self.state.shape[1:] != x.shape[1:]:
            raise DevsimError(
                f"carry: the state has shape {list(self.state.shape[1:])}, but a step of this input has shape "
                f"{list(x.shape[1:])}. Open a new block for each batch, or call stream.reset()."
            )


Slots = dict[tuple[nn.Module, int], Slot]


class Stream:
    """The state that a `carry` block holds. Layers that make a time axis make `window` steps, if it is set."""

    def __init__(
        self, net: nn.Module, single_step: bool = False, window: int | None = None, slots: Slots | None = None
    ) -> None:
        self.single_step, self.window = single_step, window
        self.passes = Passes(net)
        self.slots = {} if slots is None else slots

    @contextmanager
    def opened(self) -> Iterator[Stream]:
        with self.passes.counting(), joining("streams", self):
            yield self

    def slot(self, layer: nn.Module) -> Slot:
        """Return the slot for this use of `layer` in the current pass."""
        return self.slots.setdefault((layer, self.passes.use(layer)), Slot())

    def detach(self) -> None:
        """Keep the state but cut its graph, so that the next backward pass stops here."""
        for slot in self.slots.values():
            slot.detach()

    def reset(self) -> None:
        """Return every layer to rest."""
        self.slots.clear()


def check_spiking(where: str, net: object) -> None:
    if not isinstance(net, nn.Module) or not any(isinstance(module, TimeLayer) for module in net.modules()):
        raise DevsimError(f"{where}: got {quote(net)}. Pass the torch module that contains the Neurons.")


def carry(net: nn.Module, single_step: bool = False) -> AbstractContextManager[Stream]:
    """Within a `with` block, let every layer continue from where the last pass left it, and not from rest.

    A pass is an outermost call of `net` or of a module in it. Call `net(x)`, since `net.forward(x)` is not seen
    as one. A layer that is used twice in a pass has two states. The input's shape must stay the same, so open a
    new block for each batch. A block belongs to the thread that opened it.

    Args:
        net: The module that contains the `Neurons`.
        single_step: If true, each pass is one time step, and tensors are `[B, ...]`, with no time axis.

    Returns:
        The block. In `with carry(net) as stream`, `stream.detach()` keeps the states but stops later gradients
            there, and `stream.reset()` returns every layer to rest.
    """
    check_spiking("carry", net)
    return Stream(net, single_step).opened()
