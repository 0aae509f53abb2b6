"""A model's expressions as the solver takes them: tidied, with their switches held, and with their slopes."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

from devsim.compiler.adjoint import gradient
from devsim.compiler.algebra import collect, expand_powers, tabulate
from devsim.compiler.implicit import Row, coupled_groups, slopes_of_unknowns, substituted
from devsim.physics.expression import CONDITIONS, TRUE, ZERO, Node, apply, in_order, symbol
from devsim.physics.model import Event, Model
from devsim.solver.switching import Switch, Switching

# No model can use these names.
ENERGY, SLOPE, LEVEL = "#energy", "#slope", "#level"


class System:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.moving = {model.input, *model.derivatives, *model.unknowns}
        rates = {**model.derivatives, ENERGY: model.outputs.get("power", ZERO)}
        voltage = model.outputs.get("voltage") or symbol(next(iter(model.states)))
        events, actions = model.events.values(), [model.after_event(event) for event in model.events.values()]
        tidied = _tidied(
            model,
            [*rates.values()],
            [voltage],
            [*model.outputs.values()],
            model.residuals,
            [event.condition for event in events],
            [event.gate for event in events],
            *([*action.values()] for action in actions),
        )
        live_rates, [self.voltage], outputs, residuals, conditions, gates, *new_values = tidied
        self.live_rates = dict(zip(rates, live_rates, strict=True))
        self.outputs = {
            n: node for n, node in zip(model.outputs, outputs, strict=True) if node.op not in CONDITIONS
        }
        self.actions = [dict(zip(*pair, strict=True)) for pair in zip(actions, new_values, strict=True)]
        rise = Event(
            "crosses", apply("gt", self.voltage, symbol(LEVEL)), gate=apply("lt", symbol(LEVEL), math.inf)
        )
        self.events, self.conditions, self.gates = (
            [*events, rise],
            [*conditions, rise.condition],
            [*gates, rise.gate],
        )

        # An edge is followed even while its gate is shut.
        gated = [gate if event.trigger == "when" else TRUE for event, gate in zip(events, gates, strict=True)]
        always = [*live_rates, *residuals, self.voltage, *self.outputs.values(), *gates]
        used = [*((node, TRUE) for node in always), *zip(self.conditions, [*gated, rise.gate], strict=True)]
        self.switching = Switching(used, self.moving)
        self.rates = {name: self.switching.held(rate) for name, rate in self.live_rates.items()}
        self.residuals = [self.switching.held_except(residual, model.unknowns) for residual in residuals]

        switches = self.switching.switches
        self._reads = self._symbols_read([*self.rates.values(), *(switch.margin for switch in switches)])
        jumps = self.switching.jumps_in([*live_rates[:-1], *residuals])
        self.slidable = [
            s for s in switches if s in jumps and self.reads(s.margin) & model.derivatives.keys()
        ]
        self.switches = self.slidable + [switch for switch in switches if switch not in self.slidable]

    def _symbols_read(self, roots: Sequence[Node]) -> dict[Node, frozenset[str]]:
        weights = {weight.value for s in self.switching.switches for weight in (s.above, s.below)}
        reads: dict[Node, frozenset[str]] = {}
        for node in in_order([*self.residuals, *roots]):
            counts = node.op == "symbol" and (node.value in self.moving or node.value in weights)
            reads[node] = frozenset([node.value] * counts).union(*(reads[arg] for arg in node.args))
        return reads

    @functools.cached_property
    def _behind_unknowns(self) -> dict[str, frozenset[str]]:
        groups = coupled_groups(self.residuals, self.model.unknowns)
        return {
            n: frozenset().union(*map(self._reads.__getitem__, rows)) for names, rows in groups for n in names
        }

    def reads(self, root: Node) -> frozenset[str]:
        """Return what moves a rate or a margin, also through the unknowns: states, the input and weights."""
        direct = self._reads[root]
        return direct.union(*{self._behind_unknowns[name] for name in direct & self.model.unknowns.keys()})

    @functools.cached_property
    def _unknown_slopes(self) -> dict[str, Row]:
        return slopes_of_unknowns(self.residuals, self.model.unknowns, self.moving - {*self.model.unknowns})

    def slopes(self, root: Node) -> Row:
        """Return its derivatives by the integrated states and the input, through the unknowns."""
        direct = gradient(root, self.moving)
        return substituted(direct, self._unknown_slopes) if direct.keys() & self.model.unknowns else direct

    def drift(self, switch: Switch) -> Node:
        """Return the rate at which its margin changes."""
        return sum(
            (slope * self._defined_rate(name) for name, slope in self.slopes(switch.margin).items()), ZERO
        )

    def _defined_rate(self, name: str) -> Node:
        return (
            symbol(SLOPE)
            if name == self.model.input
            else self.switching.held_where_defined(self.live_rates[name])
        )

    @functools.cached_property
    def moved_by(self) -> dict[Switch, list[str]]:
        """For each switch that can slide, the states whose rates depend on its weights."""
        reads = {name: self.reads(rate) for name, rate in self.rates.items()}
        return {
            switch: [
                name for name in reads if not reads[name].isdisjoint((switch.above.value, switch.below.value))
            ]
            for switch in self.slidable
        }


def _tidied(model: Model, *groups: Sequence[Node]) -> list[list[Node]]:
    """All go through as one node, since a circuit's expressions share most of their graph."""
    varying = {
        model.input,
        *model.unknowns,
        *(name for name, state in model.states.items() if not state.values),
    }
    whole = Node("all", [*map(model.inline, itertools.chain(*groups)), symbol(model.input)])
    roots = iter(tabulate(collect(expand_powers(whole), varying, most=4), model, varying).args)
    return [list(itertools.islice(roots, len(group))) for group in groups]
