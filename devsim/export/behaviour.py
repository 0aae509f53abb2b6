"""A model as internal nodes of a circuit simulator. SPICE and Verilog-A are both printed from this.

Each state and each unknown is the voltage of a node, scaled to about 1. Simulators share no notion of an event, so
events are equations too, which act within some `reset_time`s:

- A latch is a node that is pulled to 1 or to 0, and otherwise to whichever is nearer. If events only set two-valued
  states to constants, each of those is a latch.
- Otherwise each event has a latch. While that is open, a node follows each value that the event would assign. While it
  is closed, these nodes hold and the states are pulled to them. A timer opens it again.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from devsim.analysis.time_constants import shortest_time_constant
from devsim.compiler.roots import explicit
from devsim.errors import DevsimError
from devsim.export.notation import plain_name
from devsim.export.sizes import power_of_ten, sizes_of
from devsim.physics.bench import on_bench
from devsim.physics.expression import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Node,
    apply,
    evaluate,
    number,
    substitute,
    symbol,
    symbols_in,
    where,
)
from devsim.physics.model import Event, Model

# Users' names never start with "_".
RESET_TIME = symbol("_reset_time")
_CAPACITANCE = number(1e-9)
_LATCHING = number(
    1e-13
)  # large enough that a turn shortens the step, and not so large that it does so for ever
_JUMPING = number(1e-21)  # a capacitance too small for the simulator to try to resolve a jump of its charge
# A simulator that rejects a step may keep a latch as that step left it. So a pull is done long before its timer is.
_PULL, _TIMER = 1e-4, 5.0  # time constants, in reset times
_QUICK = 1e-12  # seconds, for a device with no time scale of its own


@dataclass(frozen=True)
class InternalNode:
    """A node that obeys capacitance * dV/dt = inflow. An unknown's has no capacitance."""

    about: str
    capacitance: Node
    inflow: Node
    start: Node = ZERO  # in volts, of parameters alone


def voltage_of(node: str) -> Node:
    return symbol(f"_{node}")


def _is_high(node: str) -> Node:
    return apply("gt", voltage_of(node), 0.5)


def _pull(node: str, level: Node) -> Node:
    return (level - voltage_of(node)) * (_JUMPING / _PULL / RESET_TIME)


def _nearest(value: Node, levels: tuple[float, ...]) -> Node:
    found = number(min(levels))
    for low, high in itertools.pairwise(sorted(levels)):
        found = where(apply("gt", value, (low + high) / 2), high, found)
    return found


def _without_factor(node: Node, factor: Node) -> Node | None:
    """Return `node` / `factor`, if that cancels."""
    if node is factor:
        return ONE
    for position in {"mul": (0, 1), "div": (0,)}.get(node.op, ()):
        if rest := _without_factor(node.args[position], factor):
            return apply(node.op, *(rest if i == position else arg for i, arg in enumerate(node.args)))
    return None


class Behaviour:
    """Its expressions are of parameters, the input, the nodes' voltages, RESET_TIME and, if `heated`, the heat."""

    def __init__(self, model: Model, values: Mapping[str, float], heated: bool = False) -> None:
        self.model, self.values = model, values
        self.events = {name: event for name, event in model.events.items() if event.actions}
        for name, event in self.events.items():
            if event.trigger != "when":
                raise DevsimError(
                    f"export: model {model.name!r} cannot be written for a circuit simulator: its event {name!r} "
                    f"assigns states and is triggered by '{event.trigger}'. Only a 'when' event can do that there."
                )
        self.sizes = sizes_of(model, values)
        self.node_of = {name: f"s{i}_{plain_name(name)}" for i, name in enumerate(model.states)}
        self.node_of |= {name: f"u{i}_{plain_name(name)}" for i, name in enumerate(model.unknowns)}
        self.changes = {name: model.after_event(event) for name, event in self.events.items()}
        assigned = [pair for changes in self.changes.values() for pair in changes.items()]
        self.latching = all(len(model.states[n].values) == 2 and new.is_constant for n, new in assigned)
        self.readings = {name: self._reading(name) for name in self.node_of}
        self.readings |= {model.terminals.heat: ZERO} if model.terminals and not heated else {}
        self.nodes: dict[str, InternalNode] = {}
        self._add_states()
        self._add_unknowns()

    def read(self, expression: Node) -> Node:
        """Return one of the model's expressions in terms of the nodes."""
        return substitute(self.model.inline(expression), self.readings)

    def as_voltage(self, name: str, value: Node) -> Node:
        """Return what the node of a state or unknown shows when that has `value`."""
        if levels := self._latch_levels(name):
            return where(apply("eq", value, levels[1]), 1, 0)
        return value * (1 / self.sizes[name])

    @property
    def voltage(self) -> Node:
        """What a whole model shows on its output pin."""
        return self.read(self.model.outputs.get("voltage") or symbol(next(iter(self.model.states))))

    @property
    def load(self) -> Node:
        """A device's current. For a whole model, its `power` over its drive, where that cancels."""
        model = self.model
        if model.terminals:
            return self.read(symbol(model.terminals.current))
        return _without_factor(self.read(model.outputs.get("power", ZERO)), symbol(model.input)) or ZERO

    def reset_time(self, dt: float | None = None) -> float:
        if not self.model.terminals:
            return min(shortest_time_constant(self.model, self.values), dt or 1.0) * 1e-6
        shortest = shortest_time_constant(self._runnable, self.values)
        return shortest * 1e-6 if shortest < math.inf else _QUICK

    @functools.cached_property
    def _runnable(self) -> Model:
        return on_bench(self.model, {}, "voltage") if self.model.terminals else self.model

    def _latch_levels(self, name: str) -> tuple[float, ...]:
        levels = self.model.states[name].values if name in self.model.states else ()
        return levels if self.latching and len(levels) == 2 else ()

    def _reading(self, name: str) -> Node:
        if levels := self._latch_levels(name):
            return where(_is_high(self.node_of[name]), levels[1], levels[0])
        value = voltage_of(self.node_of[name]) * self.sizes[name]
        levels = self.model.states[name].values if name in self.model.states else ()
        return _nearest(value, levels) if levels else value

    def _about(self, name: str) -> str:
        variable = {**self.model.states, **self.model.unknowns}[name]
        if levels := self._latch_levels(name):
            return f"0 V while {name} is {levels[0]:g}, and 1 V while it is {levels[1]:g}"
        unit = f"{self.sizes[name]:g} {variable.unit}".removesuffix(" 1")
        return name if unit == "1" else f"{name}, in units of {unit}"

    def _due(self, event: Event) -> Node:
        return self.model.inline(event.condition) & self.model.inline(event.gate)

    def _add_states(self) -> None:
        model = self.model
        pulls = {} if self.latching else self._add_events()
        for name, state in model.states.items():
            node, about = self.node_of[name], self._about(name)
            start = self.as_voltage(name, model.inline(state.start))
            if self._latch_levels(name):
                self._add_latch(node, about, self._turned(name, 1), self._turned(name, 0), start)
                continue
            capacitance = _JUMPING if name in pulls else _CAPACITANCE
            inflow = self.read(model.derivatives.get(name, ZERO)) * (capacitance * (1 / self.sizes[name]))
            for busy, level in pulls.get(name, ()):
                inflow = where(busy, _pull(node, level), inflow)
            self.nodes[node] = InternalNode(about, capacitance, inflow, start)

    def _turned(self, name: str, target: int) -> Node:
        """Return when a latch goes to `target`. It is tested as from the other value, so as not to stop halfway."""
        levels, due = self._latch_levels(name), FALSE
        for key, event in self.events.items():
            if self.changes[key].get(name) is number(levels[target]):
                due |= substitute(self._due(event), {name: number(levels[1 - target])})
        return self.read(due)

    def _add_latch(self, node: str, about: str, close: Node, release: Node, start: Node = ZERO) -> None:
        target = where(_is_high(node), where(release, 0, 1), where(close, 1, 0))
        self.nodes[node] = InternalNode(
            about, _LATCHING, (target - voltage_of(node)) * (_LATCHING / RESET_TIME), start
        )

    def _add_events(self) -> dict[str, list[tuple[Node, Node]]]:
        """Return for each state when it is pulled, and to what voltage."""
        pulls: dict[str, list[tuple[Node, Node]]] = {}
        timers = [voltage_of(f"t{index}") for index in range(len(self.events))]
        # States on their way to new values must set nothing off.
        quiet = (~_is_high(f"e{index}") & apply("lt", timer, 0.1) for index, timer in enumerate(timers))
        idle = functools.reduce(Node.__and__, quiet, TRUE)
        for index, (name, event) in enumerate(self.events.items()):
            busy, timer = _is_high(f"e{index}"), timers[index]
            matters = (
                FALSE  # or rounding would set it off again and again, on a state that rests at its bound
            )
            elapsing = (where(busy, 1, 0) - timer) * (_LATCHING / _TIMER / RESET_TIME)
            self.nodes[f"t{index}"] = InternalNode(f"how far {name} has got", _LATCHING, elapsing)
            for state, new in self.changes[name].items():
                level = self.as_voltage(state, self.read(new))
                if not set(symbols_in(level)) <= set(self.values):
                    node = f"e{index}_{self.node_of[state]}"
                    first = self._at_rest(self.as_voltage(state, new))
                    inflow = where(busy, 0, _pull(node, level))
                    self.nodes[node] = InternalNode(
                        f"what {name} gives {state}", _JUMPING, inflow, number(first)
                    )
                    level = voltage_of(node)
                pulls.setdefault(state, []).append((busy, level))
                matters |= apply("gt", apply("abs", level - voltage_of(self.node_of[state])), 1e-7)
            due, done = idle & matters & self.read(self._due(event)), apply("gt", timer, 0.9)
            self._add_latch(f"e{index}", f"1 V while the event {name} acts", due, done)
        return pulls

    def _at_rest(self, expression: Node, otherwise: float = 0.0) -> float:
        value = float(evaluate(explicit(self._runnable).at_rest(expression), self.values))
        return value if math.isfinite(value) else otherwise

    def _add_unknowns(self) -> None:
        model = self.model
        for (name, unknown), residual in zip(model.unknowns.items(), model.residuals, strict=True):
            start = self._at_rest(symbol(name), float(evaluate(model.inline(unknown.start), self.values)))
            # Scaled to about 1 S, as the simulator takes a tiny equation for no equation.
            nudges = [{other: symbol(other) + 1e-3 * self.sizes[other]} for other in model.unknowns]
            slope = 1e3 * max(abs(self._at_rest(substitute(model.inline(residual), n))) for n in nudges)
            inflow = self.read(residual) * (1 / power_of_ten(slope))
            self.nodes[self.node_of[name]] = InternalNode(
                self._about(name), ZERO, inflow, self.as_voltage(name, number(start))
            )
