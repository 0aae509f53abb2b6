"""The figure of a simulation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from devsim.physics.model import Model
from devsim.report.style import COLOURS, GREY, WIDTH, label_axis

_CYCLES_UP_CLOSE = 3
_STATES_APART = 12
_NAMED_IN_A_PANEL = 6
_SLICES = 1200  # of the time axis; each is half as wide as a line


def waveforms(trace: Mapping[str, np.ndarray], model: Model, period: float | None) -> Figure:
    """Draw the drive, the integrated states and the current: the whole run, and its last cycles if there are many."""
    time, rows = trace["time"], _rows(model)
    views = {"The whole run": 0}
    if period and time[-1] > 4 * _CYCLES_UP_CLOSE * period:
        views["The last cycles"] = int(np.searchsorted(time, time[-1] - _CYCLES_UP_CLOSE * period))
    figure, axes = _grid([len(names) > 1 for names, _ in rows], len(views))
    for stack, (title, first) in zip(axes.T, views.items(), strict=True):
        for ax, (names, _), colour in zip(stack, rows, (GREY, *COLOURS * len(rows)), strict=False):
            lines = [outline(time[first:], trace[name][first:]) for name in names]
            if len(names) == 1:
                ax.plot(*lines[0].T, color=colour, lw=1)
            else:
                _together(ax, lines, names, has_legend=ax in axes[:, -1])
        stack[0].set_title(title, y=1)
        stack[-1].locator_params(axis="x", nbins=4 if len(views) > 1 else 8)
        label_axis(stack[-1].xaxis, "time", "s")
    for ax, (names, unit) in zip(axes[:, 0], rows, strict=True):
        label_axis(ax.yaxis, names[0] if len(names) == 1 else f"{len(names)} states", unit)
    return figure


def drawn_columns(model: Model) -> list[str]:
    return ["time", *(name for names, _ in _rows(model) for name in names)]


def outline(time: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the [points, 2] that draw the same line: the first, last, lowest and highest of each slice of time."""
    if len(time) <= 4 * _SLICES:
        return np.column_stack([time, values])
    starts = np.unique(np.searchsorted(time, np.linspace(time[0], time[-1], _SLICES, endpoint=False)))
    counts = np.diff(starts, append=len(time))
    kept = [starts, starts + counts - 1]
    for extreme in (np.fmin, np.fmax):
        at = np.flatnonzero(values == np.repeat(extreme.reduceat(values, starts), counts))
        kept.append(at[np.unique(np.searchsorted(starts, at, "right"), return_index=True)[1]])
    rows = np.unique(np.concatenate(kept))
    return np.column_stack([time[rows], values[rows]])


def _rows(model: Model) -> list[tuple[list[str], str]]:
    """Return each panel's names and unit. Of many states, all but the first share a panel for each unit."""
    states = list(model.derivatives)
    apart = states if len(states) <= _STATES_APART else states[:1]
    shared: dict[str, list[str]] = {}
    for name in states[len(apart) :]:
        shared.setdefault(model.states[name].unit, []).append(name)
    rows = [([model.input], model.input_unit), *(([name], model.states[name].unit) for name in apart)]
    rows += [(names, unit) for unit, names in shared.items()]
    has_current = "current" in model.outputs and "current" not in (model.input, *states)
    return [*rows, (["current"], "A")] if has_current else rows


def _grid(shared: list[bool], columns: int) -> tuple[Figure, Any]:
    """Return the figure and its [rows, columns] axes. Margins are set in inches: a layout engine doubles the time."""
    heights = [2.4 if is_shared else 1.35 for is_shared in shared]
    figure = Figure(figsize=(WIDTH, height := 0.8 + sum(heights)))
    margins = {"left": 1.05 / WIDTH, "right": 1 - (1.3 if any(shared) else 0.3) / WIDTH}
    margins |= {"bottom": 0.5 / height, "top": 1 - 0.3 / height, "hspace": 0.18, "wspace": 0.08}
    return figure, figure.subplots(
        len(shared),
        columns,
        sharex="col",
        sharey="row",
        squeeze=False,
        height_ratios=heights,
        gridspec_kw=margins,
    )


def _together(ax: Any, lines: list[np.ndarray], names: list[str], has_legend: bool) -> None:
    """Shade the states by their order in the model, and name a few along the way."""
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(names)))
    ax.add_collection(LineCollection(lines, colors=colours, lw=0.7, rasterized=sum(map(len, lines)) > 50_000))
    ax.autoscale_view()
    if has_legend:
        named = np.unique(np.linspace(0, len(names) - 1, _NAMED_IN_A_PANEL).round().astype(int))
        keys = [Line2D([], [], color=colours[i]) for i in named]
        ax.legend(keys, [names[i] for i in named], loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)
