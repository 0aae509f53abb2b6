"""The figures of a simulation: waveforms, the phase portrait, spikes and the intervals between them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from devsim.physics.circuit import GROUND, Circuit
from devsim.physics.model import Model
from devsim.report.axes import label_axis, name_ticks
from devsim.report.style import GREY, line_look, quantity, short
from devsim.report.thinning import outline
from devsim.report.view import View

_CYCLES_UP_CLOSE = 3
_CYCLES_APART = 30  # across a report; more than so many run together
_STATES_APART = 12
_NAMED_IN_A_PANEL = 4
_SPIKES_IN_A_ROW = 100
_PORTRAIT_POINTS = 20_000

Columns = Mapping[str, np.ndarray]


def simulation_views(
    trace: Columns, model: Model, results: Mapping[str, Any], spikes: Columns
) -> dict[str, View]:
    """`spikes` has the times of each device in a circuit, or else one entry for the model."""
    time, frequency = trace["time"], results["frequency"]
    period = results.get("period") or (1 / frequency if frequency else None)
    trace = {name: trace[name] for name in drawn_columns(model)}
    views, last = {"waveforms": _waveforms(trace, model)}, trace
    if period:
        first = max(int(np.searchsorted(time, time[-1] - _CYCLES_UP_CLOSE * period)) - 1, 0)
        last = {name: values[first:] for name, values in trace.items()}
        is_crowded = time[-1] > _CYCLES_APART * period
        views["last_cycles"] = _waveforms(last, model, in_report=is_crowded)
    views |= _phase_portrait(trace, model, len(last["time"]) if results.get("period") else 0)
    trains = {name: times[np.isfinite(times)] for name, times in spikes.items()}
    if len(trains) > 1:
        raster = {"spikes": partial(_raster, trains=trains, duration=time[-1])}
        views["spikes"] = View(
            raster,
            partial(_by_device, trains, "time"),
            {"time": "s"},
            across=1,
            height=min(0.8 + 0.2 * len(trains), 4),
            in_report=len(trains) > 2,
        )
    if intervals := {name: np.diff(times) for name, times in trains.items() if len(times) > 1}:
        views["intervals"] = _intervals(intervals, in_report=results.get("interval_scatter") is not None)
    return views


def drawn_columns(model: Model) -> list[str]:
    return ["time", *(name for names, _ in _rows(model) for name in names)]


def _waveforms(trace: Columns, model: Model, in_report: bool = True) -> View:
    """A constant drive is a title, and needs no panel."""
    rows, titles = _rows(model), {}
    units = {"time": "s"} | {name: unit for names, unit in rows for name in names}
    if model.needs_drive and not np.ptp(drive := trace[model.input]):
        rows = rows[1:]
        titles[rows[0][0][0]] = f"{model.input} = {quantity(drive[0], model.input_unit)}"
    panels = {}
    for names, unit in rows:
        label = _shared_label(names, model)
        panels[names[0] if label in panels else label] = partial(
            _lines, trace=trace, names=names, label=label, unit=unit, title=titles.get(names[0], "")
        )
    answers = [name for name in panels if name != model.input] or list(panels)
    height = 1.3 if len(panels) > 1 else 2.2
    main = "voltage" if "voltage" in answers else answers[0]
    return View(panels, trace, units, across=1, height=height, share="x", main=main, in_report=in_report)


def _lines(ax: Any, trace: Columns, names: list[str], label: str, unit: str, title: str) -> None:
    """Many lines are shaded by their order in the model, and a few are named along the way."""
    lines = [outline(trace["time"], trace[name]) for name in names]
    looks = [line_look(index, len(names)) for index in range(len(names))]
    if len(names) == 1:
        ax.plot(*lines[0].T, lw=1)
    elif len(names) <= _NAMED_IN_A_PANEL:
        for name, line, look in zip(names, lines, looks, strict=True):
            ax.plot(*line.T, lw=0.9, label=_key(name), **look)
    else:
        colours, dense = [look["color"] for look in looks], sum(map(len, lines)) > 50_000
        ax.add_collection(LineCollection(lines, colors=colours, lw=0.6, rasterized=dense))
        ax.autoscale_view()
        for index in (0, -1):
            ax.plot([], [], color=colours[index], label=_key(names[index]))
    ax.set_xmargin(0.01)
    ax.set_title(title or ax.get_title())
    label_axis(ax.xaxis, "time", "s")
    label_axis(ax.yaxis, short(label), unit)


def _key(name: str) -> str:
    """A device's current and states share its entry in the legend."""
    return short(name[2:-1] if name.startswith("i(") else name.rpartition(".")[0] or name)


def _phase_portrait(trace: Columns, model: Model, settled: int) -> dict[str, View]:
    """Draw the second variable against the first; or a lone one's rate of change. The last `settled` rows repeat."""
    units = {name: unit for names, unit in _rows(model)[model.needs_drive :] for name in names}
    rows = slice(-max(_PORTRAIT_POINTS, settled), None)
    table = {name: trace[name][rows] for name in ("time", *list(units)[:2])}
    if len(table) == 3 and _on_a_line(*list(table.values())[1:]):
        table.popitem()
    if len(table) == 2:
        x, unit = next(iter(units.items()))
        steps = np.diff(table["time"])
        with np.errstate(all="ignore"):  # an event's time stands twice, which breaks the line there
            rate = np.where(steps > 0, np.diff(table[x]) / steps, np.nan)
        table = {name: (values[1:] + values[:-1]) / 2 for name, values in table.items()}
        table[f"d{x}/dt"], units[f"d{x}/dt"] = rate, f"{unit}/s"
    if len(table) < 3:
        return {}
    _, x, y = table

    def panel(ax: Any) -> None:
        if settled:
            ax.plot(table[x][: 1 - settled], table[y][: 1 - settled], c=GREY, lw=0.7, label="on the way")
        label = "limit cycle" if settled else None
        ax.plot(table[x][-settled:], table[y][-settled:], lw=1.4 if settled else 0.7, label=label)
        label_axis(ax.xaxis, short(x), units[x])
        label_axis(ax.yaxis, short(y), units[y])

    view = View({"phase_portrait": panel}, table, units | {"time": "s"}, height=3.6, in_report=False)
    return {"phase_portrait": view}


def _on_a_line(x: np.ndarray, y: np.ndarray) -> bool:
    """Such as the current through a plain resistor, which tells nothing new."""
    with np.errstate(all="ignore"):
        return len(x) > 2 and not abs(np.corrcoef(x, y)[0, 1]) < 1 - 1e-12


def _raster(ax: Any, trains: Columns, duration: float) -> None:
    """Draw each device's spikes in a row; of a long run, only the last ones."""
    begin = max((t[-_SPIKES_IN_A_ROW] for t in trains.values() if len(t) > _SPIKES_IN_A_ROW), default=0.0)
    shown = [times[times >= begin] for times in trains.values()]
    ax.eventplot(shown, lw=0.8, linelengths=0.8, rasterized=len(trains) > 20)
    ax.set(xlim=(begin, duration), ylim=(len(trains) - 0.5, -0.5))
    name_ticks(ax.yaxis, list(trains))
    label_axis(ax.xaxis, "time", "s")


def _by_device(values: Columns, name: str) -> dict[str, np.ndarray]:
    devices = np.repeat(list(values), [len(each) for each in values.values()])
    return {"device": devices, name: np.concatenate(list(values.values()))}


def _intervals(intervals: Columns, in_report: bool) -> View:
    every = np.concatenate(list(intervals.values()))
    groups = intervals if 1 < len(intervals) <= _NAMED_IN_A_PANEL else {"": every}
    middle = (every.max() + every.min()) / 2
    reach = max(np.ptp(every) / 2, 0.01 * middle)  # or the solver's own error would look like jitter
    bins = np.linspace(middle - reach, middle + reach, 2 * int(np.clip(len(every) ** 0.5 / 2, 7, 25)) + 2)
    bins[[0, -1]] = min(bins[0], every.min()), max(bins[-1], every.max())
    counts = {name: np.histogram(values, bins)[0] for name, values in groups.items()}

    def panel(ax: Any) -> None:
        for index, (name, count) in enumerate(counts.items()):
            look = {"label": short(name), **line_look(index)} if name else {"fill": True}
            ax.stairs(count, bins, **look)
        label_axis(ax.xaxis, "interval between spikes", "s")
        label_axis(ax.yaxis, "intervals", whole=True)

    table = {"from": bins[:-1], "to": bins[1:]} | {f"{name} count".strip(): n for name, n in counts.items()}
    return View({"intervals": panel}, table, {"from": "s", "to": "s"}, in_report=in_report)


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
