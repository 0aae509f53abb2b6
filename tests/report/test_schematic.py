"""A schematic is read back from its lines alone, as a person would read it, and compared with the circuit."""

import io
import itertools
import random

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import DisjointSet

import devsim
from devsim.files import shipped
from devsim.physics.profile import PROFILES
from devsim.report.schematic import draw_schematic, schematic_size, schematic_table
from devsim.report.schematic.drawing import netlist_of, sketch_of

VALUES = {"resistor": "47 kohm", "capacitor": "300 pF", "inductor": "1 mH", "device": "ideal_switch"}


def random_circuit(seed):
    chance = random.Random(seed)
    nodes = ["ground", *(f"n{index}" for index in range(chance.randint(1, 7)))]
    parts = {"supply": {"voltage": "5 V", "between": chance.sample(nodes[:3], 2)}}
    loop = chance.sample(nodes, len(nodes))
    for index, ends in enumerate(itertools.pairwise([*loop, loop[0]])):
        parts[f"R{index}"] = {"resistor": "1 kohm", "between": ends}
    for index in range(chance.randint(0, 9)):
        kind = chance.choice(list(VALUES))
        parts[f"P{'x' * index}"] = {kind: VALUES[kind], "between": chance.sample(nodes, 2)}
    return parts


def lies_on(point, wire):
    return (np.min(wire, axis=0) - 1e-5 <= point).all() and (point <= np.max(wire, axis=0) + 1e-5).all()


def nets_read_from(sketch):
    """Wires join at a dot, or where both end. Return the sets of leads that are joined."""
    nets = DisjointSet(sketch.wires)
    for one, other in itertools.combinations(sketch.wires, 2):
        if set(one) & set(other):
            nets.merge(one, other)
    for dot in sketch.junctions():
        for one, other in itertools.pairwise(wire for wire in sketch.wires if lies_on(dot, wire)):
            nets.merge(one, other)
    leads = {}
    for each in sketch.placed:
        for end, point in enumerate((each.first, each.second)):
            [wire] = [wire for wire in sketch.wires if lies_on(point, wire)]
            leads.setdefault(nets[wire], set()).add((each.element.name, end))
    return {frozenset(net) for net in leads.values()}


def nets_of(ends):
    nets = {}
    for name, between in ends.items():
        for end, node in enumerate(between):
            nets.setdefault(node, set()).add((name, end))
    return {frozenset(net) for net in nets.values()}


def assert_labels_are_clear(sketch):
    boxes = [np.add(label.corners, [[0.05], [-0.05]]) for label in sketch.labels]
    wires = [np.sort(wire, axis=0) for wire in sketch.wires]
    for (low, high), (start, end) in [*itertools.combinations(boxes, 2), *itertools.product(boxes, wires)]:
        assert not ((low < end) & (start < high)).all()


@pytest.mark.parametrize("seed", [*range(40), 69, 175, 188, 209])
def test_any_circuit_is_wired_as_written(seed):
    parts = random_circuit(seed)
    sketch = sketch_of(devsim.load_profile({"format": 1, "circuit": {"parts": parts}}))
    assert nets_read_from(sketch) == nets_of({name: part["between"] for name, part in parts.items()})
    assert_labels_are_clear(sketch)


@pytest.mark.parametrize("name", shipped(PROFILES))
def test_each_built_in_profile_is_drawn_clearly(name):
    sketch = sketch_of(profile := devsim.load_profile(name))
    assert_labels_are_clear(sketch)
    if netlist := netlist_of(profile):
        wired = {each.name: each.between for each in netlist.elements if each.kind != "heat"}
        assert nets_read_from(sketch) == nets_of(wired)


def rows(profile):
    return set(zip(*schematic_table(devsim.load_profile(profile)).values(), strict=True))


def test_the_bench_has_the_parts_that_are_set():
    profile = devsim.load_profile("ideal_switch").replace(R_s="40k", C_m="1.5nF", R_sense=50, G_probe=0)
    assert rows(profile) == {
        ("v_in", "voltage", "supply", "ground", ""),
        ("R_s", "resistor", "supply", "top", "40 kΩ"),
        ("C_m", "capacitor", "top", "ground", "1.5 nF"),
        ("R_sense", "resistor", "top", "inner", "50 Ω"),
        ("ideal_switch", "device", "inner", "ground", ""),
    }


def membrane(equation):
    units = {"K": "F", "leak": "S", "load": "ohm", "rest": "V", "bias": "A", "tau": "s"}
    model = {
        "input": {"feed": "A"},
        "parameters": {name: {"unit": unit} for name, unit in units.items()},
        "states": {"u": {"unit": "V"}},
        "equations": [f"du/dt = {equation}"],
        "outputs": {"voltage": "u"},
    }
    values = {"K": "2 pF", "leak": "5 uS", "load": "1 Mohm", "rest": "-70 mV", "bias": "1 nA", "tau": "1 ms"}
    return {"format": 1, "model": model, "parameters": values}


def test_a_users_equation_becomes_its_equivalent_circuit():
    found = rows(membrane("(feed - leak * (u - rest) - u / load - bias) / K"))
    [inner] = {row[3] for row in found if row[0] == "leak"}
    assert found == {
        ("feed", "current", "u", "ground", ""),
        ("K", "capacitor", "u", "ground", "2 pF"),
        ("leak", "resistor", "u", inner, "5 µS"),
        ("rest", "voltage", inner, "ground", "−70 mV"),
        ("load", "resistor", "u", "ground", "1 MΩ"),
        ("bias", "current", "ground", "u", "1 nA"),
    }


@pytest.mark.parametrize("term", ["+ u / load", "- (u + rest) / load", "+ leak * (u - rest)"])
def test_what_is_no_plain_resistor_is_not_drawn_as_one(term):
    assert {row[1] for row in rows(membrane(f"(feed {term}) / K"))} == {"current", "capacitor", "controlled"}


def drawn(profile, size=None):
    figure = Figure(figsize=size or schematic_size(profile, 10))
    draw_schematic(ax := figure.add_axes((0, 0, 1, 1)), profile)
    return ax


def texts(profile, size=None):
    return [text.get_text() for text in drawn(devsim.load_profile(profile), size).texts]


def test_other_equations_are_one_block():
    assert {"feed", "states: u", "voltage"} <= set(texts(membrane("(feed * load - u) / tau")))


def row_of_cells(count, **others):
    cell = {
        "R": {"resistor": "40 kohm", "between": ["top", "a"]},
        "C": {"capacitor": "1 nF", "between": ["a", "ground"]},
    }
    links = {"link": {"resistor": "1 Mohm", "between": ["a", "a"]}}
    parts = {
        "supply": {"voltage": "sine:0V:1V:1kHz", "between": ["top", "ground"]},
        "cells": {"repeat": count, "nodes": ["a"], "parts": cell, "links": links},
    }
    return {"format": 1, "circuit": {"parts": parts | others}}


def test_a_long_row_shows_two_cells_and_any_that_is_touched():
    profile = row_of_cells(30, kick={"current": "1 uA", "between": ["a_17", "ground"]})
    shown = {"supply", "kick", "link_1", *(f"{part}_{cell}" for part in "RC" for cell in (1, 2, 17))}
    assert {row[0] for row in rows(profile)} == shown
    assert "3 cells of a row of 30 are shown." in texts(profile)


def test_too_many_parts_are_counted():
    parts = {f"R{index}": {"resistor": "1 kohm", "between": ["a", "ground"]} for index in range(60)}
    parts["C"] = {"capacitor": "1 nF", "between": ["a", "ground"]}
    assert "×60" in " ".join(texts({"format": 1, "circuit": {"parts": parts}}))


def test_narrow_axes_lose_the_values_and_keep_the_names():
    assert {"R_sh1", "15 kΩ"} <= set(texts("mott_neuristor"))
    narrow = texts("mott_neuristor", (3.5, 2))
    assert "R_sh1" in narrow and "15 kΩ" not in narrow


@pytest.mark.parametrize("size", [None, (2, 1), (12, 9)])
def test_text_stays_inside_the_figure(size):
    ax = drawn(devsim.load_profile("thermal_lattice"), size)
    (canvas := FigureCanvasAgg(ax.figure)).draw()
    pixels = np.asarray(canvas.buffer_rgba())[..., :3]
    assert pixels.min() < 50
    assert (pixels[[0, -1]] == 255).all() and (pixels[:, [0, -1]] == 255).all()


def test_a_users_name_stays_text():
    profile = devsim.load_profile("selector").to_dict() | {"name": "$\\bad{$ <b>"}
    ax = drawn(devsim.load_profile(profile))
    ax.figure.savefig(io.BytesIO(), format="png")  # as mathematics, it would not parse
    assert "$\\bad{$ <b>" in [text.get_text() for text in ax.texts]


def test_a_device_in_a_circuit_has_its_profiles_name():
    own = devsim.load_profile("ideal_switch").to_dict() | {"name": "wafer_7"}
    profile = row_of_cells(3, X={"device": own, "between": ["a_1", "ground"]})
    profile["circuit"]["parts"]["cells"]["links"]["Y"] = {"device": "selector", "between": ["a", "a"]}
    for each in (profile, devsim.load_profile(profile).to_dict()):
        assert {(row[0], row[4]) for row in rows(each) if row[1] == "device"} == {
            ("X", "wafer_7"),
            ("Y_1", "selector"),
            ("Y_2", "selector"),
        }


def test_a_device_without_a_name_is_given_none():
    own = devsim.load_profile("ideal_switch").to_dict()
    del own["name"]
    assert "device" in texts(own)
    assert ("X", "device", "a_1", "ground", "") in rows(
        row_of_cells(2, X={"device": own, "between": ["a_1", "0"]})
    )
