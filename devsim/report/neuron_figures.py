"""The figures of a trained network's neurons: what they do, what they have learned, and what they cost."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from devsim.config.units import Dimension, dimension_of
from devsim.errors import DevsimError
from devsim.physics.dimensions import Kind, kind_of
from devsim.physics.model import Model
from devsim.physics.profile import Profile
from devsim.report.axes import colour_bar, label_axis, logarithmic
from devsim.report.style import COLOURS, GREY, line_look, marker, short
from devsim.report.view import View

if TYPE_CHECKING:
    import pandas as pd

    from devsim.runs.folder import RunFolder

_MAX_STATES = 8


def layer_title(name: str) -> str:
    """Return "neurons2" for the module "body.time.neurons2"."""
    return re.sub(r"^(body\.)?(time\.)?|(?<=conv\d)\.0$|\.neurons$", "", name)


def neuron_views(folder: RunFolder, inspected: Mapping[str, Any], profile: Profile) -> dict[str, View]:
    dt = profile.dt or 1
    views = {"membrane_trace": _membrane_trace(folder.read_table("trace.csv"), profile)}
    if inspected["layers"]:
        spikes = folder.read_table("raster.csv")
        views["raster"] = _raster(spikes, inspected["layers"], inspected["traced"]["steps"], dt)
    if inspected.get("outputs"):
        views["outputs"] = _analogue_outputs(folder.read_table("outputs.csv"), inspected["outputs"], profile)
    if inspected.get("time_constants"):
        views["time_constants"] = _time_constants(folder.read_table("time_constants.csv"))
    return views


def _time_constants(table: pd.DataFrame) -> View:
    def panel(ax: Any, layer: str, state: str, rows: pd.DataFrame) -> None:
        values = table[table.state == state][["device", "start", "learned"]]
        bins = np.geomspace(values.min().min() / 1.1, values.max().max() * 1.1, 31)
        ax.hist(rows.learned, bins, color=COLOURS[5], label="learned")
        if rows.start.nunique() > 1:
            ax.hist(
                rows.start.dropna(), bins, histtype="step", color="black", lw=0.7, label="before training"
            )
        ax.axvline(rows.device.iloc[0], color=COLOURS[1], ls="--", label="the device's own")
        logarithmic(ax, "x")
        ax.set(title=short(layer_title(layer)), xlim=bins[[0, -1]])
        label_axis(ax.xaxis, f"time constant of {short(state)}", "s")
        label_axis(ax.yaxis, "neurons", whole=True)

    panels = {
        f"{layer_title(layer)}.{state}": partial(panel, layer=layer, state=state, rows=rows)
        for (layer, state), rows in table.groupby(["layer", "state"], sort=False)
    }
    return View(panels, table, dict.fromkeys(("device", "start", "learned"), "s"), height=2.6)


def _analogue_outputs(table: pd.DataFrame, outputs: Mapping[str, str], profile: Profile) -> View:
    dt = profile.dt or 1

    def panel(ax: Any, layer: str) -> None:
        values = table[table.layer == layer].pivot(index="neuron", columns="step", values="value")
        extent = (0, values.shape[1] * dt, -0.5, len(values) - 0.5)
        image = ax.imshow(values, aspect="auto", origin="lower", extent=extent, interpolation="nearest")
        colour_bar(ax, image, short(outputs[layer]), _unit_of(outputs[layer], profile.model))
        ax.set_title(short(layer_title(layer)))
        label_axis(ax.xaxis, "time", "s")
        label_axis(ax.yaxis, "device", whole=True)

    panels = {layer_title(layer): partial(panel, layer=layer) for layer in outputs}
    return View(panels, table.assign(time=(table.step + 1) * dt), {"time": "s"})


def _unit_of(name: str, model: Model) -> str:
    """Of a state or a named quantity. A user's own network may have layers of another model, hence "SI"."""
    declared: dict[str, Any] = {**model.parameters, **model.states, **model.unknowns}
    kinds: dict[str, Kind] = {key: dimension_of(each.unit) for key, each in declared.items()}
    kinds[model.input] = dimension_of(model.input_unit)
    for key, node in (*model.quantities.items(), *model.outputs.items()):
        with suppress(DevsimError):
            kinds.setdefault(key, kind_of(node, kinds))
    return str(kinds[name]) if isinstance(kinds.get(name), Dimension) else "SI"


def _membrane_trace(trace: pd.DataFrame, profile: Profile) -> View:
    model = profile.model

    def drive(ax: Any) -> None:
        ax.stairs(trace.drive, [0, *trace.time], baseline=None, color=GREY)
        label_axis(ax.xaxis, "time", "s")
        label_axis(ax.yaxis, short(model.input), model.input_unit)

    def state(ax: Any, name: str) -> None:
        ax.plot(trace.time, trace[f"state.{name}"], marker="o", ms=2.5, label="at the end of each step")
        if "spike" in trace:
            fired, up = trace.time[trace.spike > 0], ax.get_xaxis_transform()
            ax.vlines(fired, 0, 1, transform=up, color=COLOURS[1], lw=0.8, ls=":", label="spike")
        label_axis(ax.xaxis, "time", "s")
        label_axis(ax.yaxis, short(name), model.states[name].unit)

    states = {name: partial(state, name=name) for name in list(model.states)[:_MAX_STATES]}
    units = {f"state.{name}": each.unit for name, each in model.states.items()}
    units |= {"time": "s", "drive": model.input_unit}
    panels = {model.input: drive} | states
    return View(panels, trace, units, across=1, height=1.3, share="x", main=next(iter(states), None))


def _raster(spikes: pd.DataFrame, layers: Mapping[str, int], steps: int, dt: float) -> View:
    spikes = spikes.assign(time=(spikes.step + 1) * dt)

    def panel(ax: Any, layer: str) -> None:
        rows = spikes[spikes.layer == layer]
        dense = len(rows) > 5000
        ax.hlines(rows.neuron, rows.time - 0.8 * dt, rows.time, lw=0.6, color=COLOURS[0], rasterized=dense)
        ax.set(title=short(layer_title(layer)), xlim=(0, steps * dt), ylim=(-1, layers[layer]))
        label_axis(ax.xaxis, "time", "s")
        label_axis(ax.yaxis, "neuron", whole=True)

    panels = {layer_title(layer): partial(panel, layer=layer) for layer in layers}
    return View(panels, spikes, {"time": "s"}, narrowest=1.6)


def cost_per_step(monitor: pd.DataFrame) -> View:
    table = monitor[["layer", "step", "spike_rate"]].assign(
        step=monitor.step + 1, kept=monitor.groupby("layer").saved_bytes.cumsum()
    )

    def lines(ax: Any, column: str, title: str, unit: str) -> None:
        layers = table.groupby("layer", sort=False)
        for index, (layer, rows) in enumerate(layers):
            look = line_look(index, len(layers)) | {"marker": marker(index) * (len(rows) <= 50), "ms": 2.5}
            ax.plot(rows.step, rows[column], label=short(layer_title(layer)), **look)
        ax.set_ylim(0, 1.08 * table[column].fillna(0).max() or 1)
        label_axis(ax.xaxis, "time step", whole=True)
        label_axis(ax.yaxis, title, unit)

    panels = {
        "spike_rate": partial(lines, column="spike_rate", title="neurons that fire", unit="%"),
        "memory": partial(lines, column="kept", title="memory kept for the backward pass", unit="B"),
    }
    if table.spike_rate.isna().all():  # the layers pass on no spikes
        del panels["spike_rate"]
    return View(panels, table, {"kept": "B"}, height=2.8)
