"""The figures of a training experiment that was swept."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from devsim.config.units import format_quantity
from devsim.report.style import COLOURS, GREY, label_axis, logarithmic, panels

if TYPE_CHECKING:
    import pandas as pd

_MAX_PANELS = 6
_CONTROLS = {  # column: title, then marker and line
    "non_spiking_accuracy": ("non-spiking control", "s:"),
    "memoryless_accuracy": ("memoryless control", "x--"),
}
Units = dict[str, str | None]  # None for text


def shown(value: object, unit: str | None) -> str:
    if unit is None or not isinstance(value, float | int):
        return str(value)
    if unit == "%":
        return f"{100 * value:g} %"
    return format_quantity(value, unit) if unit.isalpha() else f"{value:g} {unit}".strip()


def variation_figures(table: pd.DataFrame, units: Units) -> dict[str, Figure]:
    """Draw the accuracy against each of the first two varied numbers, or else against the first key."""
    units = units | {"method": None}
    keys = [key for key in units if table[key].nunique() > 1] or list(units)[:1]
    keys.sort(key=lambda key: units[key] is None)
    across = [key for key in keys[:2] if units[key] is not None] or keys[:1]
    return {
        f"accuracy_{k + 1}": _against(table, x, [key for key in keys if key != x], units)
        for k, x in enumerate(across)
    }


def _against(table: pd.DataFrame, x: str, others: list[str], units: Units) -> Figure:
    groups = list(table.groupby(others[1:], sort=False))[:_MAX_PANELS] if others[1:] else [((), table)]
    columns = min(len(groups), 3)
    figure, axes = panels(
        columns, -(-len(groups) // columns), height=0.4 + 3 * -(-len(groups) // columns), sharey=True
    )
    controls = {column: style for column, (_, style) in _CONTROLS.items() if column in table}
    for ax, (held, rows) in zip(axes, groups, strict=False):
        lines = list(rows.groupby(others[0], sort=False)) if others else [(None, rows)]
        ordered = others and units[others[0]] is not None and len(lines) > 2
        colours = colormaps["viridis"](np.linspace(0, 0.85, len(lines))) if ordered else COLOURS * len(lines)
        for k, ((value, line), colour) in enumerate(zip(lines, colours, strict=False)):
            if units[x] is None:  # side by side, since no line tells them apart
                at = line[x].map(list(table[x].unique()).index) + 0.6 * ((k + 0.5) / len(lines) - 0.5)
            else:
                at = (line := line.sort_values(x))[x]
            ax.errorbar(
                at,
                line.final_accuracy,
                line.final_accuracy_std.astype(float),
                fmt="o" if units[x] is None else "o-",
                label=f" {shown(value, units[others[0]])}" if others else None,
                color=colour,
                ms=4,
                capsize=2,
            )
            for column, style in controls.items():
                join = "" if units[x] is None else style[1:]
                ax.plot(at, line[column], style[0] + join, color=colour if others else GREY, ms=4, lw=1)
        ax.set_title(
            ", ".join(f"{key}: {shown(v, units[key])}" for key, v in zip(others[1:], held, strict=True))
        )
        _label(ax, x, table[x], units[x])
        ax.yaxis.set_major_formatter(
            PercentFormatter(1, decimals=0 if np.ptp(table.final_accuracy) > 0.08 else 1)
        )
        ax.grid(axis="y", alpha=0.25)
    for ax in axes[len(groups) :]:
        ax.set_visible(False)
    axes[0].set_ylabel("final test accuracy")
    if others:
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", title=others[0])
    if controls:
        marks = [Line2D([], [], color=GREY, marker=s[0], ls=s[1:], ms=4, lw=1) for s in controls.values()]
        figure.legend(
            marks, [_CONTROLS[column][0] for column in controls], loc="outside upper right", ncols=2
        )
    return figure


def _label(ax: Any, name: str, values: pd.Series, unit: str | None) -> None:
    if unit is not None and values.min() > 0 and values.max() >= 10 * values.min():
        logarithmic(ax, "x", values.max() / values.min())
    label_axis(ax.xaxis, name, "" if unit in (None, "%") else unit or "")
    if unit is None:
        ax.set_xticks(range(values.nunique()), values.unique())
    elif values.nunique() <= 7:
        ax.set_xticks(values.unique(), [shown(float(value), unit) for value in values.unique()])
    elif unit == "%":
        ax.xaxis.set_major_formatter(PercentFormatter(1))
