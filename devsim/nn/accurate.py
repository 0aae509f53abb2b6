"""Run a network's neurons by the accurate solver, in place of the fixed step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from devsim.analysis.time_step import window_of
from devsim.errors import DevsimError
from devsim.nn.carry import check_spiking
from devsim.nn.context import joining, using
from devsim.nn.neurons import Neurons
from devsim.solver.solve import solver_of

_TOLERANCE = 1e-6


class AccurateRun:
    """`totals[layer]` sums joules ("energy"), "spikes", "neuron_steps", and those of them "past_latch"."""

    def __init__(self, net: nn.Module) -> None:
        self._layers = {module for module in net.modules() if isinstance(module, Neurons)}
        self.totals: dict[Neurons, Counter[str]] = {}
        self.batch = 1  # of the last call
        self._past: dict[Neurons, tuple[Tensor, dict[str, Any]]] = {}

    @torch.compiler.disable
    def observe(self, layer: Neurons, x: Tensor, elapsed: int, scan: Callable[[], Any]) -> Any:
        if layer not in self._layers or x.numel() == 0:
            return scan()
        # A call that continues an earlier one solves from the start again, so that no pending event is lost.
        whole, counted = x.detach(), dict[str, Any]()
        if elapsed:
            before, counted = self._past.get(layer, (whole[:0], counted))
            if len(before) != elapsed:
                raise DevsimError(
                    "accurate: a layer goes on from steps that it did not see. Open carry inside accurate."
                )
            whole = torch.cat([before, whole])
        counts, figures = _solve(layer, whole)
        self._past[layer], self.batch = (whole, figures), x.shape[1]
        totals = self.totals.setdefault(layer, Counter())
        totals.update({name: value - counted.get(name, 0) for name, value in figures.items()})
        return (counts[elapsed:] > 0).to(x), scan()[1]


def _solve(layer: Neurons, x: Tensor) -> tuple[Tensor, dict[str, Any]]:
    """Return the spikes within each step, shaped like `x`, and the totals."""
    circuit, solver = layer.circuit, solver_of(layer.profile.model)
    drives = circuit.drive(x.cpu().double().flatten(1).T.contiguous().numpy())
    values = {name: value.detach().cpu() for name, value in circuit.values().items()}
    spread: dict[str, Any] = {
        name: v.expand(x.shape[1:]).flatten().numpy() if v.ndim else v.item() for name, v in values.items()
    }

    def part(rows: np.ndarray) -> tuple[np.ndarray, float]:
        these = {name: value[rows] if np.ndim(value) else value for name, value in spread.items()}
        outcome, counts = solver.staircases(these, drives[rows], circuit.dt, _TOLERANCE)
        if (failed := np.flatnonzero(outcome.summaries["status"])).size:
            raise DevsimError(
                f"accurate: a neuron of {layer.profile.name!r}: {solver.failure(outcome, failed[0])}"
            )
        return counts, float(outcome.energy.sum())

    with ThreadPoolExecutor(threads := torch.get_num_threads()) as pool:
        found = list(pool.map(part, np.array_split(np.arange(len(drives)), min(threads, len(drives)))))
    counts, window = np.concatenate([counts for counts, _ in found]), window_of(layer.profile)
    figures = {
        "energy": sum(energy for _, energy in found),
        "spikes": int(counts.sum()),
        "neuron_steps": counts.size,
    }
    figures["past_latch"] = int((drives > window.latch).sum()) if window else 0
    return torch.from_numpy(counts.T).reshape(x.shape), figures


@contextmanager
def accurate(net: nn.Module) -> Iterator[AccurateRun]:
    """Within the block, the neurons of `net` are solved with located events, from rest and without gradients.

    Each holds its drive for a step, and gives 1 if it fired within it. Threshold noise is left out.
    """
    check_spiking("accurate", net)
    with torch.no_grad(), using(unchunked=True), joining("observers", run := AccurateRun(net)):
        yield run
