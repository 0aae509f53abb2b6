"""A sequence of layers, trained in the memory of one chunk of time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from devsim.config.field import Field
from devsim.errors import DevsimError, check_choice, check_count
from devsim.nn.carry import Slot
from devsim.nn.encode import SpikeEncoder
from devsim.nn.recompute import ChunkedRun
from devsim.nn.time import Rate, TimeFirst, TimeSource, check_time_axis, repeated
from devsim.private_api.torch import tree_map_only

READOUTS = ("rate", "last", "leaky")


def summed_over_time(x: Tensor) -> Tensor:
    """In float32 at least: half precision cannot count a thousand spikes."""
    return x.sum(0, dtype=torch.promote_types(x.dtype, torch.float32))


class Chunked(TimeSource, nn.Sequential):
    """A sequence of layers that trains in the memory of a few time steps, with the exact gradient.

    It runs a chunk of steps at a time, and keeps only the neurons' states between chunks. The backward pass runs
    each chunk again, with the same random draws, buffers, modes and autocast, which costs one more forward pass.
    With both `repeat` and `readout`, no tensor is ever T steps long.

    The body may link time steps only through devsim's layers, and must take its random numbers from torch's
    global generator. A BatchNorm in training mode averages over one chunk and updates its statistics once for
    each, so its results change, and devsim warns. It is an error to put `Repeat`, `TimeFirst`, `Rate` or another
    `Chunked` inside, or to use a tensor that needs a gradient but is neither the input nor a parameter of the body.

    Args:
        *body: The layers, in order. Together they map `[t, B, ...]` to `[t, B, ...]`.
        chunk: The number of steps in a chunk.
        repeat: T, for a static input `[B, ...]`. The input is held for T steps, or goes to the `Poisson` or
            `Latency` encoder that the body starts with. Without it, the input is `[T, B, ...]`.
        readout: What to return, as `[B, ...]`, in place of all the steps: `"rate"` for their mean, `"last"` for
            the last one, or `"leaky"` for the final value of a leaky integrator that never fires.
        tau: The time constant of the `"leaky"` read-out, in steps.
    """

    tau: float | None = None  # also for networks that were pickled without one

    def __init__(
        self,
        *body: Any,
        chunk: int = 32,
        repeat: int | None = None,
        readout: str | None = None,
        tau: float | None = None,
    ) -> None:
        nn.Sequential.__init__(self, *body)
        self.chunk = check_count("Chunked(chunk)", chunk)
        self.steps = None if repeat is None else check_count("Chunked(repeat)", repeat)
        if readout is not None:
            check_choice("Chunked(readout)", readout, READOUTS)
        given = Field.of(tau, "Chunked", "tau")
        if (tau is None) == (readout == "leaky"):
            raise given.wrong("a time constant in steps, and only with readout='leaky'")
        self.readout, self.tau = readout, None if tau is None else given.quantity("1", positive=True)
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
            output = nn.Sequential.forward(self, x)
            if self.tau is None:
                return output
            return self._charged(self.stream().slot(self), self._faded(output.unsqueeze(0)), 1, x)
        self._check_body()
        if self.steps is None:
            check_time_axis("Chunked", x)
        steps = x.shape[0] if self.steps is None else self.begin_time()

        summed, retention = (
            (self._faded, self._retention()) if self.readout != "rate" else (summed_over_time, 1)
        )

        def call(inputs: Sequence[Tensor], count: int) -> Any:
            x = inputs[0] if self.steps is None or self._encodes() else repeated(inputs[0], count)
            output = nn.Sequential.forward(self, x)
            return tree_map_only(Tensor, summed, output) if self.readout else output

        run = ChunkedRun(
            self,
            call,
            steps,
            self.chunk,
            held=self.steps is not None,
            summed=bool(self.readout),
            retention=retention,
        )
        stream = self.stream()
        slot = stream.slot(self) if stream else Slot()
        output = run([x], slot.inner)
        if self.tau is not None:
            return self._charged(slot, output, steps, x)
        count = steps if self.readout == "rate" else 1
        return (
            tree_map_only(Tensor, lambda total: mean_of(total, count, x), output) if self.readout else output
        )

    def _retention(self) -> float:
        """The share of its value that the read-out keeps over one step."""
        return math.exp(-1 / self.tau) if self.tau else 0.0

    def _faded(self, x: Tensor) -> Tensor:
        """Return what the steps [t, B, ...] leave in an integrator that starts empty."""
        dtype, kept = torch.promote_types(x.dtype, torch.float32), self._retention()
        if not kept:
            return x[-1].to(dtype)
        ages = torch.arange(len(x) - 1, -1, -1, dtype=torch.float64)
        shares = ((1 - kept) * kept**ages).to(dtype).to(x.device)
        return (x * shares.view(-1, *[1] * (x.ndim - 1))).sum(0)

    def _charged(self, slot: Slot, added: Any, steps: int, x: Tensor) -> Tensor:
        """Add what is left from earlier passes under `carry`."""
        if not isinstance(added, Tensor):
            raise DevsimError("Chunked: readout='leaky' needs a body that returns one tensor.")
        slot.check_fits(added[None])
        slot.state = added[None] + (0 if slot.state is None else slot.state * self._retention() ** steps)
        return mean_of(slot.state[0], 1, x)

    def extra_repr(self) -> str:
        return f"chunk={self.chunk}, repeat={self.steps}, readout={self.readout!r}" + (
            f", tau={self.tau:g}" if self.tau else ""
        )


def mean_of(total: Tensor, steps: int, x: Tensor) -> Tensor:
    """Return a sum over time as a mean, in half precision again if the input `x` was."""
    if not total.is_floating_point():
        return total
    return (total / steps).to(x.dtype if x.is_floating_point() and x.itemsize < 4 else total.dtype)
