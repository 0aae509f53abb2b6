"""A circuit as SPICE's own parts, with an instance of a subcircuit for each device."""

from __future__ import annotations

from collections.abc import Mapping

from devsim.compiler.roots import explicit
from devsim.errors import DevsimError
from devsim.export.notation import Names, plain_name
from devsim.export.spice import Subcircuit
from devsim.physics.circuit import GROUND, SOURCES, Part
from devsim.physics.expression import Node, evaluate, evaluator, symbol
from devsim.physics.model import Model
from devsim.physics.profile import Profile
from devsim.solver.solve import solver_of

_LETTERS = {"resistor": "R", "capacitor": "C", "inductor": "L", "voltage": "V", "current": "I"}
_LETTERS |= {"device": "X", "heat": "G"}


def _at_start(profile: Profile, drive: float) -> dict[str, float]:
    """Return the states, the unknowns and the nodes' voltages at time 0."""
    model, solved = profile.model, explicit(profile.model)
    assert model.circuit
    known = {**profile.parameters, model.input: drive}

    def update(expressions: Mapping[str, Node]) -> None:
        found = evaluator([solved.inline(each) for each in expressions.values()])(known)
        known.update(zip(expressions, map(float, found), strict=True))

    update({name: state.start for name, state in model.states.items()})
    if model.resting:
        states, settled = solver_of(model.resting).at_rest(profile.parameters, 1)
        if not settled.all():
            raise DevsimError(
                "export: the circuit never comes to rest. Write start values in place of 'steady'."
            )
        known |= {name: float(values[0]) for name, values in states.items()}
    if "start" in model.events:
        update(model.after_event(model.events["start"]))
    names = [*model.unknowns, *(f"v({node})" for node in model.circuit.nodes)]
    update({name: model.outputs.get(name, symbol(name)) for name in names})
    return known | {f"v({GROUND})": 0.0}


def _waveform(form: str, numbers: list[float], edge: float) -> str:
    """A jump takes `edge` seconds, or less where the waveform itself is as quick."""
    first, second, third, *rest = numbers
    if form == "sine":
        return f"SIN({first!r} {second!r} {third!r})"
    if form == "triangle":  # a width of 0 would mean the whole run
        slope, top = third * (0.5 - 1e-9), third * 1e-9
        return f"PULSE({first!r} {second!r} 0 {slope!r} {slope!r} {top!r} {third!r})"
    edge = min(edge, third * 1e-4, *((period - third) * 1e-4 for period in rest))
    if form == "step":
        return f"PWL(0 {first!r} {third - edge!r} {first!r} {third!r} {second!r})"
    return f"PULSE({second!r} {first!r} {third - edge!r} {edge!r} {edge!r} {rest[0] - third - edge!r} {rest[0]!r})"


class CircuitNetlist:
    """Nodes get the prefix n_, so that none is a word of ngspice. The node `out` shows the `voltage` output."""

    def __init__(self, profile: Profile, drive_at_start: float) -> None:
        assert profile.model.circuit
        self.profile, self.circuit = profile, profile.model.circuit
        self.starts = _at_start(profile, drive_at_start)
        nodes, elements = Names(), Names()
        self.nodes = {node: nodes.new(f"n_{plain_name(node)}") for node in self.circuit.nodes}
        self.heated = {
            name: nodes.new(f"t_{plain_name(name)}")
            for name in dict.fromkeys(end for link in self.circuit.of_kind("heat") for end in link.between)
        }
        self.elements = {}
        for name, part in self.circuit.parts.items():
            letter, plain = _LETTERS[part.kind], plain_name(name)
            self.elements[name] = elements.new(plain if plain[0].upper() == letter else f"{letter}_{plain}")
        self.subcircuits: dict[tuple[Model | None, bool], Subcircuit] = {}
        titles = Names()
        for part in self.circuit.of_kind("device"):
            if part.device and (key := (part.device, part.name in self.heated)) not in self.subcircuits:
                title = titles.new(f"devsim_{plain_name(part.device.name)}")
                self.subcircuits[key] = Subcircuit(title, part.device, self._values(part), key[1])

    def lines(self, drive: str, edge: float) -> list[str]:
        """`drive` is the waveform of the sources that take the input."""
        lines = [
            f"{self.elements[name]} {self._wiring(part)} {self._value(part, drive, edge)}"
            for name, part in self.circuit.parts.items()
        ]
        lines += [f".ic v({spelled})={self.starts[f'v({node})']!r}" for node, spelled in self.nodes.items()]
        return [*lines, f"Eout out 0 {' '.join(map(self._node, self._shown()))} 1"]

    def _node(self, node: str) -> str:
        return self.nodes.get(node, "0")

    def _shown(self) -> tuple[str, str]:
        circuit = self.circuit
        node, devices = circuit.voltage or circuit.spike * circuit.spikes_at_node, circuit.of_kind("device")
        if node or not devices:
            return node or circuit.nodes[-1], GROUND
        return circuit.parts.get(circuit.spike, devices[0]).between

    def _values(self, part: Part) -> dict[str, float]:
        return {name: float(evaluate(node, self.profile.parameters)) for name, node in part.values.items()}

    def _wiring(self, part: Part) -> str:
        if part.kind == "heat":  # a conductance, which unlike a resistor may be 0
            return " ".join([self.heated[name] for name in part.between] * 2)
        ends = [self._node(node) for node in part.between[:: -1 if part.kind == "current" else 1]]
        return " ".join([*ends, self.heated[part.name]] if part.name in self.heated else ends)

    def _value(self, part: Part, drive: str, edge: float) -> str:
        if part.device:
            subcircuit = self.subcircuits[part.device, part.name in self.heated]
            starts = {name: self.starts[f"{part.name}.{name}"] for name in subcircuit.behaviour.node_of}
            return " ".join([subcircuit.name, *subcircuit.settings(self._values(part), starts)])
        if part.form:
            return _waveform(part.form, list(self._values(part).values()), edge)
        if part.value is symbol(self.circuit.input):
            return drive
        value = float(evaluate(part.value, self.profile.parameters))
        if part.kind == "inductor":
            return f"{value!r} ic={self.starts[f'i({part.name})']!r}"
        return f"DC {value!r}" if part.kind in SOURCES else repr(value)
