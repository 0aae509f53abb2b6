"""Read a profile's `circuit`, checking every part."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from devsim.config.field import Field
from devsim.errors import quote, suggest
from devsim.physics import cells
from devsim.physics.circuit import GROUND, SOURCES, SPIKE_LEVEL, UNITS, Circuit, Part
from devsim.physics.expression import Node, apply, symbol
from devsim.physics.model import SPIKE, Model, Parameter
from devsim.physics.model_file import RESERVED
from devsim.physics.nodal import compose
from devsim.physics.parser import check_name
from devsim.physics.spread import deviates, read_share
from devsim.physics.topology import PartError, check_topology
from devsim.physics.waveforms import FORMS, TIMING_UNITS

if TYPE_CHECKING:
    from devsim.physics.profile import Profile

MAX_PARTS = 1000
_KEYS = ("doc", "input", "devices", "parts", "start", "spike", "outputs")
_KINDS = (*UNITS, "device")
_BOUNDS = {"resistor": "above", "inductor": "above", "capacitor": "at_least", "heat": "at_least"}
_GROUNDS = (GROUND, "gnd", "0")


def read_circuit(
    section: Field, name: str, read_device: Callable[[Field], Profile]
) -> tuple[Model, dict[str, float]]:
    """Return the circuit as a model, and the spread that it gives its parameters."""
    reader = _CircuitReader(section, read_device)
    circuit = reader.circuit()
    try:
        check_topology(circuit)
        return compose(circuit, name, reader.written), reader.spread
    except PartError as error:
        place = (reader.places | reader.starts).get(error.part, section)
        raise place.error(str(error)) from None


class _CircuitReader:
    def __init__(self, section: Field, read_device: Callable[[Field], Profile]) -> None:
        section.mapping(_KEYS, required=("parts",))
        self.section, self.read_device = section, read_device
        self.parts: dict[str, Part] = {}
        self.places: dict[str, Field] = {}
        self.starts = {} if section.get("start").value == "steady" else section.get("start").mapping()
        self.parameters: dict[str, Parameter] = {}
        self.spread: dict[str, float] = {}
        self.devices: dict[str, Profile] = {}
        self.inputs = {name: unit.choice(("V", "A")) for name, unit in section.get("input").mapping().items()}
        if len(self.inputs) > 1:
            raise section.get("input").wrong(
                "one name with its unit, such as {v_in: V}. Other sources take their own drives"
            )
        for name in self.inputs:
            self.check_name(name, section.get("input"))
        self.written: dict[str, Any] = section.plain() | {"devices": {}}
        # Of the row or grid that is being read.
        self.exceptions: dict[str, Field] = {}
        self.seed = 0

    def circuit(self) -> Circuit:
        get = self.section.get
        entries = get("parts").mapping()
        self.check_size(len(entries), get("parts"))
        for name, spec in entries.items():
            if "repeat" in spec.mapping():
                self.repeated(spec, self.written["parts"][name])
            else:
                self.add(name, spec, self.written["parts"][name], [("", {}, {})])
        if not self.parts or all(part.kind == "heat" for part in self.parts.values()):
            raise get("parts").wrong("parts such as 'R_1: {resistor: 47 kohm, between: [top, a]}'")
        [(input_name, input_unit)] = self.inputs.items() or [("", "1")]
        if input_name and not any(part.value is symbol(input_name) for part in self.parts.values()):
            raise get("input").error(
                f"no source takes {input_name!r}. Write it as the value of one, or leave this out."
            )
        steady = get("start").value == "steady"
        circuit = Circuit(input_name, input_unit, self.parts, self.parameters, steady=steady)
        for link in circuit.of_kind("heat"):
            self.check_heat(link)
        get("outputs").mapping(SOURCES)
        voltage, current = (get("outputs").get(name) for name in SOURCES)
        wired = [name for name, part in self.parts.items() if part.kind != "heat"]
        return replace(
            self.with_spike(circuit),
            start={name: self.start(circuit, name, entry) for name, entry in self.starts.items()},
            voltage="" if voltage.value is None else voltage.choice(circuit.nodes),
            current="" if current.value is None else current.choice(wired),
        )

    def check_size(self, count: int, place: Field) -> None:
        if count > MAX_PARTS:
            raise place.error(f"that makes {count:,} parts. Write {MAX_PARTS:,} at most.")

    def check_name(self, name: str, place: Field) -> None:
        with place.blame():
            check_name(name)
        if name in RESERVED and name != "source":
            raise place.error(f"the name {name!r} is a profile setting. Write another.")

    def repeated(self, spec: Field, written: dict[str, Any]) -> None:
        spec.mapping(
            ("repeat", "ring", "nodes", "parts", "links", "except", "seed", "doc"), required=("parts",)
        )
        shape = [item.integer() for item in spec.get("repeat").items()]
        if not 1 <= len(shape) <= 2:
            raise spec.get("repeat").wrong("the number of cells, or [rows, columns]")
        parts, links = spec.get("parts").mapping(), spec.get("links").mapping()
        self.check_size(len(self.parts) + math.prod(shape) * max(len(parts), 1), spec.get("repeat"))
        pairs = cells.neighbours(shape, spec.get("ring", False).flag())
        self.check_size(
            len(self.parts) + math.prod(shape) * len(parts) + len(pairs) * len(links), spec.get("repeat")
        )
        self.exceptions, self.seed = dict(spec.get("except").mapping()), spec.get("seed", 0).integer(least=0)
        nodes = [item.text() for item in spec.get("nodes").items()]

        def own(place: str, kind: Field) -> dict[str, str]:
            return {name: name + place for name in (parts if "heat" in kind.mapping() else nodes)}

        for name, part in parts.items():
            copies = [(place, own(place, part), own(place, part)) for place in cells.places(shape)]
            self.add(name, part, written["parts"][name], copies)
        for name, link in links.items():
            for end in link.get("between").items():
                end.choice(own("", link))
            self.add(
                name, link, written["links"][name], [(p, own(a, link), own(b, link)) for p, a, b in pairs]
            )
        for name, entry in self.exceptions.items():
            if name not in self.parameters:
                raise entry.error(
                    "no cell has this value. Name a part with its place, such as R_2 or X_1_3.V_th."
                )
        self.exceptions = {}

    def add(
        self,
        name: str,
        spec: Field,
        written: dict[str, Any],
        copies: Sequence[tuple[str, dict[str, str], dict[str, str]]],
    ) -> None:
        """Each copy has what is added to its name, and what the names at its two ends stand for."""
        self.check_name(name, spec)
        kinds = [kind for kind in spec.mapping((*_KINDS, "between", "parameters", "doc")) if kind in _KINDS]
        if len(kinds) != 1:
            raise spec.error(f"got {len(kinds)} kinds of part. Write exactly one of {', '.join(_KINDS)}.")
        [kind] = kinds
        spec.mapping((kind, "between", "doc", *["parameters"] * (kind == "device")), required=("between",))
        if len(ends := [self.end(item) for item in spec.get("between").items()]) != 2:
            raise spec.get("between").wrong(
                f"two {'devices' if kind == 'heat' else 'nodes, such as [a, ground]'}"
            )
        part, wanted = self.device(name, spec, written) if kind == "device" else self.simple(name, kind, spec)
        for place, first, second in copies:
            if name + place in self.parts or name + place in self.inputs:
                raise spec.error(f"the name {name + place!r} is already taken. Rename one.")
            values = {key: self.value(name, place, key, *each) for key, each in wanted.items()}
            between = first.get(ends[0], ends[0]), second.get(ends[1], ends[1])
            value = values.pop("", part.value)
            self.parts[name + place] = replace(
                part, name=name + place, between=between, value=value, values=values
            )
            self.places[name + place] = spec

    def end(self, item: Field) -> str:
        name = item.text()
        if not name.replace("_", "a").isalnum():
            raise item.wrong("a name of letters, digits and '_'")
        return GROUND if name.lower() in _GROUNDS else name

    def simple(self, name: str, kind: str, spec: Field) -> tuple[Part, dict[str, tuple[Parameter, float]]]:
        """Return a part without its values, and a parameter and a spread for each of them."""
        entry, unit, part = spec.get(kind), UNITS[kind], Part(name, kind, ("", ""))
        text = entry.value.strip() if kind in SOURCES and isinstance(entry.value, str) else ""
        if text in self.inputs:
            if self.inputs[text] != unit:
                raise entry.error(
                    f"the input {text!r} is in {self.inputs[text]}, but this source takes {unit}. Change one."
                )
            return replace(part, value=symbol(text)), {}
        if text.isidentifier():
            raise entry.error(
                f"{quote(text)} is not the circuit's input. Write 'input: {{{text}: {unit}}}', or a value."
            )
        if ":" not in text:
            bounds = {_BOUNDS[kind]: 0.0} if kind in _BOUNDS else {}
            return part, {"": self.given(entry, Parameter(unit, None, bounds, spec.get("doc", kind).text()))}
        form, *numbers = text.split(":")
        if len(numbers) != len(FORMS.get(form, ())):
            forms = ", ".join(f"{name}:{':'.join(keys).upper()}" for name, keys in FORMS.items())
            raise entry.wrong(
                f"a constant, the input's name, or one of {forms}. Ramps and files go through the input"
            )
        wanted = {}
        for key, number in zip(FORMS[form], numbers, strict=True):
            parameter = Parameter(
                TIMING_UNITS.get(key, unit), None, {"above": 0.0} if key in TIMING_UNITS else {}
            )
            wanted[key] = self.given(replace(entry, value=number, key=entry.key_of(key)), parameter)
        return replace(part, form=form), wanted

    def device(
        self, name: str, spec: Field, written: dict[str, Any]
    ) -> tuple[Part, dict[str, tuple[Parameter, float]]]:
        reference = spec.get("device")
        key = name if isinstance(reference.value, dict) else reference.text()
        if key not in self.devices or isinstance(reference.value, dict):
            listed = {} if isinstance(reference.value, dict) else self.section.get("devices").mapping()
            while isinstance(reference.value, dict) and (
                key in self.devices or key in self.section.get("devices").mapping()
            ):
                key += "_"
            self.devices[key] = self.read_device(listed.get(key, reference))
            self.written["devices"][key] = self.devices[key].to_dict()
        profile, written["device"] = self.devices[key], key
        if not (model := profile.model.device):
            raise reference.error(
                f"{profile.name!r} is a whole circuit, not a device. Name a profile whose model has 'terminals'."
            )
        changes, wanted = spec.get("parameters").mapping(model.parameters), {}
        for each, parameter in model.parameters.items():
            known = (
                replace(parameter, default=profile.parameters[each], role=""),
                profile.spread.get(each, 0.0),
            )
            wanted[each] = self.given(changes[each], *known) if each in changes else known
        return Part(name, "device", ("", ""), device=model), wanted

    def given(self, entry: Field, parameter: Parameter, share: float = 0.0) -> tuple[Parameter, float]:
        if isinstance(entry.value, dict):
            entry.mapping(("value", "spread"), required=("value",) * (parameter.default is None))
            share, entry = read_share(entry.get("spread", share)), entry.get("value", parameter.default)
        with entry.blame():
            parameter.check(default := entry.quantity(parameter.unit))
        return replace(parameter, default=default), share

    def value(self, part: str, place: str, key: str, parameter: Parameter, share: float) -> Node:
        """Cells share one parameter, around which each is drawn once, unless it is an exception."""
        shared, own = (f"{name}.{key}" if key else name for name in (part, part + place))
        if shared in RESERVED:  # a parameter cannot share a setting's name
            shared = own = f"{own}.value" if not place else f"{shared}.value"
        if own in self.exceptions:
            self.parameters[own] = self.given(self.exceptions[own], parameter)[0]
            return symbol(own)
        if self.parameters.setdefault(shared, parameter) is not parameter:
            raise self.section.get("parts").error(f"two parts are called {part!r}. Rename one.")
        if share and not place:
            self.spread[shared] = share
        if not (share and place):
            return symbol(shared)
        width = symbol(f"{shared}.spread")
        self.parameters[width.value] = Parameter(
            "1", share, {"at_least": 0.0, "at_most": 1.0}, "from cell to cell"
        )
        variance = apply("log1p", width * width)
        deviation = apply("sqrt", variance) * float(deviates(own, self.seed, 1)[0])
        return symbol(shared) * apply("exp", deviation - variance / 2)

    def check_heat(self, link: Part) -> None:
        place, devices = (
            self.places[link.name],
            {name: p.device for name, p in self.parts.items() if p.device},
        )
        for name in link.between:
            if name not in devices:
                raise place.error(
                    f"heat flows between devices, and {quote(name)} is none. {suggest(name, devices)}"
                )
            if not ((terminals := devices[name].terminals) and terminals.heat):
                raise place.error(
                    f"{name} takes no heat. Add 'temperature' and 'heat' to its model's 'terminals'."
                )

    def with_spike(self, circuit: Circuit) -> Circuit:
        entry = self.section.get("spike")
        if isinstance(entry.value, dict):
            entry.mapping(("node", "above"), required=("node", "above"))
            level = Parameter("V", None, {}, "voltage that counts as a spike")
            self.parameters[SPIKE_LEVEL] = self.given(entry.get("above"), level)[0]
            return replace(circuit, spike=entry.get("node").choice(circuit.nodes), spikes_at_node=True)
        firing = [part.name for part in self.parts.values() if part.device and SPIKE in part.device.events]
        return replace(circuit, spike=next(iter(firing), "") if entry.value is None else entry.choice(firing))

    def start(self, circuit: Circuit, name: str, entry: Field) -> float:
        part, _, state = name.partition(".")
        device = circuit.parts[part].device if state and part in circuit.parts else None
        own: Mapping[str, Any] = {**device.states, **device.unknowns} if device else {}
        unit = own[state].unit if state in own else None if state else "A" if name.startswith("i(") else "V"
        return entry.quantity(unit)
