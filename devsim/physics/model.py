"""A model: a device's equations and events, with units. `model_file` reads and checks one."""

from __future__ import annotations

import functools
import itertools
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.physics.expression import (
    CONDITIONS,
    TRUE,
    Node,
    apply,
    evaluator,
    number,
    substitute,
    symbol,
    symbols_in,
    where,
)
from devsim.physics.notation import as_text

if TYPE_CHECKING:
    from devsim.physics.circuit import Circuit

SPIKE = "spike"
MAX_MODES = 256
BOUNDS = {"above": np.greater, "at_least": np.greater_equal, "below": np.less, "at_most": np.less_equal}
_BOUND_TESTS = {"above": "gt", "at_least": "ge", "below": "lt", "at_most": "le"}


def margin_of(inequality: Node) -> Node:
    """Return the side that should be larger, minus the other."""
    left, right = inequality.args
    return left - right if inequality.op in ("gt", "ge") else right - left


@dataclass(frozen=True)
class Parameter:
    unit: str
    default: float | None = None
    bounds: Mapping[str, float] = field(default_factory=dict)  # keyed as BOUNDS is
    doc: str = ""
    role: str = ""

    def check(self, value: Any) -> None:
        """Refuse a value in SI, or an array of them, that is out of range."""
        values = np.ravel(value)
        if not np.isfinite(values).all():
            raise DevsimError("got a value that is not finite. Write finite numbers.")
        for word, bound in self.bounds.items():
            if (outside := values[~BOUNDS[word](values, bound)]).size:
                raise DevsimError(
                    f"got {format_quantity(outside[0], self.unit)}. "
                    f"Write a value {word.replace('_', ' ')} {format_quantity(bound, self.unit)}."
                )


@dataclass(frozen=True)
class State:
    unit: str
    start: Node  # of parameters alone
    values: tuple[float, ...] = ()  # of a discrete state
    detached: bool = False  # a network's gradient does not pass through it from step to step


@dataclass(frozen=True)
class Event:
    trigger: str  # "when", "crosses" or "after"
    condition: Node = TRUE  # unused by "after"
    source: str = ""  # the event that "after" follows
    delay: Node = field(default_factory=lambda: number(0))
    gate: Node = TRUE  # the file's `while`
    actions: tuple[tuple[str, Node], ...] = ()


@dataclass(frozen=True)
class Terminals:
    """Names in a device. Its voltage is the model's input."""

    current: str
    temperature: str = ""  # a state or an unknown
    heat: str = ""  # the power that other devices send it


@dataclass(frozen=True)
class Member:
    """A device in a circuit."""

    spike: str  # its event, if it has one
    latched: Node | None


@dataclass(frozen=True, eq=False)
class Model:
    """Expressions stand as they were written; `inline` resolves their named quantities."""

    name: str
    input: str
    input_unit: str
    parameters: Mapping[str, Parameter]
    states: Mapping[str, State]
    quantities: Mapping[str, Node]  # each after those it uses
    derivatives: Mapping[str, Node]  # in equation order
    events: Mapping[str, Event]
    outputs: Mapping[str, Node]
    requirements: tuple[Node, ...]
    spike_unit: str  # of the two sides of the spike condition
    written: Mapping[str, Any]  # the file's content, which reads back as this model
    reset: str = "hard"
    unknowns: Mapping[str, State] = field(default_factory=dict)  # `start` is the first guess
    residuals: tuple[Node, ...] = ()  # the unknowns make each of them 0
    terminals: Terminals | None = None  # of a bare device, which runs only on the bench or in a circuit
    # What it was composed from.
    device: Model | None = None
    bench: tuple[str, ...] = ()  # the kind of source, and the parts
    circuit: Circuit | None = None
    members: Mapping[str, Member] = field(default_factory=dict)
    resting: Model | None = None  # for a start from the steady state: the same, with its waveforms held

    @functools.cached_property
    def _identity(self) -> str:
        return json.dumps([self.written, self.reset, self.bench], default=str)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"Model({self.name!r})"

    @functools.cached_property
    def _inlined(self) -> dict[str, Node]:
        resolved: dict[str, Node] = {}
        for name, expression in self.quantities.items():
            resolved[name] = substitute(expression, resolved)
        return resolved

    def inline(self, expression: Node) -> Node:
        """Return `expression` in terms of the input, states, unknowns and parameters alone."""
        return substitute(expression, self._inlined)

    def after_event(self, event: Event) -> dict[str, Node]:
        """Return the new value of each state that `event` assigns, in terms of the old states."""
        assigned: dict[str, Node] = {}
        for name, expression in event.actions:
            # States update in order, while named quantities keep their old values.
            assigned[name] = substitute(expression, self._inlined | assigned)
        return assigned

    def spike_margin(self) -> Node:
        """Return how far the spike condition is past firing."""
        return margin_of(self.inline(self.events[SPIKE].condition))

    @property
    def readable(self) -> list[str]:
        """The names that `reading` takes."""
        return list(
            dict.fromkeys([*self.states, *self.unknowns, *self.quantities, *self.outputs, self.input])
        )

    def reading(self, name: str) -> Node:
        """Return a state, unknown, named quantity, output or the input, inlined. A condition reads as 0 or 1."""
        is_own = name in self.states or name in self.unknowns or name in self.quantities
        value = self.inline(symbol(name) if is_own else self.outputs.get(name, symbol(name)))
        return where(value, 1, 0) if value.op in CONDITIONS else value

    def at_rest(self, expression: Node) -> Node:
        """Return `expression` at the starting states and zero drive, in terms of parameters."""
        rest = {name: self.inline(state.start) for name, state in self.states.items()}
        return substitute(self.inline(expression), rest | {self.input: number(0)})

    def modes(self, names: Iterable[str] | None = None) -> list[dict[str, Node]]:
        """Return every combination of values of the discrete states (among `names`).

        A circuit may have over MAX_MODES. Then each state is varied alone, and all together.
        """
        chosen = self.states if names is None else set(names)
        discrete = {
            name: state.values for name, state in self.states.items() if state.values and name in chosen
        }
        combinations: Iterable[Iterable[float]] = itertools.product(*discrete.values())
        if math.prod(map(len, discrete.values())) > MAX_MODES:
            first = {name: values[0] for name, values in discrete.items()}
            alone = [(first | {name: v}).values() for name, values in discrete.items() for v in values[1:]]
            combinations = [first.values(), *alone, [values[-1] for values in discrete.values()]]
        return [dict(zip(discrete, map(number, values), strict=True)) for values in combinations]

    @property
    def is_clocked(self) -> bool:
        """Does one of its own sources change with time?"""
        return bool(self.circuit and any(part.form for part in self.circuit.parts.values()))

    @property
    def needs_drive(self) -> bool:
        return not self.circuit or bool(self.circuit.input)

    @property
    def amplitude_unit(self) -> str:
        """Of what a cycle's swing is measured on: the voltage, or else the first state."""
        return "V" if "voltage" in self.outputs else next(iter(self.states.values())).unit

    @functools.cached_property
    def _required(self) -> list[Node]:
        """The `require:` lines, and that no delay is negative."""
        return [*self.requirements, *(apply("ge", event.delay, 0) for event in self.events.values())]

    @functools.cached_property
    def conditions(self) -> dict[str, Node]:
        """All that the parameters must satisfy, by its text."""
        bounds = {
            f"{name} {word.replace('_', ' ')} {format_quantity(bound, parameter.unit)}": apply(
                _BOUND_TESTS[word], symbol(name), bound
            )
            for name, parameter in self.parameters.items()
            for word, bound in parameter.bounds.items()
        }
        return bounds | {
            as_text(required): self.inline(required) for required in self._required if required is not TRUE
        }

    @functools.cached_property
    def _test_conditions(self) -> Any:
        return evaluator(list(self.conditions.values()))

    def first_broken(self, values: Mapping[str, Any]) -> Any:
        """Return the position in `conditions` of the first that each device breaks, or -1."""
        first: Any = -1
        for position, holds in reversed(list(enumerate(self._test_conditions(values)))):
            first = first if holds is True else np.where(holds, first, position)
        return first

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_test_conditions"}

    def check_requirements(self, values: Mapping[str, Any]) -> None:
        """Refuse parameter values (in SI; arrays broadcast) that break a `require:` line or a delay."""
        tests = [self.inline(requirement) for requirement in self._required]
        results = map(np.asarray, evaluator(tests)(values))
        for requirement, inlined, holds in zip(self._required, tests, results, strict=True):
            if not holds.all():
                first = int(np.argmin(holds))
                given = {
                    name: np.broadcast_to(values[name], holds.shape).flat[first]
                    for name in symbols_in(inlined)
                }
                listed = ", ".join(
                    f"{n} = {format_quantity(v, self.parameters[n].unit)}" for n, v in given.items()
                )
                raise DevsimError(f"got {listed}. Write values for which {as_text(requirement)}.")

    def with_soft_reset(self) -> Model:
        """Return this model with a spike that keeps the overshoot past the threshold."""
        spike = self.events.get(SPIKE)
        sides = self.inline(spike.condition).args if spike else ()
        assigned = dict(spike.actions) if spike else {}
        names = [side.value for side in sides if side.op == "symbol" and side.value in assigned]
        if spike is None or len(names) != 1 or names[0] in symbols_in(self.inline(assigned[names[0]])):
            raise DevsimError(
                "a soft reset needs a spike that compares a state with a threshold and sets it to a fixed "
                f"level, which model {self.name!r} lacks. Leave 'reset' out."
            )
        state = symbol(names[0])
        threshold = sides[1] if sides[0] is state else sides[0]
        actions = tuple((n, state - (threshold - new) if n == names[0] else new) for n, new in spike.actions)
        return replace(self, events={**self.events, SPIKE: replace(spike, actions=actions)}, reset="soft")
