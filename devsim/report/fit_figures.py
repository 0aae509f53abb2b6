"""The figures of a fit: measurements under the model, and what is left over."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from devsim.report.style import COLOURS, GREY, label_axis, logarithmic, panels

_MAX_POINTS, _CYCLES_SHOWN, _MAX_LABELS = 4000, 4, 12


def fit_figures(overlay: pd.DataFrame, files: list[dict[str, Any]]) -> dict[str, Figure]:
    """Return a figure for each kind of measurement, with a row for each series; files left out get their own."""
    groups: dict[str, list[int]] = {}
    for k, file in enumerate(files):
        groups.setdefault(f"{'prediction' if file['held_out'] else 'fit'}_{file['kind']}", []).append(k)
    return {name: _figure(overlay, {k: files[k] for k in members}) for name, members in groups.items()}


def _figure(overlay: pd.DataFrame, files: dict[int, dict[str, Any]]) -> Figure:
    described = {series["name"]: series for file in files.values() for series in file["series"]}
    figure, axes = panels(
        2, len(described), height=0.4 + 2.6 * len(described) + 0.2 * (len(files) // 3), width_ratios=(3, 2)
    )
    colours = COLOURS if len(files) <= 6 else colormaps["viridis"](np.linspace(0, 0.9, len(files)))
    for (name, series), left, right in zip(described.items(), axes[::2], axes[1::2], strict=True):
        for (k, file), colour in zip(files.items(), colours, strict=False):
            rows = overlay[(overlay.source == k) & (overlay.series == name)]
            if len(rows):
                label = (
                    "measured" if len(files) == 1 else " " + file["name"][-40:]
                )  # a leading _ would hide it
                _draw(left, right, rows, series, file, colour, label)
        if series["relative"]:
            logarithmic(left, "y", overlay.measured.max() / overlay.measured[overlay.measured > 0].min())
        label_axis(left.yaxis, name, series["unit"])
        label_axis(right.yaxis, "measured − model", "" if series["relative"] else series["unit"])
        if series["relative"]:
            right.yaxis.set_major_formatter(PercentFormatter(1))
        right.axhline(0, color="black", lw=0.8)
        for ax, axis in ((left, series["x"]), (right, series["along"])):
            ax.locator_params(axis="x", nbins=5)
            label_axis(ax.xaxis, *axis)
    axes[0].plot([], [], color="black", lw=1, label="model")
    if not overlay[overlay.source.isin(files)].pipe(lambda rows: rows.counted | rows.model.isna()).all():
        axes[0].plot([], [], "x", color=GREY, ms=3, label="left out")
    handles, labels = axes[0].get_legend_handles_labels()
    if len(handles) <= _MAX_LABELS + 2:
        figure.legend(
            handles,
            labels,
            loc="outside upper center",
            ncols=4 if len(files) > 1 else 3,
            markerscale=2,
            fontsize=8,
        )
    return figure


def _draw(
    left: Any,
    right: Any,
    rows: pd.DataFrame,
    series: dict[str, Any],
    file: dict[str, Any],
    colour: Any,
    label: str,
) -> None:
    counted = rows[rows.counted].iloc[:: len(rows) // _MAX_POINTS + 1]
    errors = counted.measured / counted.model - 1 if series["relative"] else counted.measured - counted.model
    dots = {
        "ms": 2 if len(rows) > 300 else 4,
        "mew": 0,
        "alpha": 0.6,
        "color": colour,
        "rasterized": len(rows) > 1000,
    }
    right.plot(counted.along, errors, "o", **dots)
    if file["kind"] == "oscillation" and len(counted):
        rows = rows[
            rows.x.between(start := counted.x.iloc[0], start + _CYCLES_SHOWN / file["figures"]["frequency"])
        ]
    rows = rows.iloc[:: len(rows) // (5 * _MAX_POINTS) + 1]
    left.plot(rows.x[rows.counted], rows.measured[rows.counted], "o", label=label, **dots)
    left.plot(rows.x[~rows.counted], rows.measured[~rows.counted], "x", color=GREY, ms=3, mew=0.5)
    line = rows.sort_values("x") if file["kind"] in ("iv", "frequency") else rows
    left.plot(line.x, line.model, color="black", lw=0.9)
