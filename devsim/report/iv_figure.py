"""An I-V curve on linear and logarithmic axes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from devsim.config.units import format_quantity
from devsim.report.style import COLOURS, GREY, label_axis, panels

COLUMNS = ("voltage", "current", "source", "oscillating")
_MARKERS = {"threshold": "^", "hold": "v"}


def iv_figure(table: Mapping[str, np.ndarray], results: Mapping[str, Any]) -> Figure:
    figure, (linear, logarithmic) = panels(2, height=4.0)
    current = table["current"]
    # Rounding leaves a trace of current at 0 V, which would stretch the axis over many empty decades.
    size = np.where((table["source"] != 0) & (current != 0), abs(current), np.nan)
    if np.isfinite(size).any():
        logarithmic.set_yscale("log")
    for ax, shown, fold in ((linear, current, np.positive), (logarithmic, size, np.abs)):
        _sweep(ax, table, shown)
        for point in results["switching_points"]:
            label = f"{point['kind']}, {format_quantity(point['voltage'], 'V')}"
            ax.plot(
                point["voltage"], fold(point["current"]), _MARKERS[point["kind"]], c="k", ms=6, label=label
            )
        ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
        _direction(ax, table, shown)
        if line := results["load_line"]:
            _load_line(ax, line, fold)
        label_axis(ax.xaxis, "Voltage across the device", "V")
        ax.locator_params(axis="x", nbins=6)
    label_axis(linear.yaxis, "Current", "A")
    label_axis(logarithmic.yaxis, "Magnitude of the current" if (current < 0).any() else "Current", "A")
    if np.isfinite(size).any() and np.nanmax(size) > 10 * np.nanmin(size):
        logarithmic.yaxis.set_minor_formatter("")
    linear.set_title("Linear")
    logarithmic.set_title("Logarithmic")
    handles, labels = linear.get_legend_handles_labels()
    figure.legend(handles[:12], labels[:12], loc="outside lower center", ncols=4)
    return figure


def _rising(source: np.ndarray) -> np.ndarray:
    return np.diff(source) >= 0


def _sweep(ax: Any, table: Mapping[str, np.ndarray], shown: np.ndarray) -> None:
    voltage, cycling, rising = table["voltage"], table["oscillating"] > 0, _rising(table["source"])
    steady = ~(cycling[1:] | cycling[:-1])
    dots = {"marker": ".", "ms": 4} if len(voltage) <= 60 else {}
    for steps, label, colour, width in (
        (rising & steady, "source rising", COLOURS[0], 2.4),
        (~rising & steady, "source falling", COLOURS[1], 1.2),
    ):
        if steps.any():
            rows = np.flatnonzero(np.append(steps, False) | np.append(False, steps))
            breaks = np.flatnonzero(~steps[rows[:-1]]) + 1
            x, y = (np.insert(each[rows], breaks, np.nan) for each in (voltage, shown))
            ax.plot(x, y, c=colour, lw=width, label=label, **dots)
    if len(voltage) == 1:
        ax.plot(voltage, shown, "o", label="reading")
    if cycling.any():
        ax.plot(
            voltage[cycling],
            shown[cycling],
            "o",
            c=COLOURS[2],
            mfc="none",
            ms=3,
            label="mean of an oscillation",
        )


def _direction(ax: Any, table: Mapping[str, np.ndarray], shown: np.ndarray) -> None:
    """Put arrowheads along the curve, at even distances on the page."""
    with np.errstate(all="ignore"):
        places = (ax.transScale + ax.transLimits).transform(np.column_stack([table["voltage"], shown]))
    steps, cycling = np.diff(places, axis=0), table["oscillating"] > 0
    lengths = np.where(cycling[1:] | cycling[:-1], 0.0, np.nan_to_num(np.hypot(*steps.T), posinf=0.0))
    travelled, rising = np.cumsum(lengths), _rising(table["source"])
    for distance in np.arange(0.22, min(lengths.sum(), 8.0), 0.45):
        row = np.searchsorted(travelled, distance)
        heading = steps[row] / lengths[row]
        tip = places[row + 1] - heading * (travelled[row] - distance)
        arrow = {
            "arrowstyle": "-|>",
            "color": COLOURS[0 if rising[row] else 1],
            "mutation_scale": 14,
            "lw": 0,
        }
        ax.annotate(
            "",
            tip,
            tip - 0.02 * heading,
            xycoords="axes fraction",
            arrowprops=arrow | {"shrinkA": 0, "shrinkB": 0},
        )


def _load_line(ax: Any, line: Mapping[str, Any], fold: Any) -> None:
    label = f"load line at {format_quantity(line['drive'], line['unit'])}"
    if not line["per_ampere"]:
        ax.axvline(line["drive"] / line["per_volt"], c=GREY, ls="--", lw=1, label=label)
        return
    left, right = ax.get_xlim()
    voltage = np.linspace(left, right, 1000)
    current = (line["drive"] - line["per_volt"] * voltage) / line["per_ampere"]
    delivered = (current * line["drive"] > 0) & (voltage * line["drive"] >= 0)
    ax.plot(voltage, np.where(delivered, fold(current), np.nan), c=GREY, ls="--", lw=1, label=label)
