"""Energy, spikes and synaptic operations for each inference."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from devsim.engine.precision import in_float64
from devsim.nn.accurate import AccurateRun, Extremes, accurate
from devsim.nn.modes import evaluating
from devsim.nn.synapses import Synapses
from devsim.physics.roles import READING, roles_of
from devsim.private_api.torch import convolve

_EXTREMES = ("peak_current", "reverse_biased", "lowest_drive", "highest_drive")


class Meter:
    """Adds up what the layers of a network use, while its neurons are solved accurately."""

    def __init__(self, net: nn.Module, run: AccurateRun) -> None:
        self._names, self.run = {module: name for name, module in net.named_modules()}, run
        self._weights: dict[nn.Module, Counter[str]] = {}

    def weights_ran(self, layer: Any, inputs: tuple[Tensor, ...], _: Tensor) -> None:
        x = in_float64(inputs[0])

        def summed(x: Tensor, weight: Tensor) -> Any:
            weight = in_float64(weight)
            if isinstance(layer, nn.Linear):
                return (x @ weight.sum(0)).sum().item()
            return convolve(layer, x, weight.unflatten(0, (layer.groups, -1)).sum(1), None).sum().item()

        totals = self._weights.setdefault(layer, Counter())
        totals["synaptic_operations"] += summed((x != 0).double(), torch.ones_like(layer.weight))
        if _reads_cells(layer):
            volts, seconds = (
                layer.profile.parameters[roles_of(layer.profile.model)[role]] for role in READING
            )
            totals["energy"] += volts**2 * seconds * summed(x.square(), layer.conductances().sum(0))

    def to_frame(self, inferences: int) -> pd.DataFrame:
        """Return the table of `energy`, for all that ran: `inferences` samples."""
        rows = []
        longest = max((totals["seconds"] for totals in self.run.totals.values()), default=math.nan)
        for layer, name in self._names.items():
            if layer in self._weights:
                totals, kind, known = self._weights[layer], "synapses", _reads_cells(layer)
            elif layer in self.run.totals:
                neurons: Any = layer
                totals, kind, known = (
                    self.run.totals[neurons],
                    "neurons",
                    "power" in neurons.profile.model.outputs,
                )
            else:
                continue
            row = {
                "layer": name,
                "kind": kind,
                "energy": totals["energy"] / inferences if known else math.nan,
            }
            row |= {key: totals[key] / inferences for key in ("spikes", "synaptic_operations")}
            row["past_latch"] = totals["past_latch"] / max(totals["neuron_steps"], 1)
            row["mean_power"] = totals["energy"] / (totals["seconds"] or longest) if known else math.nan
            extremes = self.run.extremes[neurons] if kind == "neurons" else Extremes()
            rows.append(row | {key: getattr(extremes, key) for key in _EXTREMES})
        return pd.DataFrame(rows)


def _reads_cells(layer: nn.Module) -> bool:
    return isinstance(layer, Synapses) and set(READING) <= set(roles_of(layer.profile.model))


@contextmanager
def metered(net: nn.Module) -> Iterator[Meter]:
    with ExitStack() as stack, evaluating(net), accurate(net) as run:
        meter = Meter(net, run)
        for module in net.modules():
            if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
                stack.enter_context(module.register_forward_hook(meter.weights_ran))
        yield meter


def energy(net: nn.Module, x: Tensor, forward: Callable[[Tensor], Any] | None = None) -> pd.DataFrame:
    """Return a row for each layer of neurons or weights, as means over the batch `x` [B, ...] or [T, B, ...].

    `energy` is in joules: a neuron's `power` output, integrated by the accurate solver, or V² G t for every
    cell and reading; NaN for weights without cells. `past_latch` is the share of a layer's drives beyond the
    latch limit. `mean_power` is `energy` over the duration of an inference, in watts.

    Over all samples, for neurons: `peak_current` is the largest that one driver delivers or takes, in amperes;
    `reverse_biased` is the share that were taken past the negative of their threshold; `lowest_drive` and
    `highest_drive` are in SI. NaN stands where the model does not say. `forward` stands in for `net(x)`.
    """
    with metered(net) as meter:
        (forward or net)(x)
    return meter.to_frame(meter.run.batch)
