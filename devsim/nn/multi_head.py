"""A network with an output layer for each task."""

from __future__ import annotations

from collections.abc import Iterable

from torch import Tensor, nn

from devsim.errors import DevsimError


class MultiHead(nn.Module):
    """A network for several tasks: one shared body, and for each task its own output layer, called a head.

    Args:
        body: The shared layers, from samples `[B, ...]` to features.
        heads: For each task, a module from those features to its classes' scores, `[B, classes]`. For a further
            task, append one to the attribute `heads`.
    """

    def __init__(self, body: nn.Module, heads: Iterable[nn.Module]) -> None:
        super().__init__()
        self.body = body
        self.heads = nn.ModuleList(heads)

    def forward(self, x: Tensor, head: int | None = None) -> Tensor | list[Tensor]:
        """Return the output of the head with that number, counted from 0. Without one, return a list of them all."""
        if head is not None and not 0 <= head < len(self.heads):
            raise DevsimError(
                f"MultiHead: got head {head}, but it has {len(self.heads)}. Append one to .heads."
            )
        features = self.body(x)
        return [each(features) for each in self.heads] if head is None else self.heads[head](features)
