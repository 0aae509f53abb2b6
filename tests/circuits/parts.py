"""Devices and circuits that several tests share."""

import devsim

SWITCH = {
    "model": {
        "terminals": {"voltage": "v", "current": "i"},
        "parameters": {
            "R_off": {"unit": "ohm"},
            "R_on": {"unit": "ohm"},
            "V_th": {"unit": "V"},
            "V_hold": {"unit": "V"},
        },
        "states": {"closed": {"values": [0, 1]}},
        "equations": ["i = v / where(closed == 1, R_on, R_off)"],
        "events": {
            "spike": {"when": "abs(v) >= V_th", "while": "closed == 0", "then": ["closed = 1"]},
            "release": {"when": "abs(v) <= V_hold", "while": "closed == 1", "then": ["closed = 0"]},
        },
        "outputs": {"latched": "closed == 1"},
    },
    "parameters": {"R_off": 100.2e3, "R_on": 990, "V_th": 1.99, "V_hold": 1},
}
DIODE = {
    "model": {
        "terminals": {"voltage": "v", "current": "i"},
        "parameters": {"I_s": {"unit": "A", "default": 1e-9}, "V_T": {"unit": "V", "default": 0.05}},
        "equations": ["i = I_s * expm1(v / V_T)"],
    }
}
_KINDS = {"R": "resistor", "C": "capacitor", "L": "inductor", "V": "voltage", "I": "current", "X": "device"}


def parts(text):
    """Each line is NAME NODE NODE VALUE, and the name's first letter is the kind."""
    lines = [line.split(None, 3) for line in text.replace(";", "\n").strip().splitlines()]
    return {name: {_KINDS[name[0]]: value.strip(), "between": [a, b]} for name, a, b, value in lines}


def circuit(text, more=None, **keys):
    inputs = (
        {"input": {"v_in": "V"}} if "v_in" in text else {"input": {"i_in": "A"}} if "i_in" in text else {}
    )
    written = inputs | {"devices": {"switch": SWITCH, "diode": DIODE}, "parts": parts(text) | (more or {})}
    return devsim.load_profile({"circuit": written | keys})


def pair(coupling="", **keys):
    cells = "R_1 top a 47k; R_2 top b 47k; C_1 a 0 300p; C_2 b 0 300p; X1 a 0 switch; X2 b 0 switch"
    return circuit(f"V top 0 v_in; {cells}; {coupling}", **({"start": {"b": 0.5}} | keys))


def row(repeat, link, ring=False, **keys):
    cell = parts("R top a 47k; C a 0 300p; X a 0 switch")
    cell["X"]["parameters"] = keys.pop("device", {})
    cells = {"repeat": repeat, "ring": ring, "nodes": ["a"], "parts": cell, "links": parts(link)}
    return circuit("V top 0 v_in", {"cells": cells | keys.pop("cells", {})}, **keys)
