"""Compose a circuit into an ordinary model, by nodal analysis.

Nodes that voltage sources join move as one, a supernode. Supernodes that capacitors join form an island. Within an
island the voltages are states; an island that no capacitor ties to ground also has one unknown, which Kirchhoff's
current law fixes.
"""

from __future__ import annotations

import graphlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from devsim.errors import quote, suggest
from devsim.physics.capacitance import Capacitances
from devsim.physics.circuit import GROUND, SOURCES, SPIKE_LEVEL, Circuit, Part
from devsim.physics.expression import (
    ONE,
    ZERO,
    Node,
    apply,
    number,
    rebuild,
    substitute,
    symbol,
    symbols_in,
    total,
)
from devsim.physics.model import SPIKE, Event, Member, Model, State
from devsim.physics.topology import PartError, roots_of, spanning_forest
from devsim.physics.waveforms import waveform

NO_INPUT = "drive"


def compose(circuit: Circuit, name: str, written: Mapping[str, Any]) -> Model:
    model = _Composer(circuit).model(name, written)
    if not circuit.steady:
        return model
    held = {
        part.name: replace(part, form="", value=next(iter(part.values.values())), values={})
        if part.form
        else part
        for part in circuit.parts.values()
    }
    resting = _Composer(replace(circuit, parts=held)).model(name, {**written, "held": True})
    return replace(model, resting=resting)


class _Composer:
    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        self.quantities: dict[str, Node] = {}
        self.states: dict[str, State] = {}
        self.unknowns: dict[str, State] = {}
        self.derivatives: dict[str, Node] = {}
        self.residuals: list[Node] = []
        self.events: dict[str, Event] = {}
        self.outputs: dict[str, Node] = {}
        self.requirements: list[Node] = []
        self.members: dict[str, Member] = {}
        self.values = {part.name: self._value(part) for part in circuit.parts.values()}
        self._join_nodes()
        self._set_voltages()
        self.heat = self._heat_flows()
        self.currents = {part.name: self._current(part) for part in circuit.parts.values()}
        self._conserve_charge()
        self._set_starts()

    def named(self, name: str, expression: Node) -> Node:
        if expression.args:
            self.quantities[name] = expression
        return symbol(name) if expression.args else expression

    def across(self, part: Part) -> Node:
        return self.voltages[part.between[0]] - self.voltages[part.between[1]]

    def _value(self, part: Part) -> Node:
        if not part.form:
            return self.named(f"{part.name}.value", part.value)
        clock = symbol(f"{part.name}.clock")
        self.states[clock.value], self.derivatives[clock.value] = State("s", ZERO), ONE
        if period := part.values.get("period"):
            again = Event("when", apply("ge", clock, period), actions=((clock.value, clock - period),))
            self.events[f"{part.name}.again"] = again
            self.requirements += [apply("lt", part.values["width"], period)] if "width" in part.values else []
        return self.named(f"{part.name}.value", waveform(part.form, list(part.values.values()), clock))

    def _join_nodes(self) -> None:
        circuit, self.sources = self.circuit, self.circuit.of_kind("voltage")
        self.capacitors = circuit.of_kind("capacitor")
        charged = [node for part in self.capacitors for node in part.between]
        started = [node for node in circuit.nodes if node in circuit.start]
        self.tree = spanning_forest(
            [GROUND, *started, *charged, *circuit.nodes], [p.between for p in self.sources]
        )
        self.supernode = roots_of(self.tree)
        self.offsets: dict[str, Node] = {}  # above the supernode's root
        for node, (parent, index) in self.tree.items():
            source = self.sources[index] if index >= 0 else None
            step = self.values[source.name] * (1 if node == source.between[0] else -1) if source else ZERO
            self.offsets[node] = self.offsets.get(parent, ZERO) + step
        joined = [(self.supernode[p.between[0]], self.supernode[p.between[1]]) for p in self.capacitors]
        roots = list(dict.fromkeys(self.supernode[node] for node in circuit.nodes))
        self.island = roots_of(spanning_forest([GROUND, *sorted(roots, key=started.__contains__)], joined))
        self.charged = [root for root in roots if self.island[root] != root]
        values = [(*ends, self.values[p.name]) for ends, p in zip(joined, self.capacitors, strict=True)]
        self.capacitances = Capacitances(self.charged, values, self.named)
        self.requirements += [apply("gt", each, 0) for each in self.capacitances.totals.values()]

    def _set_voltages(self) -> None:
        """A state leaves out what the sources couple in, so that it follows the charge and never jumps."""
        coupled: dict[str, Node] = {}
        for part in self.capacitors:
            for here, there in (part.between, part.between[::-1]):
                if (root := self.supernode[here]) != self.supernode[there]:
                    charge = self.values[part.name] * (self.offsets[there] - self.offsets[here])
                    coupled[root] = coupled.get(root, ZERO) + charge
        self.shifts = self.capacitances.divide("coupled", coupled)
        self.state_of: dict[str, str] = {}
        levels = {GROUND: ZERO}
        for root in (root for root, first in self.island.items() if root == first != GROUND):
            self.unknowns[f"v({root})"], levels[root] = State("V", ZERO), symbol(f"v({root})")
        for root in self.charged:
            above = "" if self.island[root] == GROUND else f",{self.island[root]}"
            state = self.state_of[root] = f"{'v' if self.shifts[root] is ZERO else 'u'}({root}{above})"
            self.states[state] = State("V", ZERO)
            levels[root] = levels[self.island[root]] + symbol(state) + self.shifts[root]
        self.voltages = {GROUND: ZERO}
        for node in self.circuit.nodes:
            self.voltages[node] = self.named(f"v({node})", levels[self.supernode[node]] + self.offsets[node])
            if f"v({node})" not in self.states and f"v({node})" not in self.unknowns:
                self.outputs[f"v({node})"] = self.voltages[node]

    def _heat_flows(self) -> dict[str, list[Node]]:
        flows: dict[str, list[Node]] = {}
        for link in self.circuit.of_kind("heat"):
            devices = [self.circuit.parts[name].device for name in link.between]
            first, second = (
                symbol(f"{name}.{device.terminals.temperature}")
                for name, device in zip(link.between, devices, strict=True)
                if device and device.terminals
            )
            flow = self.named(f"q({link.name})", self.values[link.name] * (first - second))
            flows.setdefault(link.between[0], []).append(-flow)
            flows.setdefault(link.between[1], []).append(flow)
        return flows

    def _current(self, part: Part) -> Node:
        """Return what flows through it from its first node to the second, if that needs no derivative."""
        value, name = self.values[part.name], f"i({part.name})"
        if part.kind == "resistor":
            return self.named(name, self.across(part) / value)
        if part.kind == "inductor":
            self.states[name], self.derivatives[name] = State("A", ZERO), self.across(part) / value
            return symbol(name)
        if part.kind == "device":
            self.outputs[name] = self._place(part)
            return self.outputs[name]
        return -value if part.kind == "current" else ZERO

    def _place(self, part: Part) -> Node:
        """Add a device's equations under its name, and return its current."""
        device, prefix = part.device, f"{part.name}."
        assert device and device.terminals

        def own(root: Node) -> Node:
            return rebuild([root], lambda n, _: symbol(prefix + n.value) if n.op == "symbol" else None)[0]

        def event_name(name: str) -> str:
            leads = name == SPIKE and part.name == self.circuit.spike and not self.circuit.spikes_at_node
            return name if leads or not name else prefix + name

        given = {device.input: self.across(part), **part.values}
        given |= {device.terminals.heat: total(self.heat.get(part.name, []))} if device.terminals.heat else {}
        self.quantities |= {prefix + n: node for n, node in given.items() if node is not symbol(prefix + n)}
        self.quantities |= {prefix + name: own(node) for name, node in device.quantities.items()}
        for ours, theirs in ((self.states, device.states), (self.unknowns, device.unknowns)):
            ours |= {prefix + name: replace(each, start=own(each.start)) for name, each in theirs.items()}
        self.derivatives |= {prefix + name: own(rate) for name, rate in device.derivatives.items()}
        self.residuals += map(own, device.residuals)
        self.requirements += map(own, device.requirements)
        for name, event in device.events.items():
            actions = tuple((prefix + state, own(new)) for state, new in event.actions)
            timing = event_name(event.source), own(event.delay)
            self.events[event_name(name)] = Event(
                event.trigger, own(event.condition), *timing, own(event.gate), actions
            )
        outputs = {name: own(node) for name, node in device.outputs.items()}
        latched = outputs.pop("latched", None)
        self.members[part.name] = Member(event_name(SPIKE) if SPIKE in device.events else "", latched)
        self.outputs |= {prefix + name: node for name, node in outputs.items()}
        return symbol(prefix + device.terminals.current)

    def _inflows(self, group: Mapping[str, str]) -> dict[str, list[Node]]:
        """Return the currents into each group of nodes."""
        found: dict[str, list[Node]] = {name: [] for name in group.values()}
        for part in self.circuit.parts.values():
            if part.kind not in ("heat", "voltage") and group[part.between[0]] != group[part.between[1]]:
                found[group[part.between[0]]].append(-self.currents[part.name])
                found[group[part.between[1]]].append(self.currents[part.name])
        return found

    def _conserve_charge(self) -> None:
        islands = self._inflows({node: self.island[root] for node, root in self.supernode.items()})
        self.residuals += [total(currents) for root, currents in islands.items() if root != GROUND]
        inflows = self._inflows(self.supernode)
        rates = self.capacitances.divide("rate", {root: total(inflows[root]) for root in self.charged})
        # The capacitors move first, as on the bench: a fixed step takes the equations in order.
        self.derivatives = {self.state_of[root]: rates[root] for root in self.charged} | self.derivatives
        self.states = {name: self.states[name] for name in self.state_of.values()} | self.states
        # These currents lack what a changing source drives straight into a capacitor. A cycle's energy does not.
        for part in self.capacitors:
            first, second = (rates.get(self.supernode[node], ZERO) for node in part.between)
            self.currents[part.name] = self.values[part.name] * (first - second)
        beyond = self._inflows({node: node for node in self.supernode})
        for node, (parent, index) in reversed(self.tree.items()):
            if index >= 0:
                source = self.sources[index]
                outward = 1 if node == source.between[0] else -1
                delivered = self.named(f"i({source.name})", -outward * total(beyond[node]))
                self.currents[source.name] = -delivered
                beyond[parent].append(-outward * delivered)

    def _set_starts(self) -> None:
        circuit, at_once = self.circuit, []
        for name, value in circuit.start.items():
            variable, start = (
                self.state_of.get(name, f"v({name})" if name in self.voltages else name),
                number(value),
            )
            if name in self.state_of:
                clocks = {f"{part.name}.clock": ZERO for part in circuit.parts.values() if part.form}
                shift = substitute(self._written_out(self.shifts[name]), clocks)
                start = number(value - circuit.start.get(self.island[name], 0.0)) - shift
                if circuit.input in symbols_in(shift):  # known only once the drive is on
                    at_once.append((variable, start))
                    start = substitute(start, {circuit.input: ZERO})
            table = self.states if variable in self.states else self.unknowns
            if name in self.voltages and variable not in table:
                raise PartError(name, f"a voltage source sets the node {name!r}. Leave it out.")
            if variable not in table:
                known = suggest(name, [*circuit.nodes, *self.states])
                raise PartError(name, f"{quote(name)} is neither a node nor a state. {known}")
            if table[variable].values and value not in table[variable].values:
                raise PartError(name, f"got {value:g}. Write one of {list(table[variable].values)}.")
            table[variable] = replace(table[variable], start=start)
        if at_once:
            self.states["start.done"] = State("1", ZERO, (0.0, 1.0))
            actions = (*at_once, ("start.done", ONE))
            self.events = {
                "start": Event("when", apply("eq", symbol("start.done"), 0), actions=actions)
            } | self.events

    def _ordered(self) -> dict[str, Node]:
        uses = {
            name: [s for s in symbols_in(node) if s in self.quantities]
            for name, node in self.quantities.items()
        }
        return {name: self.quantities[name] for name in graphlib.TopologicalSorter(uses).static_order()}

    def _written_out(self, root: Node) -> Node:
        resolved: dict[str, Node] = {}
        for name, expression in self._ordered().items() if root is not ZERO else ():
            resolved[name] = substitute(expression, resolved)
        return substitute(root, resolved)

    def _main_outputs(self) -> dict[str, Node]:
        circuit, devices = self.circuit, self.circuit.of_kind("device")
        lead = circuit.parts.get("" if circuit.spikes_at_node else circuit.spike) or next(iter(devices), None)
        node = circuit.voltage or circuit.spike * circuit.spikes_at_node
        if node or not lead:
            outputs = {"voltage": self.voltages[node or circuit.nodes[-1]]}
        else:
            outputs = {"voltage": self.across(lead)}
        changing = {circuit.input, *(f"{part.name}.clock" for part in circuit.parts.values())}
        pushed = total([self.offsets[end] for part in self.capacitors for end in part.between])
        inexact = (
            circuit.of_kind("voltage", "capacitor")
            if changing & {*symbols_in(self._written_out(pushed))}
            else []
        )
        if shown := circuit.parts.get(circuit.current, lead):
            if shown in inexact:
                problem = (
                    "a changing source lies on a capacitor, so its current is unknown. Name another part."
                )
                raise PartError(shown.name, problem)
            outputs["current"] = self.currents[shown.name] * (-1 if shown.kind in SOURCES else 1)
        outputs["power"] = total([-self.currents[p.name] * self.across(p) for p in circuit.of_kind(*SOURCES)])
        if lead and (latched := self.members[lead.name].latched):
            outputs["latched"] = latched
        return outputs | {f"i({p.name})": -self.currents[p.name] for p in self.sources if not inexact}

    def model(self, name: str, written: Mapping[str, Any]) -> Model:
        circuit, spike_unit = self.circuit, "V"
        if circuit.spikes_at_node:
            self.events[SPIKE] = Event(
                "crosses", apply("gt", self.voltages[circuit.spike], symbol(SPIKE_LEVEL))
            )
        elif circuit.spike and (device := circuit.parts[circuit.spike].device):
            spike_unit = device.spike_unit
        return Model(
            name=name,
            input=circuit.input or NO_INPUT,
            input_unit=circuit.input_unit,
            parameters=circuit.parameters,
            states=self.states,
            quantities=self._ordered(),
            derivatives=self.derivatives,
            events=self.events,
            outputs=self._main_outputs() | self.outputs,
            requirements=tuple(dict.fromkeys(self.requirements)),
            spike_unit=spike_unit,
            written=written,
            unknowns=self.unknowns,
            residuals=tuple(self.residuals),
            circuit=circuit,
            members=self.members,
        )
