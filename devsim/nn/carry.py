"""Carry the neurons' state from one forward pass to the next."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from torch import Tensor, nn

from devsim.errors import DevsimError, quote
from devsim.nn.context import Passes, TimeLayer, joining


@dataclass
class Slot:
    """What one use of one layer has carried so far."""

    state: Tensor | None = None
    steps: int = 0


class Stream:
    """The state that a `carry` block holds."""

    def __init__(self, net: nn.Module, single_step: bool) -> None:
        self.single_step = single_step
        self.passes = Passes(net)
        self.slots: dict[tuple[nn.Module, int], Slot] = {}

    def slot(self, layer: nn.Module) -> Slot:
        """Return the slot for this use of `layer` in the current pass."""
        return self.slots.setdefault((layer, self.passes.use(layer)), Slot())

    def detach(self) -> None:
        """Keep the state but cut its graph, so that the next backward pass stops here."""
        for slot in self.slots.values():
            slot.state = None if slot.state is None else slot.state.detach()

    def reset(self) -> None:
        """Return every layer to rest."""
        self.slots.clear()


@contextmanager
def carry(net: nn.Module, single_step: bool = False) -> Iterator[Stream]:
    """Within the block, every layer of `net` continues from where the last forward pass left it.

    With `single_step`, a pass is one time step on [B, ...], with no time axis.
    """
    if not isinstance(net, nn.Module) or not any(isinstance(module, TimeLayer) for module in net.modules()):
        raise DevsimError(f"carry: got {quote(net)}. Pass the torch module that contains the Neurons.")
    stream = Stream(net, single_step)
    with stream.passes.counting(), joining("streams", stream):
        yield stream
