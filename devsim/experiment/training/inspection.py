"""Look inside a trained network: a membrane trace, a raster, and what each time step costs."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from devsim.data.tasks import Task
from devsim.experiment.training.network import first_steps
from devsim.learn.monitor import Monitor
from devsim.learn.trainer import Trainer
from devsim.nn.chunked import Chunked
from devsim.nn.context import using
from devsim.nn.modes import evaluating
from devsim.nn.neurons import Neurons
from devsim.nn.time import steps_of
from devsim.runs.folder import RunFolder

_TRACED_STEPS = 200


class _Inputs:
    """Keeps what each layer saw and did."""

    def __init__(self) -> None:
        self.calls: dict[Neurons, list[tuple[Tensor, Tensor]]] = {}

    def observe(self, layer: Neurons, x: Tensor, elapsed: int, scan: Callable[[], Any]) -> Any:
        result = scan()
        self.calls.setdefault(layer, []).append((x, result[0].flatten(1).cpu()))
        return result

    def joined(self) -> dict[Neurons, list[Tensor]]:
        """Return each layer's input [T, 1, ...] and spikes [T, neurons]."""
        return {
            layer: [torch.cat(parts) for parts in zip(*calls, strict=True)]
            for layer, calls in self.calls.items()
        }


def weight_sizes(net: nn.Module) -> dict[str, float]:
    """Return the root mean square of the weights in front of each layer of neurons."""
    weights = {
        name.removesuffix(".weight"): w for name, w in net.named_parameters() if name.endswith(".weight")
    }
    return {
        name: w.square().mean().sqrt().item()
        for name, w in weights.items()
        if re.search(r"(linear|conv)\d", name)
    }


def inspect_network(trainer: Trainer, task: Task, folder: RunFolder) -> dict[str, Any]:
    """Write monitor.csv, raster.csv and trace.csv, and return what the report needs beside them."""
    torch.manual_seed(0)
    x, _ = next(task.test.batches(trainer.batch_size))
    with Monitor(trainer.net) as monitor:
        trainer.predict(x, task)
    folder.write_table("monitor.csv", monitor.to_frame())

    net, heads = trainer.net, [] if task.head is None else [task.head]
    weight, steps = next(net.parameters()), min(steps_of(net, x) or _TRACED_STEPS, _TRACED_STEPS)
    with torch.no_grad(), evaluating(net), using(observers=(inputs := _Inputs(),)):
        first_steps(net, x[:1].to(weight), steps, *heads)
    seen = inputs.joined()
    names = {layer: name for name, layer in trainer.net.named_modules()}
    raster = [
        (names[layer], *place) for layer, (_, spikes) in seen.items() for place in spikes.nonzero().tolist()
    ]
    folder.write_table("raster.csv", pd.DataFrame(raster, columns=["layer", "step", "neuron"]))

    layer, (drive, spikes) = list(seen.items())[-1]
    neuron = int((spikes.mean(0) - 0.2).abs().argmin())  # one that shows both charging and firing
    folder.write_table("trace.csv", _trace(layer, drive, neuron))
    return {
        "layers": {names[each]: fired.shape[1] for each, (_, fired) in seen.items()},
        "traced": {"layer": names[layer], "neuron": neuron, "steps": len(drive)},
        "batch": len(x),
        "chunk": next((module.chunk for module in net.modules() if isinstance(module, Chunked)), None),
        "diagnosis": monitor.diagnosis(),
        "backend": layer.circuit.engine.backend_for(layer.backend, drive, layer.circuit.coefficients()),
        "learned": {names[each]: {n: each.describe()[n] for n in each.circuit.learned} for each in seen},
    }


@torch.no_grad()
def _trace(layer: Neurons, x: Tensor, neuron: int) -> pd.DataFrame:
    """Return one neuron's drive during each step, and its spike and states at the step's end, in SI."""
    circuit, rows, state = layer.circuit, [], None
    for x_t in x:
        spikes, state = layer.step(x_t, state)
        values = {"drive": circuit.drive(x_t), "spike": spikes}
        values |= {f"state.{name}": state[name] for name in layer.profile.model.states}
        rows.append({name: value.flatten()[neuron].item() for name, value in values.items()})
    table = pd.DataFrame(rows)
    table.insert(0, "time", (np.arange(len(x)) + 1) * circuit.dt)
    return table
