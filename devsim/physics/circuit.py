"""A circuit as a list of parts, with its rows and grids written out. `circuit_file` reads one; `nodal` composes it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from devsim.physics.expression import ZERO, Node
from devsim.physics.model import Model, Parameter

GROUND = "ground"
UNITS = {"resistor": "ohm", "capacitor": "F", "inductor": "H", "voltage": "V", "current": "A", "heat": "W/K"}
SOURCES = ("voltage", "current")


@dataclass(frozen=True)
class Part:
    """A source raises its first node above the second, or drives its current into the first."""

    name: str
    kind: str  # "device", or a key of UNITS
    between: tuple[str, str]  # nodes; for "heat", devices
    value: Node = ZERO  # of the circuit's parameters, or its input
    form: str = ""  # of a source that changes by itself: a key of `waveforms.FORMS`
    device: Model | None = None
    values: Mapping[str, Node] = field(default_factory=dict)  # the device's parameters, or the form's numbers


@dataclass(frozen=True)
class Circuit:
    input: str  # "" if it has none
    input_unit: str
    parts: Mapping[str, Part]
    parameters: Mapping[str, Parameter]
    start: Mapping[str, float] = field(default_factory=dict)  # by node or by state, in SI
    steady: bool = False  # it starts from its steady state instead
    spike: str = ""  # the device whose spike is the circuit's, or a node that rises above `SPIKE_LEVEL`
    spikes_at_node: bool = False
    voltage: str = ""  # the node that the `voltage` output shows, if not the default
    current: str = ""  # likewise, a part

    @property
    def nodes(self) -> list[str]:
        ends = (node for part in self.parts.values() if part.kind != "heat" for node in part.between)
        return [node for node in dict.fromkeys(ends) if node != GROUND]

    def of_kind(self, *kinds: str) -> list[Part]:
        return [part for part in self.parts.values() if part.kind in kinds]


SPIKE_LEVEL = "spike.above"
