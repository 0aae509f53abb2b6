"""An I-V curve on linear and logarithmic axes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from devsim.report.axes import label_axis, logarithmic
from devsim.report.style import GREY, quantity
from devsim.report.view import View

COLUMNS = ("voltage", "current", "source", "oscillating")
_MARKERS = {"threshold": "^", "hold": "v"}
_MAX_NAMED = 4  # switching points

Columns = Mapping[str, np.ndarray]


def iv_views(table: Columns, results: Mapping[str, Any]) -> dict[str, View]:
    panels = {
        "linear": partial(_panel, table=table, results=results, is_log=False),
        "logarithmic": partial(_panel, table=table, results=results, is_log=True),
    }
    units = {"voltage": "V", "current": "A", "source": "V" if results["source"] == "voltage" else "A"}
    return {"iv": View(panels, table, units, height=3.4)}


def _panel(ax: Any, table: Columns, results: Mapping[str, Any], is_log: bool) -> None:
    current = table["current"]
    # Rounding leaves a trace of current at 0 V, which would stretch the axis over many empty decades.
    is_driven = abs(table["source"]) > 1e-12 * abs(table["source"]).max()
    shown = np.where(is_driven & (current != 0), abs(current), np.nan) if is_log else current
    fold = np.abs if is_log else np.positive
    if is_log and np.isfinite(shown).any():
        logarithmic(ax, "y")
    colours = _sweep(ax, table, shown)
    points = results["switching_points"]
    for point in points:
        label = point["kind"] + f", {quantity(point['voltage'], 'V')}" * (len(points) <= _MAX_NAMED)
        ax.plot(point["voltage"], fold(point["current"]), _MARKERS[point["kind"]], c="k", ms=5, label=label)
    ax.autoscale_view()
    _direction(ax, table, shown, colours)
    if line := results["load_line"]:
        _load_line(ax, line, fold)
    label_axis(ax.xaxis, "voltage across the device", "V")
    label_axis(ax.yaxis, "|current|" if is_log and (current < 0).any() else "current", "A")


def _rising(source: np.ndarray) -> np.ndarray:
    return np.diff(source) >= 0


def _sweep(ax: Any, table: Columns, shown: np.ndarray) -> dict[bool, Any]:
    """Return the colours of the rising and the falling line, which are the axes' next."""
    voltage, cycling, rising = table["voltage"], table["oscillating"] > 0, _rising(table["source"])
    steady, colours = ~(cycling[1:] | cycling[:-1]), {}
    dots = {"marker": "."} if len(voltage) <= 60 else {}
    for rises, label, dashes in ((True, "source rising", "-"), (False, "source falling", "--")):
        if (steps := (rising == rises) & steady).any():
            rows = np.flatnonzero(np.append(steps, False) | np.append(False, steps))
            breaks = np.flatnonzero(~steps[rows[:-1]]) + 1
            x, y = (np.insert(each[rows], breaks, np.nan) for each in (voltage, shown))
            colours[rises] = ax.plot(x, y, ls=dashes, lw=1.3, label=label, **dots)[0].get_color()
    if len(voltage) == 1:
        ax.plot(voltage, shown, "o", label="reading")
    if cycling.any():
        ax.plot(voltage[cycling], shown[cycling], "o", mfc="none", ms=3, label="mean of an oscillation")
    return colours


def _direction(ax: Any, table: Columns, shown: np.ndarray, colours: Mapping[bool, Any]) -> None:
    """Put arrowheads along the curve, at even distances on the page."""
    to_page = ax.transScale + ax.transLimits
    with np.errstate(all="ignore"):
        places = to_page.transform(np.column_stack([table["voltage"], shown]))
    steps, cycling = np.diff(places, axis=0), table["oscillating"] > 0
    lengths = np.where(cycling[1:] | cycling[:-1], 0.0, np.nan_to_num(np.hypot(*steps.T), posinf=0.0))
    travelled, rising = np.cumsum(lengths), _rising(table["source"])
    for distance in np.arange(0.22, min(lengths.sum(), 8.0), 0.45):
        row = np.searchsorted(travelled, distance)
        heading = steps[row] / lengths[row]
        tip = places[row + 1] - heading * (travelled[row] - distance)
        arrow = {"arrowstyle": "-|>", "color": colours[bool(rising[row])], "mutation_scale": 11, "lw": 0}
        ends = to_page.inverted().transform([tip, tip - 0.02 * heading])
        ax.annotate("", *ends, arrowprops=arrow | {"shrinkA": 0, "shrinkB": 0}, in_layout=False)


def _load_line(ax: Any, line: Mapping[str, Any], fold: Any) -> None:
    """It is added as a bare artist, so that it does not stretch the axes."""
    label = f"load line at {quantity(line['drive'], line['unit'])}"
    if line["per_ampere"]:
        low, high = ax.get_xlim()
        voltage = np.linspace(low, high, 1000)
        current = (line["drive"] - line["per_volt"] * voltage) / line["per_ampere"]
        delivered = (current * line["drive"] > 0) & (voltage * line["drive"] >= 0)
        points = voltage, np.where(delivered, fold(current), np.nan)
    else:
        points = np.full(2, line["drive"] / line["per_volt"]), np.array(ax.get_ylim())
    ax.add_artist(Line2D(*points, c=GREY, ls=":", lw=1, label=label))
