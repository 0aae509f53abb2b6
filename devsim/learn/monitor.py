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

from devsim.analysis.firing_range import firing_range, range_advice
from devsim.config.units import format_quantity
from devsim.errors import check_count
from devsim.learn.saved_tensors import SavedBytes
from devsim.learn.step_log import StepLog
from devsim.nn.carry import check_spiking
from devsim.nn.context import Passes, after_the_fact, context, joining
from devsim.nn.neurons import Neurons
from devsim.private_api.torch import in_backward

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("call", "layer", "step", "spike_rate", "neurons", "saved_bytes", "memory_bytes")
_process = functools.cache(psutil.Process)


@after_the_fact
class Monitor:
    """Logs every `Neurons` of `net` that runs inside the `with` block.

    `every=n` keeps each layer's every n-th step. With a `path`, rows go to that new CSV file as they
    come, so memory stays flat however long the run.
    """

    def __init__(self, net: nn.Module, *, every: int = 1, path: str | os.PathLike[str] | None = None) -> None:
        check_spiking("Monitor", net)
        self._names = {
            layer: name or "neurons" for name, layer in net.named_modules() if isinstance(layer, Neurons)
        }
        self._every, self._passes = check_count("Monitor(every)", every), Passes(net)
        self._activity: dict[str, _Activity] = {}
        self._log = StepLog(COLUMNS, path)

    def __enter__(self) -> Monitor:
        self._open = ExitStack()
        self._open.callback(self._log.flush)
        self._open.enter_context(self._passes.counting())
        self._open.enter_context(joining("observers", self))
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    @torch.compiler.disable
    def observe(self, layer: Neurons, x: Tensor, elapsed: int, scan: Callable[[], Any]) -> Any:
        """Run one call of a layer, and log it."""
        recomputed = in_backward()  # by checkpointing
        if layer not in self._names or x.numel() == 0 or recomputed:
            return scan()
        use = self._passes.use(layer)
        name = self._names[layer] + (f"#{use + 1}" if use else "")
        with (saved := SavedBytes()):
            spikes, last, *drives = result = scan()
        rates = spikes.detach().flatten(1).mean(1, dtype=torch.float32).cpu().numpy()
        activity = self._activity.setdefault(name, _Activity(layer))
        kept = np.arange(-activity.steps % self._every, len(rates), self._every)
        activity.add(drives[0] if drives else x, rates)
        rates = np.full_like(rates, np.nan) if layer.output else rates
        if len(kept):
            share = (saved.total + (last.nbytes if context.keeps_state else 0)) / len(rates)
            call, neurons = self._passes.count - 1, x[0].numel()
            self._log.add(
                len(kept), (call, name, elapsed + kept, rates[kept], neurons, share, _memory(x.device))
            )
        return result

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each call, layer and step.

        `spike_rate` is the share of the `neurons` (batch included) that fired; NaN for a layer with
        another `output`. `saved_bytes` is the
        step's share of what the layer kept for backward. `memory_bytes` is the process's resident
        memory, or the GPU's allocated memory, after the layer's call.
        """
        return self._log.to_frame()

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
        if 0 < rate < 0.95 or self.layer.output:
            return None
        circuit, profile = self.layer.circuit, self.layer.profile
        typical = circuit.typical_profile()
        drives = sorted(circuit.drive(x) for x in self.extremes)
        low, high = (format_quantity(drive, profile.model.input_unit, 3) for drive in drives)
        needed = ""
        if found := firing_range(typical):
            needed = f", and firing needs a steady {format_quantity(found[0], profile.model.input_unit, 3)}"
        state = "is silent" if rate == 0 else f"is saturated, firing at {rate:.0%} of its steps"
        if rate == 0 and (advice := range_advice(typical)):
            return f"{state}: {advice}"
        return f"{state}: its drive was {low} to {high}{needed}. Scale the weights with devsim.initialize(net, x)."


def _memory(device: torch.device) -> int:
    return (
        torch.cuda.memory_allocated(device)
        if device.type == "cuda"
        else _process(os.getpid()).memory_info().rss
    )
