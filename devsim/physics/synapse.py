"""What makes a model a synapse: one conductance, which the events `potentiate` and `depress` move."""

from __future__ import annotations

from devsim.errors import DevsimError
from devsim.physics.expression import Node
from devsim.physics.model import Model
from devsim.physics.roles import LIMITS, roles_of

PULSES = {1: "potentiate", -1: "depress"}


def is_synapse(model: Model) -> bool:
    return set(PULSES.values()) <= set(model.events)


def pulse_rules(model: Model) -> tuple[str, dict[int, Node]]:
    """Return the conductance's name, and its value after one pulse up (1) or down (-1)."""
    units = [state.unit for state in model.states.values()]
    if not is_synapse(model) or units != ["S"] or not set(LIMITS) <= set(roles_of(model)):
        raise DevsimError(
            f"model {model.name!r} is no synapse. Write 'reram_synapse', or a model with one state in S, the "
            f"events 'potentiate' and 'depress', and parameters with the roles {' and '.join(LIMITS)}."
        )
    [state] = model.states
    after = {sign: model.after_event(model.events[name]) for sign, name in PULSES.items()}
    if not all(state in assigned for assigned in after.values()):
        raise DevsimError(
            f"model {model.name!r}: a pulse changes nothing. Write '{state} = ...' under both events."
        )
    return state, {sign: assigned[state] for sign, assigned in after.items()}
