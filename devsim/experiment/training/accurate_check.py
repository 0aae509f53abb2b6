"""Test a trained network again with the accurate solver, and meter its energy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from devsim.config.units import format_quantity
from devsim.data.tasks import Task
from devsim.learn.trainer import Trainer
from devsim.nn.energy import metered
from devsim.physics.profile import Profile

_NOTABLE = 0.02  # a difference in accuracy
_TOO_MUCH = 1.0  # amperes in one neuron; measured switches carry tens of milliamperes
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
    reversed_ = [marks for each in meter.run.extremes.values() for marks in each.reversed.values()]
    return {
        "accuracy": {"samples": total, "fixed_step": fixed, "accurate": solved},
        "past_latch": float(neurons.past_latch.max()),
        "reverse_biased": float(np.concatenate(reversed_).mean()) if reversed_ else None,
        "mean_power": _known(layers.mean_power.sum(min_count=1)),
        "peak_current": _known(layers.peak_current.max()),
        "drives": [float(neurons.lowest_drive.min()), float(neurons.highest_drive.max())],
        "energy": {kind: parts_of.get(kind) for kind in ("neurons", "synapses")}
        | {"total": sum(parts_of.values()) if parts_of else None, "left_out": _LEFT_OUT},
        "spikes": float(layers.spikes.sum()),
        "synaptic_operations": float(layers.synaptic_operations.sum()),
        "layers": layers.astype(object).where(layers.notna(), None).to_dict("records"),
    }


def _known(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def check_warnings(check: dict[str, Any], profile: Profile) -> list[str]:
    """Say where the result leans on the fixed step, or on what a device cannot do."""
    warnings = []
    fixed, solved, samples = (check["accuracy"][key] for key in ("fixed_step", "accurate", "samples"))
    if fixed - solved > max(_NOTABLE, 4 / samples):
        warnings.append(
            f"Solved accurately, the circuit answers {solved:.1%} correctly where the fixed step answers "
            f"{fixed:.1%}. Train with more substeps."
        )
    if share := check["reverse_biased"]:
        lowest = format_quantity(check["drives"][0], profile.model.input_unit, 2)
        warnings.append(
            f"{share:.1%} of the neurons are reverse-biased past their threshold, by drives down to {lowest}. A real "
            "switch would fire there, and this model does not. Give the profile a drive_range that starts at 0."
        )
    if (current := check["peak_current"] or 0) > _TOO_MUCH:
        warnings.append(
            f"One neuron draws up to {format_quantity(current, 'A', 2)}, which no such device would survive. "
            "Write a larger series resistor, or a narrower drive_range."
        )
    return warnings
