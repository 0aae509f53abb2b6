"""Refuse a model that cannot serve as a layer of neurons, and say what it lacks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from devsim.compiler.roots import unsolved_at_rest
from devsim.errors import DevsimError, warn_once
from devsim.physics.model import SPIKE, Model


def check_neuron(model: Model, output: str | None = None) -> None:
    """Refuse a model that makes no layer. With an `output` in place of spikes, it need not fire."""
    if SPIKE not in model.events and output is None:
        remedy = "Give it an event named 'spike'."
        if model.circuit:
            remedy = "Give the circuit a device that does, or such as 'spike: {node: a, above: 1 V}'."
        example = f"output={model.readable[0]!r}"
        raise DevsimError(
            f"model {model.name!r} never fires. {remedy} Or read a quantity in place of spikes, with {example}."
        )
    if not model.needs_drive:
        raise DevsimError(
            f"circuit {model.name!r} has no input for a network to drive. Add 'input: {{v_in: V}}', and make it "
            "the value of a source."
        )
    if (model.device or model.circuit) and not model.derivatives:
        raise DevsimError(
            f"model {model.name!r} has nothing that takes time, so it cannot integrate its input. Give it a "
            + ("capacitor." if model.circuit else "capacitor, such as 'C_m: 1 nF'.")
        )
    if output is None and model.device and len(model.derivatives) == len(model.device.derivatives) == 1:
        resets = any(
            name in model.derivatives for event in model.events.values() for name, _ in event.actions
        )
        if not resets:
            warn_once(
                f"model {model.name!r} has no capacitor, so it fires at most once under a steady drive. For an "
                "oscillator, set C_m."
            )
    if len({name.replace(".", "__") for name in model.parameters}) < len(model.parameters):
        raise DevsimError(f"model {model.name!r}: two names differ only by '.' and '__'. Rename one.")


def check_solvable(model: Model, values: Mapping[str, Any]) -> None:
    if names := unsolved_at_rest(model, values):
        raise DevsimError(
            f"Neurons: model {model.name!r}: found no solution for {', '.join(names)} at rest, with no drive. "
            "Check the equations '0 = ...', or write a 'start' nearer to the solution under 'unknowns'."
        )
