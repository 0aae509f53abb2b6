"""Test a trained network again with the accurate solver, and meter its energy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from devsim.data.tasks import Task
from devsim.learn.trainer import Trainer
from devsim.nn.energy import metered

_LEFT_OUT = (
    "the circuits that turn summed currents into drives and spikes into read voltages, the biases, the wiring, "
    "and all writing"
)


def accurate_check(trainer: Trainer, tasks: Sequence[Task], samples: int, steps: int) -> dict[str, Any]:
    """Use the first `samples` test samples, shared among the tasks. Energies are in joules for each inference."""
    parts = [replace(task, test=task.test.take(slice(max(samples // len(tasks), 1)))) for task in tasks]
    total = sum(len(task.test) for task in parts)

    def accuracy(trainer: Trainer) -> float:
        torch.manual_seed(0)
        return sum(trainer.evaluate(task) * len(task.test) for task in parts) / total

    # The solver sees all steps at once, so long runs take fewer samples at a time.
    tester = Trainer(trainer.net, batch_size=max(1, min(trainer.batch_size, 2048 // steps)))
    fixed = accuracy(tester)
    with metered(trainer.net) as meter:
        solved = accuracy(tester)
    layers = meter.to_frame(total)
    parts_of = layers.groupby("kind").energy.sum(min_count=1).dropna().to_dict()
    neurons = layers[layers.kind == "neurons"]
    return {
        "accuracy": {"samples": total, "fixed_step": fixed, "accurate": solved},
        "past_latch": float(neurons.past_latch.max()),
        "energy": {kind: parts_of.get(kind) for kind in ("neurons", "synapses")}
        | {"total": sum(parts_of.values()) if parts_of else None, "left_out": _LEFT_OUT},
        "spikes": float(layers.spikes.sum()),
        "synaptic_operations": float(layers.synaptic_operations.sum()),
        "layers": layers.astype(object).where(layers.notna(), None).to_dict("records"),
    }
