"""A profile as an ngspice subcircuit, derived from its equations.

Each integrated state is the voltage of a capacitor that a behavioural source charges. A discrete state, and
a reset in progress, are each a switch with hysteresis: +1 closes it, -1 opens it, and 0 leaves it. An unknown is a
node whose only current is its equation, unless that is linear and has been solved.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Mapping

from devsim.analysis.stability import shortest_time_constant
from devsim.compiler.adjoint import written_out
from devsim.compiler.algebra import expand_powers
from devsim.compiler.roots import explicit
from devsim.errors import DevsimError
from devsim.physics.expression import (
    COMPARISONS,
    FALSE,
    ONE,
    Node,
    apply,
    evaluate,
    in_order,
    number,
    rebuild,
    substitute,
    symbol,
    symbols_in,
    where,
)
from devsim.physics.functions import FUNCTIONS, name_in
from devsim.physics.model import Event
from devsim.physics.profile import Profile

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&&", "or": "||"} | COMPARISONS
_FORMS = {"neg": "(-{})", "not": "(!{})", "where": "({} ? {} : {})"}
_LONGEST_EXPRESSION = 20_000
_RESET_TIME = "_reset_time"


def spice_name(name: str) -> str:
    """Return `name` in characters that are safe anywhere in a netlist."""
    return re.sub(r"[^A-Za-z0-9_]", "_", name)[:40]


def _text(root: Node, names: Mapping[str, str]) -> str:
    texts: dict[Node, str] = {}
    for node in in_order([root := written_out([expand_powers(root)], "spice")[0]]):
        args = [texts[arg] for arg in node.args]
        if not args:
            texts[node] = f"({float(node.value)!r})" if node.is_constant else names[node.value]
        elif node.op in _SIGNS:
            texts[node] = f"({args[0]} {_SIGNS[node.op]} {args[1]})"
        else:
            call = name_in("spice", node.op) if node.op in FUNCTIONS else node.op
            texts[node] = _FORMS[node.op].format(*args) if node.op in _FORMS else f"{call}({', '.join(args)})"
        if len(texts[node]) > _LONGEST_EXPRESSION:
            raise DevsimError(
                "export: an equation is too long for SPICE once its named quantities are written out."
            )
    return texts[root]


def _without_factor(node: Node, factor: Node) -> Node | None:
    """Return `node` / `factor`, if that cancels."""
    if node is factor:
        return ONE
    for position in {"mul": (0, 1), "div": (0,)}.get(node.op, ()):
        if rest := _without_factor(node.args[position], factor):
            return apply(node.op, *(rest if i == position else arg for i, arg in enumerate(node.args)))
    return None


class Subcircuit:
    """Pins: in, out, ref. The drive goes between in and ref; out shows the model's voltage, unloaded."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.model = profile, explicit(profile.model)
        self.name = f"devsim_{spice_name(profile.name)}"
        # SPICE ignores case, so names that would collide there are numbered.
        plain = [spice_name(name).lower() for name in profile.parameters]
        self.parameters = {
            name: f"p_{spice_name(name)}" if plain.count(plain[i]) == 1 else f"p{i}_{spice_name(name)}"
            for i, name in enumerate(profile.parameters)
        }
        self.nodes = {name: f"s{i}_{spice_name(name)}" for i, name in enumerate(self.model.states)}
        self.names = {name: f"{{{spelled}}}" for name, spelled in self.parameters.items()}
        self.names |= {name: f"v({node}, ref)" for name, node in self.nodes.items()}
        self.names[self.model.input] = "i(Vsense)" if self.model.input_unit == "A" else "v(in, ref)"
        self.names[_RESET_TIME] = "{reset_time}"
        self.solved: dict[Node, Node] = {}  # the symbol for each root
        self.equations: list[str] = []

    def _text(self, expression: Node) -> str:
        def rule(node: Node, args: list[Node]) -> Node | None:
            if node.op == "root" and node not in self.solved:
                self._solve(node, args)
            return self.solved.get(node)

        return _text(rebuild([expression], rule)[0], self.names)

    def _solve(self, root: Node, arguments: list[Node]) -> None:
        """Give a node to each unknown of the root's system."""
        system = root.value.system
        nodes = [f"u{len(self.solved) + i}" for i in range(len(system.unknowns))]
        unknowns = [symbol(f"_{node}") for node in nodes]
        self.names |= {f"_{node}": f"v({node}, ref)" for node in nodes}
        self.solved |= zip(system.roots(root.args), unknowns, strict=True)
        given = dict(zip(system.arguments, [*unknowns, *arguments[len(nodes) :]], strict=True))
        for node, residual, each in zip(nodes, system.residuals, system.roots(root.args), strict=True):
            start = float(evaluate(self.model.at_rest(each), self.profile.parameters))
            self.equations += [f"B{node} {node} ref I={_text(substitute(residual, given), self.names)}"]
            self.equations += [f".ic v({node})={start!r}"] * math.isfinite(start)

    def text(self) -> str:
        model, profile = self.model, self.profile
        rates = {name: model.inline(rate) for name, rate in model.derivatives.items()}
        turns: dict[str, list[Node]] = {name: [FALSE, FALSE] for name in model.states if name not in rates}
        resets = []
        for index, (name, event) in enumerate(model.events.items()):
            if event.actions and event.trigger != "when":
                raise self._refusal(name, f"is triggered by '{event.trigger}'")
            changes = model.after_event(event)
            if changes and set(changes) <= set(rates):
                resets += self._reset(f"e{index}", name, event, rates)
            elif changes:
                self._turn(name, event, turns)
        values = [f"+ {self.parameters[name]}={value!r}" for name, value in profile.parameters.items()]
        reset_time = min(shortest_time_constant(profile.model, profile.parameters), profile.dt or 1.0) * 1e-6
        lines = [
            f".subckt {self.name} in out ref params:",
            *values,
            f"+ reset_time={reset_time:.3g}",
            *self._port(),
        ]
        for name, node in self.nodes.items():
            start = model.inline(model.states[name].start)
            if name in rates:
                lines += [f"C{node} {node} ref 1n ic={float(evaluate(start, profile.parameters))!r}"]
                lines += [f"B{node} ref {node} I=1n * {self._text(rates[name])}"]
            elif len(levels := model.states[name].values) == 2:
                lines += self._latch(node, turns[name][1], turns[name][0], levels, start.value == levels[1])
            else:
                lines += [f"B{node} {node} ref V={self._text(start)}"]
        voltage = model.inline(model.outputs.get("voltage", symbol(next(iter(model.states)))))
        lines += [*resets, f"Bout out ref V={self._text(voltage)}", *self.equations]
        return "\n".join([*lines, ".model latch sw vt=0 vh=0.5 ron=1m roff=1g", ".ends", ""])

    def _refusal(self, event: str, reason: str) -> DevsimError:
        return DevsimError(
            f"export: model {self.model.name!r} cannot be written as SPICE: its event {event!r} {reason}. A netlist "
            "can hold 'when' events that either set two-valued states, or reset integrated ones to fixed levels."
        )

    def _port(self) -> list[str]:
        """Load the source as the `power` output says, where the drive cancels out of it."""
        power = self.model.inline(self.model.outputs.get("power", number(0)))
        load = self._text(_without_factor(power, symbol(self.model.input)) or number(0))
        if self.model.input_unit == "A":
            return ["Vsense in port 0", f"Bload port ref V={load}"]
        return [f"Bload in ref I={load}"] if self.model.input_unit == "V" else []

    def _latch(
        self, node: str, close: Node, release: Node, levels: tuple[float, ...], closed: bool
    ) -> list[str]:
        return [
            f"B{node}_due {node}_due ref V={self._text(where(close, 1, where(release, -1, 0)))}",
            # SPICE's switch shortens the step for ever if its control jumps.
            f"R{node}_due {node}_due {node}_set 1",
            f"C{node}_due {node}_set ref {{reset_time}}",
            f"V{node}_one {node}_one ref 1",
            f"S{node} {node}_one {node}_on {node}_set ref latch {'on' if closed else 'off'}",
            f"R{node} {node}_on ref 1k",
            f"B{node} {node} ref V=v({node}_on, ref) > 0.5 ? {levels[1]!r} : {levels[0]!r}",
        ]

    def _turn(self, name: str, event: Event, turns: dict[str, list[Node]]) -> None:
        """Note when `event` takes two-valued states to their first value, and when to their second."""
        due = self.model.inline(event.condition) & self.model.inline(event.gate)
        for state, new in self.model.after_event(event).items():
            levels = self.model.states[state].values
            if len(levels) != 2 or not new.is_constant:
                raise self._refusal(name, f"assigns {state!r} in a way that needs an instant's memory")
            target = levels.index(new.value)
            # Tested as from the other value, so that the switch does not control itself.
            turns[state][target] |= substitute(due, {state: number(levels[1 - target])})

    def _reset(self, node: str, name: str, event: Event, rates: dict[str, Node]) -> list[str]:
        """Pull the states to their new levels, fast, from when the event is due until they have arrived."""
        changes = self.model.after_event(event)
        if not set(symbols_in(*changes.values())) <= set(self.parameters):
            raise self._refusal(name, "sets a state from the states' own values")
        self.names[f"_{node}"] = f"v({node}, ref)"
        arrived = []
        for state, level in changes.items():
            gap = level - symbol(state)
            rates[state] = where(
                apply("gt", symbol(f"_{node}"), 0.5), gap / symbol(_RESET_TIME), rates[state]
            )
            arrived.append(apply("lt", apply("abs", gap), 1e-5 * self._size_of(state)))
        due = self.model.inline(event.condition) & self.model.inline(event.gate)
        return self._latch(node, due, functools.reduce(Node.__and__, arrived), (0, 1), False)

    def _size_of(self, state: str) -> float:
        unit = self.model.states[state].unit
        alike = [
            abs(value)
            for name, value in self.profile.parameters.items()
            if self.model.parameters[name].unit == unit
        ]
        return max(alike, default=1.0) or 1.0
