"""The figures that only a profile has."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from devsim.physics.profile import Profile
from devsim.report.axes import label_axis
from devsim.report.schematic import draw_schematic, schematic_size, schematic_table
from devsim.report.style import line_look
from devsim.report.view import View

if TYPE_CHECKING:
    import pandas as pd


def schematic(profile: Profile) -> View:
    panels = {"schematic": partial(draw_schematic, profile=profile)}
    return View(panels, partial(schematic_table, profile), across=1, height=schematic_size(profile, 9)[1])


def pulse_response(table: pd.DataFrame) -> View:
    """Draw a synapse's `conductance` against the `pulse`, with a line for each `cycle`."""

    def panel(ax: Any) -> None:
        cycles = table.groupby("cycle")
        for index, (cycle, rows) in enumerate(cycles):
            look = line_look(index) | {"label": f"cycle {cycle}"} if len(cycles) > 1 else {}
            ax.plot(rows.pulse, rows.conductance, marker="." * (len(rows) <= 150), ms=3, **look)
        label_axis(ax.xaxis, "pulses: first up, then down", whole=True)
        label_axis(ax.yaxis, "conductance", "S")

    return View({"pulses": panel}, table, {"conductance": "S"})
