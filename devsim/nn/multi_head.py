"""Networks for streams of tasks."""

from __future__ import annotations

from collections.abc import Iterable

from torch import Tensor, nn

from devsim.errors import DevsimError


class MultiHead(nn.Module):
    """A shared `body` with one output module for each task. Append to `heads` for a new task."""

    def __init__(self, body: nn.Module, heads: Iterable[nn.Module]) -> None:
        super().__init__()
        self.body = body
        self.heads = nn.ModuleList(heads)

    def forward(self, x: Tensor, head: int | None = None) -> Tensor | list[Tensor]:
        """Return one head's output, or a list of them all."""
        if head is not None and not 0 <= head < len(self.heads):
            raise DevsimError(
                f"MultiHead: got head {head}, but it has {len(self.heads)}. Append one to .heads."
            )
        features = self.body(x)
        return [each(features) for each in self.heads] if head is None else self.heads[head](features)
