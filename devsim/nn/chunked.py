"""A sequence of layers, trained in the memory of one chunk of time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from devsim.errors import DevsimError, check_choice, check_count
from devsim.nn.encode import SpikeEncoder
from devsim.nn.recompute import ChunkedRun
from devsim.nn.time import Rate, TimeFirst, TimeSource, check_time_axis, repeated
from devsim.private_api.torch import tree_map_only


def summed_over_time(x: Tensor) -> Tensor:
    """In float32 at least: half precision cannot count a thousand spikes."""
    return x.sum(0, dtype=torch.promote_types(x.dtype, torch.float32))


class Chunked(TimeSource, nn.Sequential):
    """The output and exact gradient of `body`, which maps [t, B, ...] to [t, B, ...].

    Only the states at every `chunk`-th step are kept; backward runs each chunk again.
    `repeat=T` takes a static input [B, ...] and holds it for T steps, or gives it to the spike encoder
    that `body` starts with. `readout="rate"` returns the mean over time, [B, ...].
    """

    def __init__(
        self, *body: Any, chunk: int = 32, repeat: int | None = None, readout: str | None = None
    ) -> None:
        nn.Sequential.__init__(self, *body)
        self.chunk = check_count("Chunked(chunk)", chunk)
        self.steps = None if repeat is None else check_count("Chunked(repeat)", repeat)
        if readout is not None:
            check_choice("Chunked(readout)", readout, ["rate"])
        self.readout = readout
        self._check_body()

    def __getitem__(self, index: Any) -> Any:
        """A slice is a plain sequence: `repeat` and `readout` belong to the whole."""
        return nn.Sequential(*list(self)[index]) if isinstance(index, slice) else super().__getitem__(index)

    def _encodes(self) -> bool:
        return self.steps is not None and isinstance(next(iter(self), None), SpikeEncoder)

    def _check_body(self) -> None:
        for module in list(self.modules())[2 if self._encodes() else 1 :]:
            if isinstance(module, TimeFirst):
                raise DevsimError(
                    "Chunked: got a TimeFirst inside, but chunks are cut first. Put it in front."
                )
            if isinstance(module, TimeSource | Rate):
                raise DevsimError(
                    f"Chunked: got a {type(module).__name__} inside, which would see one chunk and not the whole. "
                    "Pass repeat=T in place of Repeat, and readout='rate' in place of Rate."
                )

    def forward(self, x: Tensor) -> Any:
        if self.single_step():
            return nn.Sequential.forward(self, x)
        self._check_body()
        if self.steps is None:
            check_time_axis("Chunked", x)
        steps = x.shape[0] if self.steps is None else self.begin_time()

        def call(inputs: Sequence[Tensor], count: int) -> Any:
            x = inputs[0] if self.steps is None or self._encodes() else repeated(inputs[0], count)
            output = nn.Sequential.forward(self, x)
            return tree_map_only(Tensor, summed_over_time, output) if self.readout else output

        run = ChunkedRun(
            self, call, steps, self.chunk, held=self.steps is not None, summed=bool(self.readout)
        )
        stream = self.stream()
        output = run([x], stream.slot(self).inner if stream else {})
        return (
            tree_map_only(Tensor, lambda total: mean_of(total, steps, x), output) if self.readout else output
        )

    def extra_repr(self) -> str:
        return f"chunk={self.chunk}, repeat={self.steps}, readout={self.readout!r}"


def mean_of(total: Tensor, steps: int, x: Tensor) -> Tensor:
    """Return a sum over time as a mean, in half precision again if the input `x` was."""
    if not total.is_floating_point():
        return total
    return (total / steps).to(x.dtype if x.is_floating_point() and x.itemsize < 4 else total.dtype)
