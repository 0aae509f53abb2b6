"""Start fixed steps where the accurate solver starts: a circuit with `start: steady` has settled at zero drive."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from devsim.compiler.step import edge_memory
from devsim.errors import DevsimError
from devsim.physics.expression import evaluate
from devsim.physics.model import Model
from devsim.solver.solve import FAILURES, solver_of
from devsim.solver.summary import RESTLESS


def settle(model: Model, values: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the step's states that start elsewhere than written, and which circuits came to rest.

    All are shaped as the values broadcast.
    """
    if not model.resting:
        return {}, np.array(True)
    shape = np.broadcast_shapes(*map(np.shape, values.values()))
    flat = {name: np.broadcast_to(value, shape).ravel() for name, value in values.items()}
    states, rested = solver_of(model.resting).at_rest(flat, int(np.prod(shape)))
    variables = {**model.states, **model.unknowns}
    known = {name: evaluate(model.inline(each.start), flat) for name, each in variables.items()}
    known |= {**flat, **states, model.input: 0.0}
    found = {name: states[name] for name in variables if name in states} | {
        edge_memory(name): evaluate(model.inline(event.condition), known) + np.zeros(len(rested))
        for name, event in model.events.items()
        if event.trigger == "crosses"
    }
    return {name: value.reshape(shape) for name, value in found.items()}, rested.reshape(shape)


def settled_states(model: Model, values: Mapping[str, Any]) -> dict[str, np.ndarray]:
    states, rested = settle(model, values)
    if not rested.all():
        raise DevsimError(f"model {model.name!r}: {FAILURES[RESTLESS]}.")
    return states
