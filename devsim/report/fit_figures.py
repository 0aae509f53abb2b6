"""The figures of a fit: measurements under the model, what is left over, and the other models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from devsim.report.style import COLOURS, GREY, label_axis, logarithmic, panels

_MAX_POINTS, _CYCLES_SHOWN, _MAX_LABELS, _MAX_MODELS = 4000, 4, 12, 4
_DASHES = ("-", "--", "-.", ":")

Description = dict[str, Any]  # of a file or a series, as in a fit's JSON


def fit_figures(
    overlay: pd.DataFrame,
    files: list[Description],
    ranking: Sequence[str] = (),
    rivals: pd.DataFrame | None = None,
) -> dict[str, Figure]:
    """Return a figure for each kind of measurement, with a row for each series; files left out get their own."""
    groups: dict[str, dict[int, Description]] = {}
    for k, file in enumerate(files):
        groups.setdefault(f"{'prediction' if file['held_out'] else 'fit'}_{file['kind']}", {})[k] = file
    figures = {name: _fitted(overlay, members) for name, members in groups.items()}
    for name, members in groups.items():
        if rivals is not None and name.startswith("fit"):
            k, file = next(iter(members.items()))
            figures[f"ranking_{file['kind']}"] = _ranked(
                overlay[overlay.source == k], rivals[rivals.source == k], file, ranking[:_MAX_MODELS]
            )
    return figures


def _series_of(file: Description) -> list[Description]:
    """Folders from before free runs drew the series that were fitted."""
    return list(file["drawn" if "drawn" in file else "series"])


def _is_loop(file: Description) -> bool:
    return file["kind"] == "iv" and "drawn" in file


class _Views:
    """The axes that show one series. A loop has two, linear and logarithmic, with the voltage across."""

    def __init__(self, axes: Sequence[Any], series: Description, rows: pd.DataFrame) -> None:
        self.axes, self.series, self.is_loop = axes, series, len(axes) == 2
        self.turned = self.is_loop and series["unit"] == "V"
        across, up = series["x"], (series["name"], series["unit"])
        across, up = (up, across) if self.turned else (across, up)
        sizes = (rows.x if self.turned else rows.measured)[rows.counted].abs()
        sizes = sizes[sizes > 0]
        if (self.is_loop or series["relative"]) and len(sizes):
            logarithmic(axes[-1], "y", sizes.max() / sizes.min())
            axes[-1].set_ylim(sizes.min() / 2, sizes.max() * 2)
        for ax in axes:
            label_axis(ax.xaxis, *across)
            label_axis(ax.yaxis, *up)
            ax.locator_params(axis="x", nbins=5)
        if self.is_loop and (rows.measured[rows.counted] < 0).any():
            axes[1].set_ylabel(f"|{up[0]}|")

    def plot(self, x: pd.Series, y: pd.Series, *line: str, **look: Any) -> None:
        x, y = (y, x) if self.turned else (x, y)
        self.axes[0].plot(x, y, *line, **look)
        if self.is_loop:
            self.axes[1].plot(x, y.abs().where(y != 0), *line, **look)

    def measured(self, rows: pd.DataFrame, colour: Any, label: str) -> None:
        self.plot(rows.x[rows.counted], rows.measured[rows.counted], "o", label=label, **_dots(rows, colour))
        self.plot(rows.x[~rows.counted], rows.measured[~rows.counted], "x", color=GREY, ms=3, mew=0.5)

    def model(self, rows: pd.DataFrame, file: Description, **look: Any) -> None:
        unordered = file["kind"] in ("iv", "frequency") and not self.is_loop
        line = rows.sort_values("x") if unordered else rows
        self.plot(line.x, line.model, **look)


def _dots(rows: pd.DataFrame, colour: Any) -> dict[str, Any]:
    size = 2.5 if len(rows) > 300 else 4
    return {"ms": size, "mew": 0, "alpha": 0.6, "color": colour, "rasterized": len(rows) > 1000}


def _shown(rows: pd.DataFrame, file: Description, like: pd.DataFrame) -> pd.DataFrame:
    """Of an oscillation, the first cycles that count in `like`."""
    if file["kind"] == "oscillation" and like.counted.any():
        start = like.x[like.counted].iloc[0]
        rows = rows[rows.x.between(start, start + _CYCLES_SHOWN / file["figures"]["frequency"])]
    return rows.iloc[:: len(rows) // (5 * _MAX_POINTS) + 1]


def _fitted(overlay: pd.DataFrame, files: dict[int, Description]) -> Figure:
    described = {series["name"]: series for file in files.values() for series in _series_of(file)}
    overlay = overlay[overlay.source.isin(files)]
    widths = (3, 3, 2.2) if all(map(_is_loop, files.values())) else (3, 2)
    height = 0.4 + 2.8 * len(described) + 0.2 * (len(files) // 3)
    figure, axes = panels(len(widths), len(described), height=height, width_ratios=widths)
    colours = COLOURS if len(files) <= 6 else colormaps["viridis"](np.linspace(0, 0.9, len(files)))
    for (name, series), (*left, right) in zip(described.items(), axes.reshape(-1, len(widths)), strict=True):
        views = _Views(left, series, overlay[overlay.series == name])
        for (k, file), colour in zip(files.items(), colours, strict=False):
            rows = overlay[(overlay.source == k) & (overlay.series == name)]
            if len(rows):
                label = (
                    "measured" if len(files) == 1 else " " + file["name"][-40:]
                )  # a leading _ would hide it
                shown = _shown(rows, file, rows)
                views.measured(shown, colour, label)
                views.model(shown, file, color="black", lw=0.9)
                _residuals(right, shown if "drawn" in file else rows, series, colour)
    axes[0].plot([], [], color="black", lw=1, label="model")
    if not (overlay.counted | overlay.model.isna()).all():
        axes[0].plot([], [], "x", color=GREY, ms=3, label="left out")
    _legend(figure, axes[0], 4 if len(files) > 1 else 3)
    return figure


def _residuals(ax: Any, rows: pd.DataFrame, series: Description, colour: Any) -> None:
    counted, relative = rows[rows.counted].iloc[:: len(rows) // _MAX_POINTS + 1], series["relative"]
    with np.errstate(all="ignore"):
        errors = np.log(counted.measured / counted.model) if relative else counted.measured - counted.model
    ax.plot(counted.along, errors, "o", **_dots(rows, colour))
    ax.axhline(0, color="black", lw=0.8)
    ax.locator_params(axis="x", nbins=4)
    label_axis(ax.xaxis, *series["along"])
    if relative:
        ax.set_ylabel("ln(measured / model)")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        label_axis(ax.yaxis, "measured − model", series["unit"])


def _ranked(overlay: pd.DataFrame, rivals: pd.DataFrame, file: Description, names: Sequence[str]) -> Figure:
    series = _series_of(file)[0]
    rows, rivals = overlay[overlay.series == series["name"]], rivals[rivals.series == series["name"]]
    figure, axes = panels(2 if _is_loop(file) else 1, height=3.6)
    views = _Views(list(axes), series, rows)
    views.measured(_shown(rows, file, rows), "black", "measured")
    for k, name in enumerate(names):
        line = _shown(rivals[rivals.profile.astype(str) == name] if k else rows, file, rows)
        views.model(line, file, color=COLOURS[k], ls=_DASHES[k], lw=1.3, label=f" {name[:40]}")
        if not k:  # a poor model must not stretch the axes
            axes[0].set(xlim=axes[0].get_xlim(), ylim=axes[0].get_ylim())
    _legend(figure, axes[0], len(names) + 1)
    return figure


def _legend(figure: Figure, ax: Any, columns: int) -> None:
    handles, labels = ax.get_legend_handles_labels()
    if len(handles) <= _MAX_LABELS + 2:
        figure.legend(handles, labels, loc="outside upper center", ncols=columns, markerscale=2, fontsize=8)
