"""What a schematic shows: labelled elements between nodes."""

from __future__ import annotations

import re
from dataclasses import dataclass

from matplotlib.ticker import EngFormatter


@dataclass(frozen=True)
class Element:
    """A source raises its first node above the second, or drives its current into the first."""

    kind: str  # a key of `symbols.SYMBOLS`
    between: tuple[str, str]  # nodes; for "heat", the names of two devices
    name: str
    value: str = ""


@dataclass(frozen=True)
class Netlist:
    elements: list[Element]
    named_nodes: tuple[str, ...] = ()  # those whose names the user knows
    note: str = ""  # what the picture leaves out


def typeset(value: float, unit: str) -> str:
    """Return text such as "4.7 kΩ" or "20 µW/K"."""
    rounded = float(f"{value:.4g}")
    return EngFormatter(raised(unit.replace("ohm", "Ω"))).format_data(rounded).replace("-", "−", value < 0)


def raised(text: str) -> str:
    """Return "m³" for "m^3"."""
    return re.sub(r"\^(\d)(?![\d.e])", lambda power: "⁰¹²³⁴⁵⁶⁷⁸⁹"[int(power[1])], text)
