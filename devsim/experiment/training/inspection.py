"""Look inside a trained network: a membrane trace, a raster, and what each time step costs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from devsim.data.tasks import Task
from devsim.experiment.training.first_weights import first_steps
from devsim.experiment.training.time_constants import learned_time_constants, summary
from devsim.learn.monitor import Monitor
from devsim.learn.trainer import Trainer
from devsim.nn.chunked import Chunked
from devsim.nn.context import using
from devsim.nn.modes import evaluating
from devsim.nn.neurons import Neurons
from devsim.nn.recurrent import Recurrent
from devsim.nn.time import steps_of
from devsim.runs.folder import RunFolder

_TRACED_STEPS = 200
_SHOWN_OUTPUTS = 64


class _Inputs:
    """Keeps what each layer saw and did."""

    def __init__(self) -> None:
        self.calls: dict[Neurons, list[tuple[Tensor, Tensor]]] = {}
        self.reused: set[Neurons] = set()

    def observe(self, layer: Neurons, x: Tensor, elapsed: int, scan: Callable[[], Any]) -> Any:
        result = scan()
        # Single steps in turn are a user's own loop. Any other new start is a second use, which is not shown.
        earlier = self.calls.get(layer, [(x, x)])[0][0]
        if layer in self.calls and (x.shape[1:] != earlier.shape[1:] or (not elapsed and len(x) > 1)):
            self.reused.add(layer)
        if layer in self.reused:
            return result
        self.calls.setdefault(layer, []).append((x, result[0].flatten(1).float().cpu()))
        return result

    def joined(self) -> dict[Neurons, list[Tensor]]:
        """Return each layer's input [T, 1, ...] and output [T, neurons]."""
        return {
            layer: [torch.cat(parts) for parts in zip(*calls, strict=True)]
            for layer, calls in self.calls.items()
        }


def weight_sizes(net: nn.Module) -> dict[str, float]:
    """Return the root mean square of the weights in front of each layer of neurons, going by the modules' order."""
    sizes: dict[str, float] = {}
    latest: dict[str, float] = {}
    feedback = {module.feedback for module in net.modules() if isinstance(module, Recurrent)}
    for name, module in net.named_modules():
        weight = getattr(module, "weight", None)
        if isinstance(module, Neurons):
            sizes |= latest
        elif isinstance(weight, Tensor) and weight.ndim > 1 and module not in feedback:
            latest = {name: weight.square().mean().sqrt().item()}
    return sizes


def inspect_network(trainer: Trainer, task: Task, folder: RunFolder) -> dict[str, Any]:
    """Write monitor.csv, raster.csv and trace.csv, and return what the report needs beside them.

    Analogue layers add outputs.csv, and learned time constants time_constants.csv.
    """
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
    spiking = {names[layer]: output for layer, (_, output) in seen.items() if not layer.output}
    raster = [(name, *place) for name, spikes in spiking.items() for place in spikes.nonzero().tolist()]
    folder.write_table("raster.csv", pd.DataFrame(raster, columns=["layer", "step", "neuron"]))
    if analogue := {names[layer]: layer.output for layer in seen if layer.output}:
        outputs = [_outputs(names[layer], output) for layer, (_, output) in seen.items() if layer.output]
        folder.write_table("outputs.csv", pd.concat(outputs))
    if len(constants := learned_time_constants(net)):
        folder.write_table("time_constants.csv", constants)

    layer, (drive, output) = list(seen.items())[-1]
    # One that moves much, or one that shows both charging and firing.
    neuron = int(
        output.cpu().double().var(0, correction=0).argmax()
        if layer.output
        else (output.mean(0) - 0.2).abs().argmin()
    )
    folder.write_table("trace.csv", _trace(layer, drive, neuron))
    return {
        "layers": {name: spikes.shape[1] for name, spikes in spiking.items()},
        "outputs": analogue,
        "time_constants": summary(constants),
        "traced": {"layer": names[layer], "neuron": neuron, "steps": len(drive)},
        "batch": len(x),
        "chunk": next((module.chunk for module in net.modules() if isinstance(module, Chunked)), None),
        "diagnosis": monitor.diagnosis(),
        "backend": layer.circuit.engine.backend_for(layer.backend, drive, layer.circuit.coefficients()),
        "learned": {names[each]: {n: each.describe()[n] for n in each.circuit.learned} for each in seen},
    }


def _outputs(name: str, values: Tensor) -> pd.DataFrame:
    """Return the first neurons' values [T, neurons], as rows."""
    shown = values[:, :_SHOWN_OUTPUTS].numpy()
    step, neuron = np.indices(shown.shape).reshape(2, -1)
    return pd.DataFrame({"layer": name, "step": step, "neuron": neuron, "value": shown.ravel()})


@torch.no_grad()
def _trace(layer: Neurons, x: Tensor, neuron: int) -> pd.DataFrame:
    """Return one neuron's drive during each step, and its spike or output and its states at the step's end, in SI."""
    circuit, rows, state = layer.circuit, [], None
    for x_t in x:
        output, state = layer.step(x_t, state)
        values = {"drive": circuit.drive(x_t), "output" if layer.output else "spike": output}
        values |= {f"state.{name}": state[name] for name in layer.profile.model.states}
        rows.append({name: value.flatten()[neuron].item() for name, value in values.items()})
    table = pd.DataFrame(rows)
    table.insert(0, "time", (np.arange(len(x)) + 1) * circuit.dt)
    return table
