"""Run a network's neurons by the accurate solver, in place of the fixed step."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from devsim.analysis.electrical_stress import driver_current, reversed_margin
from devsim.analysis.oscillation_window import window_of
from devsim.compiler.roots import explicit
from devsim.errors import DevsimError
from devsim.nn.carry import check_spiking
from devsim.nn.context import Passes, joining, using
from devsim.nn.neurons import Neurons
from devsim.physics.expression import Node, apply, evaluate
from devsim.solver.solve import solver_of

_TOLERANCE = 1e-6


@dataclass
class Extremes:
    """Of one layer, over all the samples so far, in SI. NaN where the model does not say."""

    lowest_drive: float = math.nan
    highest_drive: float = math.nan
    peak_current: float = math.nan
    # For each use of the layer, which neurons a symmetric threshold would have tripped.
    reversed: dict[tuple[int, torch.Size], np.ndarray] = field(default_factory=dict)

    @property
    def reverse_biased(self) -> float:
        return float(np.concatenate([*self.reversed.values()]).mean()) if self.reversed else math.nan


class AccurateRun:
    """`totals[layer]` sums joules ("energy"), "spikes", "neuron_steps", those of them "past_latch", and the
    "seconds" of all samples. `extremes[layer]` has what does not add up.
    """

    def __init__(self, net: nn.Module) -> None:
        self._layers = {module for module in net.modules() if isinstance(module, Neurons)}
        self.totals: dict[Neurons, Counter[str]] = {}
        self.extremes: dict[Neurons, Extremes] = {}
        self.batch = 1  # of the last call
        self.passes = Passes(net)
        self._past: dict[tuple[Neurons, int], tuple[Tensor, dict[str, Any]]] = {}

    @torch.compiler.disable
    def observe(self, layer: Neurons, x: Tensor, elapsed: int, scan: Callable[[], Any]) -> Any:
        if layer not in self._layers or x.numel() == 0:
            return scan()
        # A call that continues an earlier one solves from the start again, so that no pending event is lost.
        whole, counted, use = x.detach(), dict[str, Any](), self.passes.use(layer)
        if elapsed:
            before, counted = self._past.get((layer, use), (whole[:0], counted))
            if len(before) != elapsed:
                raise DevsimError(
                    "accurate: a layer goes on from steps that it did not see. Open carry inside accurate."
                )
            whole = torch.cat([before, whole])
        output, figures = _solve(layer, whole, self.extremes.setdefault(layer, Extremes()), use)
        # A layer's further uses in a pass are further neurons, which run at the same time.
        figures["seconds"] = 0.0 if use else whole.shape[0] * whole.shape[1] * layer.circuit.dt
        self._past[layer, use], self.batch = (whole, figures), x.shape[1]
        totals = self.totals.setdefault(layer, Counter())
        totals.update({name: value - counted.get(name, 0) for name, value in figures.items()})
        return output[elapsed:].to(x.dtype).to(x.device), scan()[1]


def _probes(layer: Neurons, values: Mapping[str, Any]) -> dict[str, Node]:
    """Return what the solver is to watch, with the layer's output first."""
    model = layer.profile.model
    probes = {"output": model.reading(layer.output)} if layer.output else {}
    if current := driver_current(model):
        probes["current"] = current
    # If it would trip even at rest, as for a membrane at -65 mV, the threshold has no mirror image.
    if (turned := reversed_margin(model)) and np.all(evaluate(explicit(model).at_rest(turned), values) < 0):
        # Above 0 only where the model's own condition does not hold, so never for a symmetric one.
        probes["reversed"] = apply("min", turned, -model.spike_margin())
    return probes


def _solve(layer: Neurons, x: Tensor, extremes: Extremes, use: int) -> tuple[Tensor, dict[str, Any]]:
    """Return the layer's output, shaped like `x`, and the totals. Widen `extremes`."""
    circuit = layer.circuit
    drives = circuit.drive(x.cpu().double().flatten(1).T.contiguous().numpy())
    values = {name: value.detach().cpu() for name, value in circuit.values().items()}
    spread: dict[str, Any] = {
        name: v.expand(x.shape[1:]).flatten().numpy() if v.ndim else v.item() for name, v in values.items()
    }
    probes = _probes(layer, spread)
    solver = solver_of(layer.profile.model, tuple(probes.values()))

    def part(rows: np.ndarray) -> tuple[Any, ...]:
        these = {name: value[rows] if np.ndim(value) else value for name, value in spread.items()}
        outcome, counts = solver.staircases(these, drives[rows], circuit.dt, _TOLERANCE, bool(layer.output))
        if (failed := np.flatnonzero(outcome.summaries["status"])).size:
            raise DevsimError(
                f"accurate: a neuron of {layer.profile.name!r}: {solver.failure(outcome, failed[0])}"
            )
        return outcome.readings if layer.output else counts > 0, counts, outcome.energy, outcome.peaks

    with ThreadPoolExecutor(threads := torch.get_num_threads()) as pool:
        found = list(pool.map(part, np.array_split(np.arange(len(drives)), min(threads, len(drives)))))
    output, counts, energies, highest = map(np.concatenate, zip(*found, strict=True))
    peaks, window = dict(zip(probes, highest.T, strict=True)), window_of(layer.profile)

    extremes.lowest_drive = float(np.fmin(extremes.lowest_drive, drives.min()))
    extremes.highest_drive = float(np.fmax(extremes.highest_drive, drives.max()))
    if "current" in peaks:
        extremes.peak_current = float(np.fmax(extremes.peak_current, peaks["current"].max()))
    if "reversed" in peaks:
        tripped, place = (peaks["reversed"].reshape(x.shape[1], -1) > 0).any(0), (use, x.shape[2:])
        extremes.reversed[place] = tripped | extremes.reversed.get(place, False)
    figures = {
        "energy": float(energies.sum()),
        "spikes": int(counts.sum()),
        "neuron_steps": counts.size,
        "past_latch": int((drives > window.latch).sum()) if window else 0,
    }
    return torch.from_numpy(output.T).reshape(x.shape), figures


@contextmanager
def accurate(net: nn.Module) -> Iterator[AccurateRun]:
    """Within a `with` block, solve the neurons' equations with the accurate solver, in place of the fixed step.

    This tests whether a trained network would work as a circuit. Each neuron starts from rest and holds each
    drive for one step. It gives 1 if it fired within that step, or its `output` at the step's end. There are no
    gradients, and threshold noise is left out. Open any `carry` block inside this one.

    Args:
        net: The module that contains the `Neurons`.
    """
    check_spiking("accurate", net)
    run = AccurateRun(net)
    with torch.no_grad(), using(unchunked=True), run.passes.counting(), joining("observers", run):
        yield run
