"""The figures of a continual-learning run."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from devsim.physics.profile import Profile
from devsim.report.style import COLOURS, GREY, label_axis, logarithmic, panels

if TYPE_CHECKING:
    import pandas as pd

    from devsim.runs.folder import RunFolder

METHOD_TITLES = {
    "none": "No protection",
    "ewc": "EWC",
    "online_ewc": "Online EWC",
    "si": "Synaptic intelligence",
    "replay": "Replay",
    "joint": "Joint training",
    "metaplasticity": "Metaplasticity",
}


def layer_title(name: str) -> str:
    """Return "neurons2" for the module "body.time.neurons2"."""
    return re.sub(r"^(body\.)?(time\.)?|(?<=conv\d)\.0$|\.neurons$", "", name)


def _panel_for_each(methods: int, height: float, **options: Any) -> tuple[Figure, Any]:
    columns = methods if methods <= 3 else 2 if methods == 4 else 3
    rows = -(-methods // columns)
    figure, axes = panels(columns, rows, height=height * (rows if rows == 1 else 0.85 * rows), **options)
    for ax in axes[methods:]:
        ax.remove()
    return figure, axes[:methods]


def accuracy_matrices(methods: dict[str, Any]) -> Figure:
    figure, axes = _panel_for_each(len(methods), 3.5)
    for ax, (name, result) in zip(axes, methods.items(), strict=True):
        matrix = np.array(result["accuracy_matrix"])
        edges = (0.5, len(matrix) + 0.5)
        image = ax.imshow(matrix, vmin=0, vmax=1, cmap="Blues", extent=(*edges, *edges[::-1]))
        for (row, column), value in np.ndenumerate(matrix) if len(matrix) <= 10 else ():
            colour = "white" if value > 0.6 else "black"
            ax.text(column + 1, row + 1, f"{100 * value:.0f}", ha="center", va="center", color=colour)
        ax.set(title=METHOD_TITLES[name], xlabel="tested on task", ylabel="after learning task")
        _whole_ticks(ax.xaxis, ax.yaxis)
    figure.colorbar(
        image, ax=list(axes), format=PercentFormatter(1), label="test accuracy", shrink=0.85, panchor=False
    )
    return figure


def forgetting_curves(accuracy: pd.DataFrame) -> Figure:
    learned = accuracy[accuracy.task <= accuracy.after_task]
    methods = list(learned.method.unique())
    figure, axes = _panel_for_each(len(methods), 3.0, sharey=True)
    for ax, method in zip(axes, methods, strict=True):
        for task, rows in learned[learned.method == method].groupby("task"):
            spread = rows.groupby("after_task").accuracy.agg(["mean", "min", "max"])
            [line] = ax.plot(
                spread.index, spread["mean"], marker="o", markersize=4, label=f"task {task}", clip_on=False
            )
            ax.fill_between(
                spread.index, spread["min"], spread["max"], color=line.get_color(), alpha=0.15, lw=0
            )
        ax.set(title=METHOD_TITLES[method], xlabel="after learning task")
        ax.grid(axis="y", alpha=0.25)
        _whole_ticks(ax.xaxis)
    axes[0].set(ylabel="test accuracy", ylim=(max(0, learned.accuracy.min() - 0.05), 1))
    axes[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if learned.task.max() <= len(COLOURS):
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def learning_curves(training: pd.DataFrame) -> Figure:
    figure, [ax] = panels(1, height=2.6)
    epochs = training.epoch.max()
    for method, rows in training.groupby("method", sort=False):
        losses = rows.groupby((rows.task - 1) * epochs + rows.epoch).loss.mean()
        ax.plot(losses.index, losses, marker="o", markersize=3, label=METHOD_TITLES[method])
    for task in range(1, training.task.max()):
        ax.axvline(task * epochs + 0.5, color=GREY, lw=0.5)
    ax.set(xlabel="epoch", ylabel="training loss", ylim=(0, None))
    _whole_ticks(ax.xaxis)
    if training.method.nunique() > 1:
        figure.legend(loc="outside right center")
    return figure


def inside_figures(folder: RunFolder, inspected: dict[str, Any], profile: Profile) -> dict[str, Figure]:
    """Return the figures of what the trained network's neurons do, and of what they have learned."""
    dt = profile.dt or 1
    figures = {"membrane_trace": membrane_trace(folder.read_table("trace.csv"), profile)}
    if inspected["layers"]:
        spikes = folder.read_table("raster.csv")
        figures["raster"] = raster(spikes, inspected["layers"], inspected["traced"]["steps"], dt)
    if inspected.get("outputs"):
        figures["outputs"] = analogue_outputs(folder.read_table("outputs.csv"), inspected["outputs"], dt)
    if inspected.get("time_constants"):
        figures["time_constants"] = time_constants(folder.read_table("time_constants.csv"))
    return figures


def time_constants(table: pd.DataFrame) -> Figure:
    groups = list(table.groupby(["layer", "state"], sort=False))
    figure, axes = _panel_for_each(len(groups), 2.8)
    for ax, ((layer, state), rows) in zip(axes, groups, strict=True):
        values = table[table.state == state][["device", "start", "learned"]]
        low, high = values.min().min() / 1.1, values.max().max() * 1.1
        bins = np.geomspace(low, high, 31)
        ax.hist(rows.learned, bins, label="learned")
        if rows.start.nunique() > 1:
            ax.hist(rows.start.dropna(), bins, histtype="step", color=GREY, label="before training")
        ax.axvline(rows.device.iloc[0], color=COLOURS[1], label="the device's own")
        logarithmic(ax, "x", high / low)
        if high < 5 * low:  # too narrow for round logarithmic ticks
            ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.set(title=layer_title(layer), ylabel="neurons", xlim=(low, high))
        label_axis(ax.xaxis, f"time constant of {state}", "s")
        _whole_ticks(ax.yaxis)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure


def analogue_outputs(table: pd.DataFrame, outputs: dict[str, str], dt: float) -> Figure:
    figure, axes = _panel_for_each(len(outputs), 3.0)
    for ax, (layer, name) in zip(axes, outputs.items(), strict=True):
        values = table[table.layer == layer].pivot(index="neuron", columns="step", values="value")
        extent = (0, values.shape[1] * dt, -0.5, len(values) - 0.5)
        image = ax.imshow(values, aspect="auto", origin="lower", extent=extent, interpolation="nearest")
        figure.colorbar(image, ax=ax, label=f"{name}, in SI units", format=EngFormatter())
        ax.set(title=layer_title(layer), ylabel="device")
        ax.xaxis.set_major_locator(MaxNLocator(4))
        label_axis(ax.xaxis, "time", "s")
    return figure


def membrane_trace(trace: pd.DataFrame, profile: Profile) -> Figure:
    model = profile.model
    figure, axes = panels(1, 1 + len(model.states), height=1.5 + 1.5 * len(model.states), sharex=True)
    axes[0].stairs(trace.drive, [0, *trace.time], baseline=None, color=GREY, lw=1.5)
    label_axis(axes[0].yaxis, model.input, model.input_unit)
    for ax, (name, state) in zip(axes[1:], model.states.items(), strict=True):
        ax.plot(
            trace.time, trace[f"state.{name}"], marker="o", markersize=3.5, label="at the end of each step"
        )
        if "spike" in trace:
            fired = trace.time[trace.spike > 0]
            ax.vlines(fired, 0, 1, transform=ax.get_xaxis_transform(), color=COLOURS[1], lw=1, label="spike")
        label_axis(ax.yaxis, name, state.unit)
    figure.legend(*axes[1].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    label_axis(axes[-1].xaxis, "time", "s")
    return figure


def raster(spikes: pd.DataFrame, layers: dict[str, int], steps: int, dt: float) -> Figure:
    figure, axes = panels(len(layers))
    for index, (ax, (layer, size)) in enumerate(zip(axes, layers.items(), strict=True)):
        rows = spikes[spikes.layer == layer]
        colour = COLOURS[index % len(COLOURS)]
        ax.scatter(
            (rows.step + 1) * dt,
            rows.neuron,
            marker="_",
            s=30,
            lw=0.8,
            color=colour,
            rasterized=len(rows) > 5000,
        )
        ax.set(title=layer_title(layer), ylabel="neuron", xlim=(0, (steps + 1) * dt), ylim=(-1, size))
        ax.xaxis.set_major_locator(MaxNLocator(4))
        label_axis(ax.xaxis, "time", "s")
    return figure


def cost_per_step(monitor: pd.DataFrame) -> Figure:
    figure, (rate, memory) = panels(2)
    for layer, rows in monitor.groupby("layer", sort=False):
        marker = "o" if len(rows) <= 50 else ""
        rate.plot(rows.step + 1, rows.spike_rate, marker=marker, markersize=3, label=layer_title(layer))
        memory.plot(rows.step + 1, rows.saved_bytes.cumsum(), marker=marker, markersize=3)
    rate.set(title="Spike rate", xlabel="time step", ylabel="neurons that fire", ylim=(0, None))
    rate.yaxis.set_major_formatter(PercentFormatter(1))
    memory.set(title="Memory kept for the backward pass", xlabel="time step", ylim=(0, None))
    label_axis(memory.yaxis, "up to this step", "B")
    _whole_ticks(rate.xaxis, memory.xaxis)
    if not monitor.saved_bytes.any():  # as in a reservoir
        memory.set(ylim=(0, 1), yticks=[0])
    if monitor.spike_rate.isna().all():
        rate.text(0.5, 0.5, "the layers pass on no spikes", ha="center", color=GREY, transform=rate.transAxes)
        rate.set(xticks=[], yticks=[])
    figure.legend(loc="outside right center")
    return figure


def _whole_ticks(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
