"""What makes a model a synapse: a conductance and any further states, which `potentiate` and `depress` move."""

from __future__ import annotations

from devsim.errors import DevsimError
from devsim.physics.expression import Node, number, substitute, symbol, symbols_in
from devsim.physics.model import Model
from devsim.physics.roles import LIMITS, WRITE_VOLTAGE, roles_of

PULSES = {1: "potentiate", -1: "depress"}


def is_synapse(model: Model) -> bool:
    return set(PULSES.values()) <= set(model.events)


def pulse_rules(model: Model) -> tuple[list[str], dict[int, list[Node]]]:
    """Return the states' names, the conductance first, and their values after one pulse up (1) or down (-1).

    The values are in terms of the states and parameters alone.
    """
    conductances, roles = [name for name, state in model.states.items() if state.unit == "S"], roles_of(model)
    if not is_synapse(model) or not conductances or not set(LIMITS) <= set(roles):
        raise DevsimError(
            f"model {model.name!r} is no synapse. Write 'reram_synapse', or a model with a state in S, the "
            f"events 'potentiate' and 'depress', and parameters with the roles {' and '.join(LIMITS)}."
        )
    if len(conductances) > 1:
        read = symbols_in(model.inline(model.outputs.get("conductance", number(0))))
        if len(chosen := [name for name in conductances if name in read]) != 1:
            raise DevsimError(
                f"model {model.name!r}: {' or '.join(conductances)} could be the cell's conductance. Write an "
                "output 'conductance' that uses just one of them."
            )
        conductances = chosen
    states = [*conductances, *(name for name in model.states if name not in conductances)]
    height = symbol(roles[WRITE_VOLTAGE]) if WRITE_VOLTAGE in roles and model.input_unit == "V" else None
    rules = {}
    for sign, event in PULSES.items():
        assigned = model.after_event(model.events[event])
        if states[0] not in assigned:
            raise DevsimError(
                f"model {model.name!r}: a pulse changes nothing. Write '{states[0]} = ...' under both events."
            )
        pulse = {model.input: number(sign) if height is None else number(sign) * height}
        rules[sign] = [substitute(assigned.get(name, symbol(name)), pulse) for name in states]
    return states, rules


def starts(model: Model, states: list[str]) -> list[Node]:
    """Return what these states hold in a new cell, in terms of the parameters."""
    return [model.inline(model.states[name].start) for name in states]
