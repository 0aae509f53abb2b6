"""The figure of a simulation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from devsim.physics.circuit import GROUND, Circuit
from devsim.physics.model import Model
from devsim.report.style import COLOURS, GREY, WIDTH, label_axis, panels

_CYCLES_UP_CLOSE = 3
_STATES_APART = 12
_NAMED_IN_A_PANEL = 6
_SPIKES_IN_A_ROW = 100
_LETTER = 0.085  # inches
_SLICES = 1200  # of the time axis; each is half as wide as a line


def waveforms(trace: Mapping[str, np.ndarray], model: Model, period: float | None) -> Figure:
    """Draw the drive, the integrated states and the current: the whole run, and its last cycles if there are many."""
    time, rows = trace["time"], _rows(model)
    views = {"The whole run": 0}
    if period and time[-1] > 4 * _CYCLES_UP_CLOSE * period:
        views["The last cycles"] = int(np.searchsorted(time, time[-1] - _CYCLES_UP_CLOSE * period))
    heights = [2.4 if len(names) > 4 else 1.35 for names, _ in rows]
    figure = Figure(figsize=(WIDTH, 0.8 + sum(heights)))
    axes = figure.subplots(
        len(rows), len(views), sharex="col", sharey="row", squeeze=False, height_ratios=heights
    )
    for stack, (title, first) in zip(axes.T, views.items(), strict=True):
        for ax, (names, _), colour in zip(
            stack, rows, (*[GREY] * model.needs_drive, *COLOURS * len(rows)), strict=False
        ):
            lines = [outline(time[first:], trace[name][first:]) for name in names]
            if len(names) == 1:
                ax.plot(*lines[0].T, color=colour, lw=1)
            else:
                _together(ax, lines, names, has_legend=ax in axes[:, -1])
        stack[0].set_title(title, y=1)
        stack[-1].locator_params(axis="x", nbins=4 if len(views) > 1 else 8)
        label_axis(stack[-1].xaxis, "time", "s")
    for ax, (names, unit) in zip(axes[:, 0], rows, strict=True):
        label_axis(ax.yaxis, _shared_label(names, model), unit)
    _set_margins(figure, axes)
    return figure


def spike_raster(spikes: Mapping[str, np.ndarray], duration: float) -> Figure:
    """Draw each device's spikes in a row; of a long run, only the last ones."""
    trains, names = [times[np.isfinite(times)] for times in spikes.values()], list(spikes)
    begin = max((times[-_SPIKES_IN_A_ROW] for times in trains if len(times) > _SPIKES_IN_A_ROW), default=0.0)
    figure, [ax] = panels(1, height=min(1 + 0.2 * len(names), 4.5))
    ax.eventplot(
        [times[times >= begin] for times in trains], lw=1, linelengths=0.8, rasterized=len(names) > 20
    )
    named = range(0, len(names), -(-len(names) // 16))
    ax.set(
        xlim=(begin, duration),
        ylim=(len(names) - 0.5, -0.5),
        yticks=named,
        yticklabels=[names[i] for i in named],
    )
    label_axis(ax.xaxis, "time", "s")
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
    if model.circuit:
        return _circuit_rows(model, model.circuit)
    states = list(model.derivatives)
    apart = states if len(states) <= _STATES_APART else states[:1]
    shared: dict[str, list[str]] = {}
    for name in states[len(apart) :]:
        shared.setdefault(model.states[name].unit, []).append(name)
    rows = [([model.input], model.input_unit)] * model.needs_drive
    rows += [([name], model.states[name].unit) for name in apart]
    rows += [(names, unit) for unit, names in shared.items()]
    rows += [(["voltage"], "V")] if model.device and model.device.input in model.unknowns else []
    has_current = "current" in model.outputs and "current" not in (model.input, *states)
    return [*rows, (["current"], "A")] if has_current else rows


def _circuit_rows(model: Model, circuit: Circuit) -> list[tuple[list[str], str]]:
    """Like quantities share a panel: the nodes that no source holds, the currents, and each state of the devices."""
    held = {
        node
        for part in circuit.of_kind("voltage")
        if GROUND in part.between and not part.form
        for node in part.between
    }
    rows = [([model.input], model.input_unit)] * model.needs_drive
    rows += [([f"v({node})" for node in circuit.nodes if node not in held] or ["voltage"], "V")]
    rows += [([f"i({part.name})" for part in circuit.of_kind("device", "inductor")], "A")]
    states: dict[tuple[str, str], list[str]] = {}
    for part in circuit.of_kind("device"):
        for name in part.device.derivatives if part.device else ():
            states.setdefault((name, model.states[f"{part.name}.{name}"].unit), []).append(
                f"{part.name}.{name}"
            )
    rows += [(names, unit) for (_, unit), names in list(states.items())[:_STATES_APART]]
    return [row for row in rows if row[0]]


def _shared_label(names: list[str], model: Model) -> str:
    if len(names) == 1 or not model.circuit:
        return names[0] if len(names) == 1 else f"{len(names)} states"
    return {"v(": "nodes", "i(": "currents"}.get(names[0][:2], names[0].partition(".")[2])


def _set_margins(figure: Figure, axes: Any) -> None:
    """Leave room for the longest tick and legend, by their letters: a layout engine would double the time."""
    ticks = [
        text for ax in axes[:, 0] for text in ax.yaxis.get_major_formatter().format_ticks(ax.get_yticks())
    ]
    keys = [text.get_text() for ax in axes[:, -1] if ax.get_legend() for text in ax.get_legend().get_texts()]
    left, right = (
        min(0.45 + _LETTER * max(map(len, texts), default=0), WIDTH / 3) / WIDTH for texts in (ticks, keys)
    )
    height = figure.get_figheight()
    figure.subplots_adjust(left, 0.5 / height, 1 - right, 1 - 0.3 / height, wspace=0.08, hspace=0.18)


def _together(ax: Any, lines: list[np.ndarray], names: list[str], has_legend: bool) -> None:
    """Shade the states by their order in the model, and name a few along the way."""
    colours: Any = COLOURS if len(names) <= 4 else colormaps["viridis"](np.linspace(0, 0.9, len(names)))
    ax.add_collection(LineCollection(lines, colors=colours, lw=0.7, rasterized=sum(map(len, lines)) > 50_000))
    ax.autoscale_view()
    if has_legend:
        named = np.unique(np.linspace(0, len(names) - 1, _NAMED_IN_A_PANEL).round().astype(int))
        keys = [Line2D([], [], color=colours[i]) for i in named]
        ax.legend(keys, [names[i] for i in named], loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)
