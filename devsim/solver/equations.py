"""A model as the functions and tables that the integrator is given; see `kernel.run`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from devsim.compiler.adjoint import gradient
from devsim.compiler.algebra import depending_on, expand_extrema, expand_powers
from devsim.compiler.implicit import newton_iteration, size_of_terms
from devsim.compiler.program import hoist
from devsim.physics.expression import (
    CONDITIONS,
    ZERO,
    Node,
    apply,
    in_order,
    rebuild,
    symbol,
    symbols_in,
    where,
)
from devsim.physics.model import SPIKE, Model
from devsim.solver import sparsity
from devsim.solver.system import ENERGY, LEVEL, SLOPE, System

_MAX_ENTRIES = (
    12  # for each state; a denser Jacobian would take longer to compile than to find by differences
)
TRIGGERS = ("when", "crosses", "after")


@dataclass(frozen=True)
class Equations:
    functions: dict[str, list[Node]]  # over the symbols v0...; an event's action is named by its number
    shape: dict[str, int]
    tables: dict[str, list[int]]
    layout: tuple[str, ...]  # the states and unknowns, as the solver orders them
    outputs: tuple[str, ...]  # those that are numbers
    logged: tuple[str, ...]  # the events whose times are kept
    coefficients: tuple[Node, ...]  # of the parameters


def equations_of(model: Model, probes: Sequence[Node] = ()) -> Equations:
    """`probes` are inlined expressions, which are only looked at: their kinks are not located."""
    system = System(model)
    order, jacobian, tables = _jacobian(system)
    layout = [*order, *(name for name in model.states if name not in order), *model.unknowns]
    newton = newton_iteration(system.residuals, model.unknowns, 2.0**-52)
    memory = list(newton.first)
    looks, live_looks, shape = _looks(system)
    held, switches = system.switching.held, system.switches
    balanced = {ENERGY, *(name for names in system.moved_by.values() for name in names)}
    actions = system.actions
    functions = {
        "rates": [system.rates[name] for name in order],
        "looks": looks,
        "sizes": [
            *(size_of_terms(system.rates[name]) if name in balanced else ZERO for name in order),
            *(_sensitivity(switch.margin) for switch in switches),
        ],
        "tests": [
            *(where(held(test), 1, 0) for test in (*system.conditions, *system.gates)),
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
        **{str(index): list(action.values()) for index, action in enumerate(actions)},
    }
    if any(map(system.switching.may_be_undefined, system.live_rates.values())):
        functions["live_rates"] = [system.live_rates[name] for name in order]
    if probes:
        functions["probes"] = list(map(expand_powers, probes))
    if live_looks:
        functions["live_looks"] = live_looks
    weights = [weight.value for switch in switches for weight in (switch.above, switch.below)]
    places = [*layout, *memory, model.input, SLOPE, LEVEL, *weights]
    functions, coefficients = numbered(functions, places)
    names, units = list(model.events), [*(model.states[name].unit for name in order[:-1]), ENERGY]
    logged = [name for name in names if name in (SPIKE, *(member.spike for member in model.members.values()))]
    shape |= {
        "moving": len(order),
        "size": len(layout),
        "unknowns": len(model.unknowns),
        "input": len(layout) + len(memory),
        "coefficients": len(coefficients),
        "shown": len(system.outputs),
        "probed": len(probes),
        "events": len(system.events),
        "exact_slopes": int(bool(jacobian)),
        "logged": len(logged),
        "spike": names.index(SPIKE) if SPIKE in names else -1,
    }
    tables |= {
        "kin": [units.index(unit) for unit in units],
        "logs": [*(logged.index(name) if name in logged else -1 for name in names), -1],
        "triggers": [TRIGGERS.index(event.trigger) for event in system.events],
        "sources": [names.index(event.source) if event.source else -1 for event in system.events],
        "target_starts": [0, *itertools.accumulate(map(len, actions))],
        "targets": [layout.index(name) for action in actions for name in action],
    }
    return Equations(
        functions, shape, tables, tuple(layout), tuple(system.outputs), tuple(logged), coefficients
    )


def _jacobian(system: System) -> tuple[list[str], list[Node], dict[str, list[int]]]:
    """Return the integrated states in the order of elimination, the entries (none if it is dense), and their tables."""
    model = system.model
    pattern = {name: system.reads(rate) & model.derivatives.keys() for name, rate in system.rates.items()}
    is_sparse = sum(map(len, pattern.values())) <= _MAX_ENTRIES * max(len(pattern), _MAX_ENTRIES)
    direct = dict(pattern)
    for switch, names in system.moved_by.items():  # its weights depend on all that its drift does
        read = system.reads(switch.margin) & model.derivatives.keys()
        pattern |= {name: pattern[name].union(read, *(direct[other] for other in read)) for name in names}
    order = [*sparsity.elimination_order({name: pattern[name] for name in system.model.derivatives}), ENERGY]
    place = {name: index for index, name in enumerate(order)}
    columns = sparsity.filled([[place[other] for other in pattern[name] if other in place] for name in order])
    entries = []
    if is_sparse:
        rows = [system.slopes(system.rates[name]) for name in order]
        entries = [row.get(order[c], ZERO) for row, kept in zip(rows, columns, strict=True) for c in kept]
        entries += [row.get(model.input, ZERO) for row in rows]
    return order, entries, sparsity.compressed(columns)


def _looks(system: System) -> tuple[list[Node], list[Node], dict[str, int]]:
    """Return what a look gives, its live twin if it needs one, and their shape."""
    switching, switches = system.switching, system.switches
    centres, divisors = switching.landmarks()
    voltage = switching.held(system.voltage)
    looks = [*(switch.margin for switch in switches), *centres, *divisors, voltage]
    live = [
        *(apply("sub", *s.sides) for s in switches),
        *[ZERO] * len(centres + divisors),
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
        "wavy": int(any(node.op in ("sin", "cos") for node in in_order(looks[:-1]))),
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


def numbered(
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
