"""Spike rate and memory, for each layer and time step."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil
import torch
from torch import Tensor, nn

from devsim.compiler.probe import firing_range
from devsim.errors import DevsimError, quote
from devsim.learn.saved_tensors import SavedBytes
from devsim.nn.context import Passes, joining
from devsim.nn.neurons import Neurons
from devsim.physics.units import format_quantity

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("call", "layer", "step", "spike_rate", "neurons", "saved_bytes", "memory_bytes")
_process = functools.cache(psutil.Process)


class Monitor:
    """Logs every `Neurons` of `net` that runs inside the `with` block."""

    def __init__(self, net: nn.Module) -> None:
        modules = net.named_modules() if isinstance(net, nn.Module) else ()
        self._names = {layer: name or "neurons" for name, layer in modules if isinstance(layer, Neurons)}
        if not self._names:
            raise DevsimError(f"Monitor: got {quote(net)}. Pass the torch module that contains the Neurons.")
        self._passes = Passes(net)
        self._rows: list[tuple[Any, ...]] = []
        self._activity: dict[str, _Activity] = {}

    def __enter__(self) -> Monitor:
        self._open = ExitStack()
        self._open.enter_context(self._passes.counting())
        self._open.enter_context(joining("observers", self))
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def observe(self, layer: Neurons, x: Tensor, elapsed: int, scan: Callable[[], Any]) -> Any:
        """Run one call of a layer, and log it."""
        if layer not in self._names:
            return scan()
        use = self._passes.use(layer)
        name = self._names[layer] + (f"#{use + 1}" if use else "")
        with (saved := SavedBytes()):
            result = scan()
        if x.numel():
            rates = result[0].detach().flatten(1).mean(1, dtype=torch.float32).cpu().numpy()
            self._activity.setdefault(name, _Activity(layer)).add(x, rates)
            steps = elapsed + np.arange(len(rates))
            share = saved.total / len(rates)
            self._rows.append(
                (self._passes.count - 1, name, steps, rates, x[0].numel(), share, _memory(x.device))
            )
        return result

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each call, layer and step.

        `spike_rate` is the share of the `neurons` (batch included) that fired. `saved_bytes` is the
        step's share of what the layer kept for backward. `memory_bytes` is the process's resident
        memory, or the GPU's allocated memory, after the layer's call.
        """
        import pandas as pd

        counts = [len(row[2]) for row in self._rows]
        columns = zip(COLUMNS, zip(*self._rows, strict=True), strict=False)
        table = {name: np.concatenate(v) if np.ndim(v[0]) else np.repeat(v, counts) for name, v in columns}
        return pd.DataFrame(table, columns=list(COLUMNS))

    def diagnosis(self) -> str | None:
        """Name the first layer that never fired, or always did, and compare its drive with what it needs."""
        for name, activity in self._activity.items():
            if problem := activity.problem():
                return f"Layer {name!r} {problem}"
        return None


class _Activity:
    """One layer's firing and input over all its calls."""

    def __init__(self, layer: Neurons) -> None:
        self.layer = layer
        self.steps, self.spikes = 0, 0.0
        self.extremes = [np.inf, -np.inf]

    def add(self, x: Tensor, rates: np.ndarray) -> None:
        self.steps += len(rates)
        self.spikes += float(rates.sum(dtype=np.float64))
        low, high = (x[0] if x.stride(0) == 0 else x).detach().aminmax()
        self.extremes = [min(self.extremes[0], low.item()), max(self.extremes[1], high.item())]

    def problem(self) -> str | None:
        rate = self.spikes / self.steps
        if np.isnan(rate):
            return "gave NaN. Check its input and the learning rate."
        if 0 < rate < 0.95:
            return None
        circuit, profile = self.layer.circuit, self.layer.profile
        typical = profile.replace(**{name: value.median().item() for name, value in circuit.values().items()})
        drives = sorted(circuit.input_offset + circuit.input_scale * x for x in self.extremes)
        low, high = (format_quantity(drive, profile.model.input_unit, 3) for drive in drives)
        needed = ""
        if found := firing_range(typical):
            needed = f", and firing needs a steady {format_quantity(found[0], profile.model.input_unit, 3)}"
        state = "is silent" if rate == 0 else f"is saturated, firing at {rate:.0%} of its steps"
        return f"{state}: its drive was {low} to {high}{needed}. Scale the weights with devsim.initialize(net, x)."


def _memory(device: torch.device) -> int:
    return (
        torch.cuda.memory_allocated(device)
        if device.type == "cuda"
        else _process(os.getpid()).memory_info().rss
    )
