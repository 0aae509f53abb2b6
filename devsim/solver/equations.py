"""A model as the functions and tables that the integrator is given; see `kernel.run`."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from devsim.compiler.adjoint import gradient
from devsim.compiler.algebra import collect, depending_on, expand_extrema, expand_powers, tabulate
from devsim.compiler.implicit import Row, newton_iteration, size_of_terms, slopes_of_unknowns, substituted
from devsim.compiler.program import hoist
from devsim.physics.expression import (
    CONDITIONS,
    TRUE,
    ZERO,
    Node,
    apply,
    in_order,
    rebuild,
    symbol,
    symbols_in,
    where,
)
from devsim.physics.model import SPIKE, Event, Model
from devsim.solver import sparsity
from devsim.solver.switching import Switch, Switching

# No model can use these names.
ENERGY, _SLOPE, _LEVEL = "#energy", "#slope", "#level"
_TRIGGERS = ("when", "crosses", "after")


@dataclass(frozen=True)
class Equations:
    functions: dict[str, list[Node]]  # over the symbols v0...; an event's action is named by its number
    shape: dict[str, int]
    tables: dict[str, list[int]]
    layout: tuple[str, ...]  # the states and unknowns, as the solver orders them
    outputs: tuple[str, ...]  # those that are numbers
    logged: tuple[str, ...]  # the events whose times are kept
    coefficients: tuple[Node, ...]  # of the parameters


class _System:
    """A model's expressions, tidied, and with their switches held."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.moving = {model.input, *model.derivatives, *model.unknowns}
        self._varying = self.moving | {name for name, state in model.states.items() if not state.values}
        rates = {**model.derivatives, ENERGY: model.outputs.get("power", ZERO)}
        self.live_rates = {name: self.tidy(rate) for name, rate in rates.items()}
        self.voltage = self.tidy(model.outputs.get("voltage") or symbol(next(iter(model.states))))
        outputs = {name: self.tidy(node) for name, node in model.outputs.items()}
        self.outputs = {name: node for name, node in outputs.items() if node.op not in CONDITIONS}
        level = symbol(_LEVEL)
        rise = Event("crosses", apply("gt", self.voltage, level), gate=apply("lt", level, math.inf))
        self.events = [*model.events.values(), rise]
        self.tests = [(self.tidy(event.condition), self.tidy(event.gate)) for event in model.events.values()]
        # An edge is followed even while its gate is shut.
        tested = [
            (node, gate if event.trigger == "when" and node is condition else TRUE)
            for event, (condition, gate) in zip(self.events, self.tests, strict=False)
            for node in (condition, gate)
        ]
        self.tests.append((rise.condition, rise.gate))
        residuals = [self.tidy(residual) for residual in model.residuals]
        always = [*self.live_rates.values(), *residuals, self.voltage, *self.outputs.values()]
        self.switching = Switching([*((node, TRUE) for node in always), *tested, self.tests[-1]], self.moving)
        self.rates = {name: self.switching.held(rate) for name, rate in self.live_rates.items()}
        self.residuals = [self.switching.held_except(residual, model.unknowns) for residual in residuals]
        self._unknown_slopes = slopes_of_unknowns(
            self.residuals, model.unknowns, self.moving - {*model.unknowns}
        )
        jumps = self.switching.jumps_in([*(self.live_rates[name] for name in model.derivatives), *residuals])
        self.slidable = [
            s for s in self.switching.switches if s in jumps and {*self.slopes(s.margin)} - {model.input}
        ]
        self.switches = self.slidable + [s for s in self.switching.switches if s not in self.slidable]

    def tidy(self, expression: Node) -> Node:
        inlined = expand_powers(self.model.inline(expression))
        return tabulate(collect(inlined, self._varying), self.model, self._varying)

    def slopes(self, root: Node) -> Row:
        """Return its derivatives by the integrated states and the input, through the unknowns."""
        return substituted(gradient(root, self.moving), self._unknown_slopes)

    def drift(self, switch: Switch) -> Node:
        """Return the rate at which its margin changes."""
        slopes = self.slopes(switch.margin).items()
        return sum((slope * self._defined_rate(name) for name, slope in slopes), ZERO)

    def _defined_rate(self, name: str) -> Node:
        if name == self.model.input:
            return symbol(_SLOPE)
        return self.switching.held_where_defined(self.live_rates[name])

    def moved_by(self, switch: Switch) -> list[str]:
        """Return the states whose rates may depend on its weights."""
        names = {switch.above.value, switch.below.value}
        names |= {*self.model.unknowns} if names & self._in_residuals else set()
        return [name for name, symbols in self._in_rates.items() if names & symbols]

    @functools.cached_property
    def _in_rates(self) -> dict[str, set[str]]:
        return {name: set(symbols_in(rate)) for name, rate in self.rates.items()}

    @functools.cached_property
    def _in_residuals(self) -> set[str]:
        return set(symbols_in(*self.residuals))


def equations_of(model: Model) -> Equations:
    system = _System(model)
    order, jacobian, tables = _jacobian(system)
    layout = [*order, *(name for name in model.states if name not in order), *model.unknowns]
    newton = newton_iteration(system.residuals, model.unknowns, 2.0**-52)
    memory = list(newton.first)
    looks, live_looks, shape = _looks(system)
    held, switches = system.switching.held, system.switches
    balanced = {ENERGY, *(name for switch in system.slidable for name in system.moved_by(switch))}
    actions = [model.after_event(event) for event in model.events.values()]
    functions = {
        "rates": [system.rates[name] for name in order],
        "looks": looks,
        "sizes": [
            *(size_of_terms(system.rates[name]) if name in balanced else ZERO for name in order),
            *(_sensitivity(switch.margin) for switch in switches),
        ],
        "tests": [
            *(where(held(test[column]), 1, 0) for column in (0, 1) for test in system.tests),
            *(model.inline(event.delay) for event in system.events),
            *(where(switch.matters, 1, 0) for switch in switches),
        ],
        "drifts": [system.drift(switch) for switch in system.slidable],
        "jacobian": jacobian,
        "newton_start": list(newton.first.values()),
        "newton": [
            *(newton.following[name] for name in (*model.unknowns, *memory)),
            where(newton.done, 1, 0),
        ],
        "outputs": [system.switching.held_where_defined(node) for node in system.outputs.values()],
        **{str(index): [system.tidy(new) for new in action.values()] for index, action in enumerate(actions)},
    }
    if any(map(system.switching.may_be_undefined, system.live_rates.values())):
        functions["live_rates"] = [system.live_rates[name] for name in order]
    if live_looks:
        functions["live_looks"] = live_looks
    weights = [weight.value for switch in switches for weight in (switch.above, switch.below)]
    places = [*layout, *memory, model.input, _SLOPE, _LEVEL, *weights]
    functions, coefficients = _numbered(functions, places)
    names = list(model.events)
    logged = [name for name in names if name in (SPIKE, *(member.spike for member in model.members.values()))]
    shape |= {
        "moving": len(order),
        "size": len(layout),
        "unknowns": len(model.unknowns),
        "input": len(layout) + len(memory),
        "coefficients": len(coefficients),
        "shown": len(system.outputs),
        "events": len(system.events),
        "logged": len(logged),
        "spike": names.index(SPIKE) if SPIKE in names else -1,
    }
    tables |= {
        "logs": [*(logged.index(name) if name in logged else -1 for name in names), -1],
        "triggers": [_TRIGGERS.index(event.trigger) for event in system.events],
        "sources": [names.index(event.source) if event.source else -1 for event in system.events],
        "target_starts": [0, *itertools.accumulate(map(len, actions))],
        "targets": [layout.index(name) for action in actions for name in action],
    }
    return Equations(
        functions, shape, tables, tuple(layout), tuple(system.outputs), tuple(logged), coefficients
    )


def _jacobian(system: _System) -> tuple[list[str], list[Node], dict[str, list[int]]]:
    """Return the integrated states in the order of elimination, the entries, and their tables."""
    rows = {name: system.slopes(rate) for name, rate in system.rates.items()}
    pattern = {name: set(row) for name, row in rows.items()}
    for switch in system.slidable:  # its weights depend on all that its drift does
        direct = system.slopes(switch.margin)
        further = {*direct, *(other for name in direct for other in rows.get(name, ()))}
        for name in system.moved_by(switch):
            pattern[name] |= further
    order = [*sparsity.elimination_order({name: pattern[name] for name in system.model.derivatives}), ENERGY]
    place = {name: index for index, name in enumerate(order)}
    columns = sparsity.filled([[place[other] for other in pattern[name] if other in place] for name in order])
    entries = [rows[name].get(order[c], ZERO) for name, row in zip(order, columns, strict=True) for c in row]
    return (
        order,
        entries + [rows[name].get(system.model.input, ZERO) for name in order],
        sparsity.compressed(columns),
    )


def _looks(system: _System) -> tuple[list[Node], list[Node], dict[str, int]]:
    """Return what a look gives, its live twin if it needs one, and their shape."""
    switching, switches = system.switching, system.switches
    centres, divisors, phases = switching.landmarks()
    voltage = switching.held(system.voltage)
    looks = [*(switch.margin for switch in switches), *centres, *divisors, *phases, voltage]
    live = [
        *(apply("sub", *s.sides) for s in switches),
        *[ZERO] * len(centres + divisors + phases),
        system.voltage,
    ]
    weights = {weight.value for switch in switches for weight in (switch.above, switch.below)}
    undefined = any(switching.may_be_undefined(side) for s in switches for side in s.sides)
    slopes = gradient(voltage, system.moving)
    straight = {*slopes} <= {*system.rates} and not depending_on(list(slopes.values()), system.moving)
    shape = {
        "switches": len(switches),
        "slidable": len(system.slidable),
        "nested": int(bool(system.slidable or weights.intersection(symbols_in(*looks, *system.residuals)))),
        "centres": len(centres),
        "divisors": len(divisors),
        "phases": len(phases),
        "width": len(looks),
        "curved": int(not straight),
    }
    return looks, live if undefined else [], shape


def _sensitivity(root: Node) -> Node:
    """Return how far `root` moves for a relative change in each of its terms, to first order."""
    sizes: dict[Node, Node] = {}
    for node in in_order([root]):
        args = [sizes[arg] for arg in node.args]
        if node.op in ("add", "sub", "neg"):
            sizes[node] = sum(args, ZERO)
        elif node.op == "mul":
            sizes[node] = 0.5 * (args[0] * apply("abs", node.args[1]) + apply("abs", node.args[0]) * args[1])
        elif node.op == "div":
            sizes[node] = args[0] / apply("abs", node.args[1])
        elif node.op == "where":
            sizes[node] = where(node.args[0], *args[1:])
        else:
            sizes[node] = ZERO if node.op in CONDITIONS else apply("abs", node)
    return sizes[root]


def _numbered(
    functions: dict[str, list[Node]], places: Sequence[str]
) -> tuple[dict[str, list[Node]], tuple[Node, ...]]:
    """Name each symbol by its place, with the coefficients, which are also returned, after all others."""
    slots: dict[Node, int] = {}
    names = {name: f"v{place}" for place, name in enumerate(places)}
    hoisted = hoist([root for roots in functions.values() for root in roots], names, slots)

    def rule(node: Node, _: list[Node]) -> Node | None:
        is_coefficient = node.op == "symbol" and node.value[0] == "c"
        return symbol(f"v{len(places) + int(node.value[1:])}") if is_coefficient else None

    roots = iter(rebuild(expand_extrema(hoisted, set(names.values())), rule))
    return {name: list(itertools.islice(roots, len(old))) for name, old in functions.items()}, tuple(slots)
