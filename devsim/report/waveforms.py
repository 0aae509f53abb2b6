"""The figure of a simulation."""

from __future__ import annotations

import pandas as pd
from matplotlib.figure import Figure

from devsim.physics.model import Model
from devsim.report.style import COLOURS, GREY, label_axis, panels

_CYCLES_UP_CLOSE = 3


def waveforms(trace: pd.DataFrame, model: Model, frequency: float) -> Figure:
    """Draw the drive, the integrated states and the current: the whole run, and its last cycles if there are many."""
    units = {model.input: model.input_unit} | {name: model.states[name].unit for name in model.derivatives}
    units |= {"current": "A"} if "current" in model.outputs and "current" not in units else {}
    end, views = trace.time.iloc[-1], {"The whole run": trace}
    if frequency * end > 4 * _CYCLES_UP_CLOSE:
        views["The last cycles"] = trace[trace.time >= end - _CYCLES_UP_CLOSE / frequency]
    figure, axes = panels(len(views), len(units), height=0.8 + 1.35 * len(units), sharex="col", sharey="row")
    for column, (title, rows) in enumerate(views.items()):
        stack = axes[column :: len(views)]
        for ax, (name, unit), colour in zip(
            stack, units.items(), (GREY, *COLOURS * len(units)), strict=False
        ):
            ax.plot(rows.time, rows[name], color=colour, lw=1, rasterized=len(rows) > 50_000)
            if column == 0:
                label_axis(ax.yaxis, name, unit)
        stack[0].set_title(title)
        stack[-1].locator_params(axis="x", nbins=4 if len(views) > 1 else 8)
        label_axis(stack[-1].xaxis, "time", "s")
    return figure
