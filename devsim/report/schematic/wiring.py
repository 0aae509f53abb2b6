"""The netlist of a profile that states its wiring: a circuit, a device on its bench, or a synapse."""

from __future__ import annotations

from devsim.config.field import Field
from devsim.physics import cells
from devsim.physics.bench import PARAMETERS, default_source
from devsim.physics.circuit import GROUND, UNITS, Circuit, Part
from devsim.physics.expression import evaluate
from devsim.physics.profile import Profile
from devsim.report.schematic.netlist import Element, Netlist, typeset

_FEW_PARTS = 12  # up to which every cell of a row or grid is drawn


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
    device = Element("device", (inner, GROUND), profile.name)
    if not parts and source == default_source({}):  # the drive's unit will choose
        return Netlist([Element("source", (top, GROUND), "source", "V or I"), device])
    return Netlist([Element(source, (top, GROUND), model.input), *parts, device])


def synapse_netlist(profile: Profile) -> Netlist:
    model = profile.model
    source = Element("current" if model.input_unit == "A" else "voltage", ("top", GROUND), model.input)
    return Netlist([source, Element("device", ("top", GROUND), profile.name)])


def circuit_netlist(profile: Profile) -> Netlist:
    circuit = profile.model.circuit
    assert circuit
    hidden: set[str] = set()
    notes = []
    for group in Field.of(profile.model.written, profile.name).get("parts").mapping().values():
        if "repeat" in group.mapping() and len(circuit.parts) > _FEW_PARTS:
            parts, note = _like_cells(circuit, group)
            hidden |= parts
            notes += [note] * bool(parts)
    elements = [_element(part, profile) for part in circuit.parts.values() if part.name not in hidden]
    return Netlist(elements, tuple(circuit.nodes), " ".join(notes))


def _element(part: Part, profile: Profile) -> Element:
    if part.device:
        value = part.device.name
    elif part.form or part.value.value == profile.model.input:
        value = part.form or profile.model.input
    else:
        value = typeset(float(evaluate(part.value, profile.parameters)), UNITS[part.kind])
    return Element(part.kind, part.between, part.name, value)


def _like_cells(circuit: Circuit, group: Field) -> tuple[set[str], str]:
    """Return the parts of a row or grid that are left out, and a note that says so.

    The first two cells stand for the rest. A cell that an outside part touches is drawn as well.
    """
    shape, ring = [item.integer() for item in group.get("repeat").items()], group.get("ring", False).flag()
    parts, links, places = group.get("parts").mapping(), group.get("links").mapping(), cells.places(shape)
    pairs = cells.neighbours(shape, ring)
    members = {name + place: {place} for name in parts for place in places}
    members |= {name + suffix: {a, b} for name in links for suffix, a, b in pairs}
    touched = {end for part in circuit.parts.values() if part.name not in members for end in part.between}
    own = [*parts, *(node.text() for node in group.get("nodes").items())]
    shown = {*places[:2], *(place for place in places if any(name + place in touched for name in own))}
    form = "ring" if ring and len(shape) == 1 else "row" if len(shape) == 1 else "torus" if ring else "grid"
    note = f"{len(shown)} cells of a {form} of {' × '.join(map(str, shape))} are shown."
    return {name for name, needed in members.items() if not needed <= shown}, note
