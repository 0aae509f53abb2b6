"""The figures of many files that were each fitted alone."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from devsim.report.style import COLOURS, GREY, label_axis, logarithmic, panels

_MAX_CURVES = 100
_MAX_NAMED = 30  # devices on an axis
_ACROSS = 3


def wafer_figures(table: pd.DataFrame, curves: pd.DataFrame, results: dict[str, Any]) -> dict[str, Figure]:
    working, units = table[table.status == "working"], results["units"]
    figures = {"curves": _curves(table, curves, results["series"])}
    figures["distributions"] = _distributions(working, units, results["undetermined"])
    shown = [name for name in results["spread"] if name in table][:_ACROSS]
    if shown and working.group.nunique() > 1:
        figures["devices"] = _by_device(working[working.group.notna()], shown, units)
    if len(results["correlations"]) > 1:
        figures["correlations"] = _correlations(pd.DataFrame(results["correlations"]))
    return figures


def _curves(table: pd.DataFrame, curves: pd.DataFrame, series: dict[str, Any]) -> Figure:
    figure, plots = panels(2, height=3.4, sharex=True, sharey=True)
    sources = curves.source.unique()
    devices = pd.factorize(table.group.fillna(table.file))[0]
    for source in sources[:: math.ceil(len(sources) / _MAX_CURVES)]:
        curve, works = curves[curves.source == source], table.status[source] == "working"
        colour = colormaps["viridis"](0.9 * devices[source] / max(devices.max(), 1)) if works else COLOURS[1]
        for ax, name in zip(plots[: 1 + works], ("measured", "model"), strict=False):
            y = curve[name].abs().where(curve[name] != 0) if series["relative"] else curve[name]
            ax.plot(curve.x, y, color=colour, lw=0.6, ls="-" if works else "--", rasterized=True)
    for ax, title in zip(plots, ("Measured", "Fitted"), strict=True):
        ax.set_title(title)
        label_axis(ax.xaxis, *series["x"])
    if series["relative"]:
        plots[0].set_yscale("log")
        sizes = curves.measured[table.status[curves.source].to_numpy() == "working"].abs()
        plots[0].set_ylim(bottom=sizes[sizes > 0].quantile(0.02) / 3)
    label_axis(plots[0].yaxis, series["name"], series["unit"])
    return figure


def _scale(ax: Any, side: str, values: pd.Series, name: str, unit: str) -> None:
    if values.min() > 0 and (ratio := values.max() / values.min()) > 30:
        logarithmic(ax, side, ratio)
        getattr(ax, f"{side}axis").get_major_locator().set_params(numticks=4)
    else:
        ax.locator_params(axis=side, nbins=4)
    label_axis(getattr(ax, f"{side}axis"), name, unit)


def _distributions(table: pd.DataFrame, units: dict[str, str], undetermined: list[str]) -> Figure:
    names = [*units, "error"]
    rows = math.ceil(len(names) / _ACROSS)
    figure, plots = panels(_ACROSS, rows, height=0.3 + 2.1 * rows, sharey=True)
    for ax, name in zip(plots, names, strict=False):
        parameter = name.removeprefix("parameter.")
        is_open = parameter in undetermined
        left_open = table.undetermined.fillna("").map(lambda text, own=parameter: own in str(text).split())
        if not len(values := (table[name] if is_open else table[name][~left_open]).dropna()):
            continue
        ax.ecdf(values, color=GREY if is_open else COLOURS[0], ls=":" if is_open else "-", label="fitted")
        if len(measured := table.get(f"measured_{name}", pd.Series()).dropna()):
            ax.ecdf(measured, color=COLOURS[1], lw=1, label="measured")
            ax.legend(loc="upper left")
        _scale(ax, "x", values, name + " (undetermined)" * is_open, units.get(name, ""))
        if name == "error":
            ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    for ax in plots[::_ACROSS]:
        ax.set_ylabel("files below")
    for ax in plots[len(names) :]:
        ax.set_visible(False)
    return figure


def _by_device(table: pd.DataFrame, names: list[str], units: dict[str, str]) -> Figure:
    figure, plots = panels(1, len(names), height=0.8 + 1.6 * len(names), sharex=True)
    places, devices = pd.factorize(table.group)
    cycles = table.groupby("group", sort=False).file
    shifts = 0.6 * ((cycles.cumcount() + 0.5) / cycles.transform("size") - 0.5)
    for ax, name in zip(plots, names, strict=True):
        means = table[name].groupby(places).mean()
        ax.hlines(means, means.index - 0.4, means.index + 0.4, color=GREY, lw=1)
        ax.plot(places + shifts, table[name], ".", markersize=5)
        _scale(ax, "y", table[name].dropna(), name, units[name])
    if len(devices) <= _MAX_NAMED:
        labels = [str(device)[-20:] for device in devices]
        plots[-1].set_xticks(range(len(devices)), labels, rotation=90 if sum(map(len, labels)) > 80 else 0)
    plots[-1].set_xlabel("device")
    return figure


def _correlations(matrix: pd.DataFrame) -> Figure:
    figure, (ax,) = panels(1, height=min(1.5 + 0.45 * len(matrix), 8))
    figure.colorbar(ax.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1), ax=ax, pad=0.02)
    ax.set_xticks(range(len(matrix)), matrix.columns, rotation=45, ha="right")
    ax.set_yticks(range(len(matrix)), matrix.index)
    for (row, column), value in np.ndenumerate(matrix.to_numpy()) if len(matrix) <= 14 else ():
        colour = "white" if abs(value) > 0.6 else "black"
        ax.text(column, row, f"{value:z.2f}", ha="center", va="center", color=colour, fontsize=8)
    ax.set_anchor("E")
    return figure
