"""The figures of a fit: measurements under the model, what is left over, and the other models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from devsim.report.axes import label_axis, logarithmic
from devsim.report.style import GREY, line_look, marker, short
from devsim.report.view import Panel, View

_MAX_POINTS, _CYCLES_SHOWN, _MAX_NAMED, _MAX_MODELS = 4000, 4, 12, 4

Description = dict[str, Any]  # of a file or a series, as in a fit's JSON
Files = Mapping[int, Description]  # by their `source` in the overlay


def fit_views(
    overlay: pd.DataFrame, results: Mapping[str, Any], rivals: pd.DataFrame | None
) -> dict[str, View]:
    """Return a view for each kind of measurement, with a row for each series; files left out get their own."""
    groups: dict[str, dict[int, Description]] = {}
    for k, file in enumerate(results["files"]):
        groups.setdefault(f"{'prediction' if file['held_out'] else 'fit'}_{file['kind']}", {})[k] = file
    views = {name: _fitted(overlay, members) for name, members in groups.items()}
    for name, members in groups.items():
        if rivals is not None and name.startswith("fit"):
            k, file = next(iter(members.items()))
            names = [row["profile"] for row in results["ranking"][:_MAX_MODELS]]
            views[f"ranking_{file['kind']}"] = _ranked(
                overlay[overlay.source == k], rivals[rivals.source == k], file, names
            )
    return views


def _series_of(file: Description) -> list[Description]:
    """Folders from before free runs drew the series that were fitted."""
    return list(file["drawn" if "drawn" in file else "series"])


def _is_loop(file: Description) -> bool:
    return file["kind"] == "iv" and "drawn" in file


@dataclass(frozen=True)
class _Scales:
    """How one series lies on its axes. A loop has the voltage across, whichever was forced."""

    series: Description
    is_loop: bool
    is_log: bool

    @classmethod
    def of(cls, series: Description, is_loop: bool) -> dict[str, _Scales]:
        """Return them by the panels' names: a loop has two."""
        if is_loop:
            return {"linear": cls(series, True, False), "logarithmic": cls(series, True, True)}
        return {series["name"]: cls(series, False, series["relative"])}

    @property
    def turned(self) -> bool:
        return self.is_loop and self.series["unit"] == "V"

    def label(self, ax: Any, rows: pd.DataFrame) -> None:
        across, up = self.series["x"], (self.series["name"], self.series["unit"])
        across, up = (up, across) if self.turned else (across, up)
        values = (rows.x if self.turned else rows.measured)[rows.counted]
        if self.is_log and len(sizes := values.abs()[values != 0]):
            logarithmic(ax, "y")
            ax.set_ylim(sizes.min() / 2, sizes.max() * 2)
        label_axis(ax.xaxis, *across)
        label_axis(ax.yaxis, f"|{up[0]}|" if self.is_log and (values < 0).any() else up[0], up[1])

    def plot(self, ax: Any, x: pd.Series, y: pd.Series, **look: Any) -> None:
        x, y = (y, x) if self.turned else (x, y)
        ax.plot(x, y.abs().where(y != 0) if self.is_log else y, **look)

    def measured(self, ax: Any, rows: pd.DataFrame, **look: Any) -> None:
        counted, others = rows[rows.counted], rows[~rows.counted]
        self.plot(ax, counted.x, counted.measured, **_dots(rows) | look)
        if len(others):
            label = "left out" if others.model.notna().any() else None
            self.plot(ax, others.x, others.measured, ls="", marker="x", c=GREY, ms=3, mew=0.5, label=label)

    def model(self, ax: Any, rows: pd.DataFrame, file: Description, **look: Any) -> None:
        unordered = file["kind"] in ("iv", "frequency") and not self.is_loop
        line = rows.sort_values("x") if unordered else rows
        self.plot(ax, line.x, line.model, **look)


def _dots(rows: pd.DataFrame) -> dict[str, Any]:
    size = 2.5 if len(rows) > 300 else 4
    return {"ls": "", "marker": "o", "ms": size, "mew": 0, "alpha": 0.6, "rasterized": len(rows) > 1000}


def _shown(rows: pd.DataFrame, file: Description, like: pd.DataFrame) -> pd.DataFrame:
    """Of an oscillation, the first cycles that count in `like`."""
    if file["kind"] == "oscillation" and like.counted.any():
        start = like.x[like.counted].iloc[0]
        rows = rows[rows.x.between(start, start + _CYCLES_SHOWN / file["figures"]["frequency"])]
    return rows.iloc[:: len(rows) // (5 * _MAX_POINTS) + 1]


def _file_look(index: int, files: Files) -> dict[str, Any]:
    return {"color": line_look(index, len(files))["color"], "marker": marker(index)}


def _fitted(overlay: pd.DataFrame, files: Files) -> View:
    described = {series["name"]: series for file in files.values() for series in _series_of(file)}
    overlay, is_loop = overlay[overlay.source.isin(files)], all(map(_is_loop, files.values()))
    panels: dict[str, Panel] = {}
    for name, series in described.items():
        rows, suffix = overlay[overlay.series == name], f"_{name}" * (len(described) > 1)
        for key, scales in _Scales.of(series, is_loop).items():
            panels[key + suffix * is_loop] = partial(_under_the_model, scales=scales, rows=rows, files=files)
        panels[f"residuals{suffix}"] = partial(_residuals, series=series, rows=rows, files=files)
    return View(panels, partial(_numbers, overlay, files, described), across=2 + is_loop, height=2.8)


def _numbers(overlay: pd.DataFrame, files: Files, described: Mapping[str, Description]) -> pd.DataFrame:
    """Return the points with a column for each quantity, whose heading has its unit."""
    parts = []
    for (k, name), rows in overlay.groupby(["source", "series"], sort=False):
        series = described[name]
        headings = {key: "{} ({})".format(*series[key]) for key in ("along", "x")}
        headings |= {key: f"{key} {name} ({series['unit']})" for key in ("measured", "model")}
        columns = {heading.removesuffix(" ()"): rows[key] for key, heading in headings.items()}
        parts.append(pd.DataFrame({"file": files[k]["name"], **columns, "counted": rows.counted.astype(int)}))
    return pd.concat(parts)


def _under_the_model(ax: Any, scales: _Scales, rows: pd.DataFrame, files: Files) -> None:
    for index, (k, file) in enumerate(files.items()):
        if len(own := rows[rows.source == k]):
            label = short(file["name"]) if 1 < len(files) <= _MAX_NAMED else "measured"
            shown = _shown(own, file, own)
            scales.measured(ax, shown, label=label, **_file_look(index, files))
            scales.model(ax, shown, file, color="black", lw=0.9)
    ax.plot([], [], color="black", lw=0.9, label="model")
    scales.label(ax, rows)


def _residuals(ax: Any, series: Description, rows: pd.DataFrame, files: Files) -> None:
    for index, (k, file) in enumerate(files.items()):
        own = rows[rows.source == k]
        own = _shown(own, file, own) if "drawn" in file else own
        kept = own[own.counted].iloc[:: len(own) // _MAX_POINTS + 1]
        with np.errstate(all="ignore"):
            errors = np.log(kept.measured / kept.model) if series["relative"] else kept.measured - kept.model
        ax.plot(kept.along, errors, **_dots(own) | _file_look(index, files))
    ax.axhline(0, color="black", lw=0.8)
    label_axis(ax.xaxis, *series["along"])
    if series["relative"]:
        label_axis(ax.yaxis, "ln(measured / model)")
    else:
        label_axis(ax.yaxis, "measured − model", series["unit"])


def _ranked(overlay: pd.DataFrame, rivals: pd.DataFrame, file: Description, names: Sequence[str]) -> View:
    series = _series_of(file)[0]
    rows, rivals = overlay[overlay.series == series["name"]], rivals[rivals.series == series["name"]]
    runs = {name: rivals[rivals.profile.astype(str) == name] if k else rows for k, name in enumerate(names)}

    def panel(ax: Any, scales: _Scales) -> None:
        scales.measured(ax, _shown(rows, file, rows), color=GREY, label="measured")
        for k, (name, run) in enumerate(runs.items()):
            scales.model(ax, _shown(run, file, rows), file, label=short(name), **line_look(k))
            if not k:  # a poor model must not stretch the axes
                scales.label(ax, rows)
                ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())

    def numbers() -> pd.DataFrame:
        curves = {"measured": rows.assign(model=rows.measured)} | runs
        table = pd.concat([run[["x", "model"]].assign(curve=name) for name, run in curves.items()])
        return table[["curve", "x", "model"]].set_axis(["curve", series["x"][0], series["name"]], axis=1)

    panels = {key: partial(panel, scales=each) for key, each in _Scales.of(series, _is_loop(file)).items()}
    return View(panels, numbers, dict([series["x"], (series["name"], series["unit"])]), height=3.3)
