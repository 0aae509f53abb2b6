"""What a layer takes from a synapse's model: the effect of a pulse and of a reading, and the pulses in its range."""

from __future__ import annotations

import functools

from devsim.compiler.adjoint import plain
from devsim.compiler.algebra import expand_extrema
from devsim.compiler.roots import explicit
from devsim.engine.reference import TorchFunction, torch_function
from devsim.errors import DevsimError, warn_once
from devsim.physics.expression import Node, evaluator, number, substitute, symbol, symbols_in
from devsim.physics.profile import Profile
from devsim.physics.roles import (
    LIMITS,
    PULSE_COUNT,
    roles_of,
)
from devsim.physics.synapse import PULSES, pulse_rules, starts

_MAX_PULSES = 100_000


@functools.lru_cache(maxsize=64)
def cell_functions(profile: Profile) -> dict[int, TorchFunction | None]:
    """Return f(like, G, *further states, *drawn) for a pulse up (1) or down (-1), and for a reading (0).

    A pulse gives all the states. The reading is None if it is just G.
    """
    model = explicit(profile.model)
    states, rules = pulse_rules(model)
    arguments = {name: symbol(f"p{i}") for i, name in enumerate([*states, *profile.spread])}
    known = {name: number(value) for name, value in profile.parameters.items()} | arguments
    names = tuple(argument.value for argument in arguments.values())

    def function(results: list[Node]) -> TorchFunction:
        results = [substitute(result, known | {model.input: number(0)}) for result in results]
        return torch_function(names, tuple(plain(expand_extrema(results, names[: len(states)]))))

    reading = model.inline(model.outputs.get("conductance", symbol(states[0])))
    is_plain = substitute(reading, known | {model.input: number(0)}) is arguments[states[0]]
    return {0: None if is_plain else function([reading])} | {sign: function(rules[sign]) for sign in rules}


@functools.lru_cache(maxsize=64)
def pulse_count(profile: Profile) -> float:
    """Return the pulses from end to end of the range. Where the model does not declare them, they are counted."""
    model, values, names = explicit(profile.model), profile.parameters, roles_of(profile.model)
    if PULSE_COUNT in names:
        return values[names[PULSE_COUNT]]
    (states, rules), (low, high) = pulse_rules(model), (values[names[role]] for role in LIMITS)
    known = {name: number(value) for name, value in values.items()}
    potentiate = evaluator([substitute(rule, known) for rule in rules[1]])
    held = [low, *evaluator(starts(model, states[1:]))(values)]
    for count in range(1, _MAX_PULSES):
        held = potentiate(dict(zip(states, held, strict=True)))
        if high - held[0] < 1e-4 * (high - low):
            return float(count)
    raise DevsimError(
        f"profile {profile.name!r}: {_MAX_PULSES:,} pulses do not take a cell across its range. Give the parameter "
        f"that says how many do 'role: {PULSE_COUNT}'."
    )


def warn_of_unused_parameters(profile: Profile) -> None:
    """A defect acts only through its role, so one that lacks it would pass for a perfect cell."""
    model = profile.model
    actions = (new for event in model.events.values() for _, new in event.actions)
    conditions = (
        node for event in model.events.values() for node in (event.condition, event.gate, event.delay)
    )
    equations = (*model.quantities.values(), *model.derivatives.values(), *model.residuals)
    used = symbols_in(
        *equations, *model.outputs.values(), *actions, *conditions, *starts(model, list(model.states))
    )
    for name, parameter in model.parameters.items():
        if profile.parameters[name] and not parameter.role and name not in used:
            warn_once(
                f"profile {profile.name!r}: {name} has no effect, as it is in no equation. If it is a defect or "
                "belongs to reading or writing, give it its 'role'."
            )


def warn_of_unused_dynamics(profile: Profile) -> None:
    model = profile.model
    idle = [f"d{name}/dt" for name in model.derivatives]
    idle += [f"the event {name!r}" for name in model.events if name not in PULSES.values()]
    if idle:
        warn_once(
            f"profile {profile.name!r}: {idle[0]} has no effect in a layer, where only pulses change a cell. Write "
            "it as a change under 'potentiate' and 'depress', or as drift in the output 'conductance'."
        )
