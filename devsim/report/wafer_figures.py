"""The figures of many files that were each fitted alone."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from devsim.report.axes import colour_bar, label_axis, logarithmic, name_ticks, write_cells
from devsim.report.style import COLOURS, GREY, SHADES, short
from devsim.report.view import View

_MAX_CURVES = 100
_MAX_NAMED = 30  # devices on an axis
_BY_DEVICE = 3  # quantities


def wafer_views(table: pd.DataFrame, curves: pd.DataFrame, results: Mapping[str, Any]) -> dict[str, View]:
    working, units = table[table.status == "working"], results["units"]
    views = {"curves": _curves(table, curves, results["series"])}
    views["distributions"] = _distributions(working, units, results["undetermined"])
    shown = [name for name in results["spread"] if name in table][:_BY_DEVICE]
    if shown and working.group.nunique() > 1:
        views["devices"] = _by_device(working[working.group.notna()], shown, units)
    if len(results["correlations"]) > 1:
        views["correlations"] = _correlations(pd.DataFrame(results["correlations"], dtype=float))
    return views


def _curves(table: pd.DataFrame, curves: pd.DataFrame, series: Mapping[str, Any]) -> View:
    sources, works = curves.source.unique(), table.status == "working"
    devices = pd.factorize(table.group.astype("string").fillna(table.file))[0]

    def panel(ax: Any, name: str, title: str) -> None:
        for source in sources[:: math.ceil(len(sources) / _MAX_CURVES)]:
            curve = curves[curves.source == source]
            y = curve[name].abs().where(curve[name] != 0) if series["relative"] else curve[name]
            if works[source]:
                colour = SHADES(0.9 * devices[source] / max(devices.max(), 1))
                ax.plot(curve.x, y, color=colour, lw=0.6, rasterized=True)
            elif name == "measured":
                ax.plot(curve.x, y, color=COLOURS[1], lw=0.6, ls="--", rasterized=True, label="left out")
        if series["relative"]:
            logarithmic(ax, "y")
            sizes = curves.measured[works[curves.source].to_numpy()].abs()
            ax.set_ylim(sizes[sizes > 0].quantile(0.02) / 3, 2 * curves.measured.abs().max())
        ax.set_title(title)
        label_axis(ax.xaxis, *series["x"])
        label_axis(ax.yaxis, series["name"], series["unit"])

    def numbers() -> pd.DataFrame:
        files = table.file[curves.source].to_numpy()
        return pd.DataFrame({"file": files, series["x"][0]: curves.x}).join(curves[["measured", "model"]])

    titles = {"measured": "measured", "model": "fitted"}
    panels = {title: partial(panel, name=name, title=title) for name, title in titles.items()}
    return View(panels, numbers, dict([series["x"]]) | dict.fromkeys(titles, series["unit"]), share="xy")


def _scale(ax: Any, side: str, values: pd.Series, name: str, unit: str) -> None:
    if 0 < 30 * values.min() < values.max():
        logarithmic(ax, side)
    label_axis(getattr(ax, f"{side}axis"), name, unit)


def _distributions(table: pd.DataFrame, units: Mapping[str, str], undetermined: list[str]) -> View:
    """Where most files determine a parameter, those that do not are left out."""
    left_open, columns = table.undetermined.astype("string").fillna("").str.split(), {}
    for name in (*units, "error"):
        parameter = name.removeprefix("parameter.")
        counts = [parameter in undetermined or parameter not in names for names in left_open]
        columns[name] = table[name].where(counts)
        columns |= {measured: table[measured]} if (measured := f"measured_{name}") in table else {}

    def panel(ax: Any, name: str) -> None:
        values, is_open = columns[name].dropna(), name.removeprefix("parameter.") in undetermined
        look = {"color": GREY, "ls": ":", "label": "undetermined"} if is_open else {"label": "fitted"}
        ax.ecdf(values, **look)
        if len(measured := columns.get(f"measured_{name}", pd.Series()).dropna()):
            ax.ecdf(measured, color=COLOURS[1], ls="--", label="measured")
        _scale(ax, "x", values, short(name), units.get(name, "%"))
        label_axis(ax.yaxis, "files below", "%")

    return View(
        {name: partial(panel, name=name) for name in (*units, "error") if columns[name].notna().any()},
        {"file": table.file} | columns,
        {f"{start}{name}": unit for name, unit in units.items() for start in ("", "measured_")},
        across=4,
        narrowest=1.6,
        height=2.0,
        share="y",
    )


def _by_device(table: pd.DataFrame, names: list[str], units: Mapping[str, str]) -> View:
    places, devices = pd.factorize(table.group)
    cycles = table.groupby("group", sort=False).file
    shifts = 0.6 * ((cycles.cumcount() + 0.5) / cycles.transform("size") - 0.5)

    def panel(ax: Any, name: str) -> None:
        means = table[name].groupby(places).mean()
        ax.hlines(means, means.index - 0.4, means.index + 0.4, color=GREY, lw=1)
        ax.plot(places + shifts, table[name], ".")
        _scale(ax, "y", table[name].dropna(), short(name), units[name])
        label_axis(ax.xaxis, "device", whole=True)
        if len(devices) <= _MAX_NAMED:
            name_ticks(ax.xaxis, list(devices))

    panels = {name: partial(panel, name=name) for name in names}
    return View(panels, table[["file", "group", *names]], units, across=1, height=1.7, share="x")


def _correlations(matrix: pd.DataFrame) -> View:
    def panel(ax: Any) -> None:
        values = matrix.to_numpy()
        colour_bar(ax, ax.imshow(values, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto"), "correlation", "")
        name_ticks(ax.xaxis, list(matrix.columns))
        name_ticks(ax.yaxis, list(matrix.index))
        write_cells(ax, values, lambda value: f"{value:z.1f}".replace("-", "−"), np.abs(values) > 0.6)

    height = min(2 + 0.35 * len(matrix), 5)
    return View({"correlations": panel}, matrix.reset_index(names="parameter"), height=height)
