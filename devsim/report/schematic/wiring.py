"""The netlist of a profile that states its wiring: a circuit, a device on its bench, or a synapse."""

from __future__ import annotations

import itertools

from devsim.config.field import Field
from devsim.physics import cells
from devsim.physics.bench import PARAMETERS, default_source
from devsim.physics.circuit import GROUND, UNITS, Circuit, Part
from devsim.physics.expression import evaluate
from devsim.physics.profile import UNNAMED, Profile
from devsim.report.schematic.netlist import Element, Netlist, typeset

_FEW_PARTS = 12  # up to which every cell of a row or grid is drawn


def _name(profile: Profile) -> str:
    return "device" if profile.name == UNNAMED else profile.name


def bench_netlist(profile: Profile) -> Netlist:
    model = profile.model
    assert model.device
    source, *given = model.bench
    top = "supply" if "R_s" in given else "top"
    inner = "inner" if "R_sense" in given else "top"
    places = {
        "R_s": ("resistor", (top, "top")),
        "C_m": ("capacitor", ("top", GROUND)),
        "C_probe": ("capacitor", ("top", GROUND)),
        "G_probe": ("resistor", ("top", GROUND)),
        "R_sense": ("resistor", ("top", inner)),
    }
    parts = [
        Element(*places[name], name, typeset(profile.parameters[name], PARAMETERS[name].unit))
        for name in places
        if name in given
    ]
    device = Element("device", (inner, GROUND), _name(profile))
    if not parts and source == default_source({}):  # the drive's unit will choose
        return Netlist([Element("source", (top, GROUND), "source", "V or I"), device])
    return Netlist([Element(source, (top, GROUND), model.input), *parts, device])


def synapse_netlist(profile: Profile) -> Netlist:
    model = profile.model
    source = Element("current" if model.input_unit == "A" else "voltage", ("top", GROUND), model.input)
    return Netlist([source, Element("device", ("top", GROUND), _name(profile))])


def circuit_netlist(profile: Profile) -> Netlist:
    circuit, written = profile.model.circuit, Field.of(profile.model.written, profile.name)
    assert circuit
    entries = dict(written.get("parts").mapping())
    hidden: set[str] = set()
    notes = []
    for group in [_Cells(entry) for entry in entries.values() if "repeat" in entry.mapping()]:
        entries |= group.entries
        if len(circuit.parts) > _FEW_PARTS and (shown := group.shown(circuit)) != set(group.places):
            hidden.update(name for name, needed in group.cells_of.items() if not needed <= shown)
            notes.append(f"{len(shown)} cells of {group.description} are shown.")

    def value(part: Part) -> str:
        if part.device:
            name = written.get("devices").get(entries[part.name].get("device").text()).get("name").text()
            return "" if name == UNNAMED else name
        if part.form or part.value.value == profile.model.input:
            return part.form or profile.model.input
        return typeset(float(evaluate(part.value, profile.parameters)), UNITS[part.kind])

    parts = [part for part in circuit.parts.values() if part.name not in hidden]
    elements = [Element(part.kind, part.between, part.name, value(part)) for part in parts]
    return Netlist(elements, tuple(circuit.nodes), " ".join(notes))


class _Cells:
    """A row or grid of like cells, as its file writes it."""

    def __init__(self, group: Field) -> None:
        shape, ring = (
            [item.integer() for item in group.get("repeat").items()],
            group.get("ring", False).flag(),
        )
        form = ("ring" if ring else "row") if len(shape) == 1 else ("torus" if ring else "grid")
        self.description, self.places = f"a {form} of {' × '.join(map(str, shape))}", cells.places(shape)
        self.own_names = [
            *group.get("parts").mapping(),
            *(node.text() for node in group.get("nodes").items()),
        ]
        copies = {
            "parts": {place: {place} for place in self.places},
            "links": {suffix: {a, b} for suffix, a, b in cells.neighbours(shape, ring)},
        }
        # By the name of each part that it stands for.
        self.entries: dict[str, Field] = {}
        self.cells_of: dict[str, set[str]] = {}
        for section, places in copies.items():
            for (name, entry), suffix in itertools.product(group.get(section).mapping().items(), places):
                self.entries[name + suffix], self.cells_of[name + suffix] = entry, places[suffix]

    def shown(self, circuit: Circuit) -> set[str]:
        """The first two cells stand for the rest. A cell that an outside part touches is drawn as well."""
        touched = {
            end for part in circuit.parts.values() if part.name not in self.entries for end in part.between
        }
        reached = (place for place in self.places if any(name + place in touched for name in self.own_names))
        return {*self.places[:2], *reached}
