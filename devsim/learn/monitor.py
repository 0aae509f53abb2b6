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
from devsim.nn.context import Passes, context, joining, passive
from devsim.nn.neurons import Neurons
from devsim.private_api.torch import in_backward

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("call", "layer", "step", "spike_rate", "neurons", "saved_bytes", "memory_bytes")
_process = functools.cache(psutil.Process)


@passive
class Monitor:
    """Logs the spike rate and memory of every layer of neurons, inside `with Monitor(net) as monitor:`.

    Steps that `Chunked` runs again for the backward pass are counted once.

    Args:
        net: The module that contains the `Neurons`.
        every: Keep only one in this many of each layer's steps.
        path: A new CSV file that takes the rows as they come, so that memory stays flat however long the run.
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
        """Return the log, with one row for each call, layer and step.

        | Column | Meaning |
        | --- | --- |
        | `call`, `step` | The forward pass and the time step, from 0. Under `carry`, steps count on |
        | `layer` | The module's name, with `#2` for a second use in one pass |
        | `spike_rate` | The share of the neurons that fired; NaN for a layer with an analogue `output` |
        | `neurons` | How many neurons that is a share of, the batch included |
        | `saved_bytes` | The step's share of what the layer kept for backward, measured by autograd's hooks |
        | `memory_bytes` | The process's resident memory, or the GPU's allocated memory, after the layer's call |
        """
        return self._log.to_frame()

    def diagnosis(self) -> str | None:
        """Return a sentence on the first layer that is silent or saturated, or None if there is no such layer.

        It compares the layer's drive with what firing needs. Saturated means firing at 95 % of the steps or more.
        """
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
