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
    """Return a table of what one inference costs, and what it asks of the drivers, with a row for each layer.

    The neurons are solved as under `accurate`. A neuron's energy is the integral of its model's `power` output.
    A synapse's is V² G `t_read` for every cell and reading, where V is `V_read` times the input. Drivers, biases,
    wiring and writing are left out, so the sum is a lower bound for a chip.

    | Column | Meaning | NaN if |
    | --- | --- | --- |
    | `layer`, `kind` | The module's name, and `neurons` or `synapses` | |
    | `energy` | Joules, as the mean over the samples | The model has no `power`, or the weights no cells |
    | `mean_power` | That over the duration of an inference, in watts | The same |
    | `spikes` | Their mean number | |
    | `synaptic_operations` | The mean number of times that a non-zero input meets a weight | |
    | `past_latch` | The share of the drives that are strong enough to hold the device on | |
    | `lowest_drive`, `highest_drive` | Over all samples, after clipping, in SI | It is no layer of neurons |
    | `peak_current` | The most that one driver delivers or takes back, in amperes | The model does not give it |
    | `reverse_biased` | The share of neurons that would have fired at the opposite polarity | See below |

    `peak_current` is the drive of a current source, `power` over the drive for a voltage source, and in a circuit
    the current of the driven source. `reverse_biased` counts a neuron if, on any sample, its spike condition would
    have held with the voltage turned round, as a real switch's does. It is 0 for a condition such as
    `abs(v) > V_th`, and NaN for one that reads no voltage or would then hold at rest. Peaks are taken at the
    solver's own steps, and on both sides of each event and change of drive.

    Args:
        net: The network. It runs in eval mode.
        x: A batch of its input, `[B, ...]` or `[T, B, ...]`.
        forward: A function of `x` to call in place of `net(x)`.
    """
    with metered(net) as meter:
        (forward or net)(x)
    return meter.to_frame(meter.run.batch)
