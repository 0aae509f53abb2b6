"""Choose what a profile's schematic shows, and draw it in Matplotlib axes."""

from __future__ import annotations

import math
import textwrap
from typing import Any

import matplotlib
from matplotlib.collections import LineCollection
from matplotlib.text import Text

from devsim.physics.profile import Profile
from devsim.physics.synapse import is_synapse
from devsim.report.schematic.block import block
from devsim.report.schematic.equivalent import equivalent_netlist
from devsim.report.schematic.ladder import lay_out
from devsim.report.schematic.netlist import Netlist
from devsim.report.schematic.sketch import LINE, Label, Sketch
from devsim.report.schematic.wiring import bench_netlist, circuit_netlist, synapse_netlist

MAX_ELEMENTS = 40  # more could not be read on a page
_INK, _QUIET = "black", "#4b5563"


def netlist_of(profile: Profile) -> Netlist | None:
    model = profile.model
    if model.circuit:
        return circuit_netlist(profile)
    if model.device:
        return bench_netlist(profile)
    if is_synapse(model) and model.input_unit in ("V", "A"):
        return synapse_netlist(profile)
    return equivalent_netlist(profile)


def sketch_of(profile: Profile, room: float = math.inf) -> Sketch:
    """Return the schematic. It leaves out the values if it would be wider than `room`, in the font's size."""
    netlist = netlist_of(profile)
    if netlist is None:
        return _noted(block(profile), "Equations alone, not a circuit.")
    if len(netlist.elements) > MAX_ELEMENTS:
        return _noted(block(profile), "Too many parts to draw.")
    low, high = (sketch := lay_out(netlist)).bounds()
    return _noted(sketch if high[0] - low[0] <= room else lay_out(netlist, with_values=False), netlist.note)


def _noted(sketch: Sketch, note: str) -> Sketch:
    low, high = sketch.bounds()
    lines = textwrap.wrap(note, max(int((high[0] - low[0]) / 0.55), 32), max_lines=3, placeholder=" …")
    for index, line in enumerate(lines):
        sketch.labels.append(
            Label(line, ((low[0] + high[0]) / 2, low[1] - LINE * (index + 0.5)), "center", True)
        )
    return sketch


def schematic_size(profile: Profile, points: float) -> tuple[float, float]:
    """Return the width and height in inches that the schematic needs for text of so many `points`."""
    low, high = sketch_of(profile).bounds()
    width, height = (high - low) * points / 72
    return float(width), float(height)


def schematic_table(profile: Profile) -> dict[str, list[str]]:
    """Return the elements that the schematic shows, as columns."""
    elements = netlist.elements if (netlist := netlist_of(profile)) else []
    rows = [(each.name, each.kind, *each.between, each.value) for each in elements]
    return {name: [row[i] for row in rows] for i, name in enumerate(("name", "kind", "from", "to", "value"))}


class _FittedText(Text):
    """Text that shrinks with the drawing where the axes are too small for it, so that labels never overlap."""

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        wanted = float(self.get_fontsize())
        fitting = 72 * ax.bbox.width / ax.figure.dpi / abs(ax.viewLim.width)
        font = self.get_fontproperties()
        font.set_size(wanted if fitting > 0.95 * wanted else fitting)
        try:
            super().draw(renderer)
        finally:
            font.set_size(wanted)


def draw_schematic(ax: Any, profile: Profile) -> None:
    """Draw a circuit's parts, a device on its bench, or the circuit that a model's equations describe.

    A model that describes none is one block, with its input, states and outputs.
    """
    points = matplotlib.rcParams["font.size"]
    grown = 1.25 if ax.figure.get_layout_engine() else 1  # into the margins, which no ticks need
    across, up = 72 * grown * ax.bbox.size / ax.figure.dpi / points
    sketch = sketch_of(profile, 1.05 * across)
    solid: list[Any] = [*sketch.wires, *sketch.strokes]
    ax.add_collection(LineCollection(solid, colors=_INK, linewidths=0.8, capstyle="round", joinstyle="round"))
    ax.add_collection(LineCollection(sketch.dashed, colors=_QUIET, linewidths=0.8, linestyles=(0, (3, 2))))
    if dots := sketch.junctions():
        ax.plot(*zip(*dots, strict=True), "o", color=_INK, markersize=2.8, markeredgewidth=0)
    for label in sketch.labels:
        colour = _QUIET if label.quiet else _INK
        text = _FittedText(
            *label.at, label.text, color=colour, ha=label.align, va="center_baseline", parse_math=False
        )
        text.set(in_layout=False, fontsize=points)
        ax.add_artist(text).set_clip_on(False)
    low, high = sketch.bounds()
    # In large axes, the drawing keeps in proportion to its text.
    spare = max(min(across / (high - low)[0], up / (high - low)[1]) / 1.25 - 1, 0) * (high - low) / 2
    (left, bottom), (right, top) = low - spare, high + spare
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
