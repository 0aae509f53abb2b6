"""The figures of a training experiment that was swept."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from devsim.report.axes import label_axis, logarithmic, name_ticks
from devsim.report.style import GREY, line_look, marker, quantity, short
from devsim.report.view import View

if TYPE_CHECKING:
    import pandas as pd

_MAX_PANELS = 6
_CONTROLS = {  # column: title, marker and line
    "non_spiking_accuracy": ("non-spiking control", "+", ":"),
    "memoryless_accuracy": ("memoryless control", "x", "--"),
}
Units = dict[str, str | None]  # None for text


def shown(value: object, unit: str | None) -> str:
    if unit is None or not isinstance(value, float | int):
        return str(value)
    if unit == "%":
        return f"{100 * value:g} %"
    return quantity(value, unit) if unit.isalpha() else f"{value:g} {unit}".strip()


def variation_views(table: pd.DataFrame, units: Units) -> dict[str, View]:
    """Draw the accuracy against each of the first two varied numbers, or else against the first key."""
    units = units | {"method": None}
    keys = [key for key in units if table[key].nunique() > 1] or list(units)[:1]
    keys.sort(key=lambda key: units[key] is None)
    across = [key for key in keys[:2] if units[key] is not None] or keys[:1]
    return {
        f"accuracy_{k + 1}": _against(table, x, [key for key in keys if key != x], units)
        for k, x in enumerate(across)
    }


def _against(table: pd.DataFrame, x: str, others: list[str], units: Units) -> View:
    """The first of `others` gets a line for each value, and the rest a panel for each combination."""
    groups = list(table.groupby(others[1:], sort=False))[:_MAX_PANELS] if others[1:] else [((), table)]
    controls = [column for column in _CONTROLS if column in table]

    def panel(ax: Any, rows: pd.DataFrame, title: str) -> None:
        lines = list(rows.groupby(others[0], sort=False)) if others else [(None, rows)]
        for k, (value, line) in enumerate(lines):
            look = line_look(k, len(lines), ordered=bool(others and units[others[0]] is not None))
            if is_text := units[x] is None:  # side by side, since no line tells them apart
                at = line[x].map(list(table[x].unique()).index) + 0.6 * ((k + 0.5) / len(lines) - 0.5)
                look["linestyle"] = ""
            else:
                at = (line := line.sort_values(x))[x]
            label = short(shown(value, units[others[0]])) if others else "the device" * bool(controls)
            deviation = line.final_accuracy_std.astype(float)
            ax.errorbar(at, line.final_accuracy, deviation, marker=marker(k), capsize=2, label=label, **look)
            for column in controls:
                _, mark, dashes = _CONTROLS[column]
                colour = look["color"] if others else GREY
                ax.plot(at, line[column], marker=mark, ls="" if is_text else dashes, lw=0.7, color=colour)
        for name, mark, dashes in map(_CONTROLS.__getitem__, controls):
            ax.plot([], [], marker=mark, ls=dashes, lw=0.7, color=GREY, label=name)
        ax.set_title(title)
        ax.grid(axis="y", alpha=0.25)
        _label(ax, x, table[x], units[x])
        label_axis(ax.yaxis, "final test accuracy", "%")

    panels = {}
    for held, rows in groups:
        title = ", ".join(f"{key}: {shown(v, units[key])}" for key, v in zip(others[1:], held, strict=True))
        panels[title or "accuracy"] = partial(panel, rows=rows, title=title)
    return View(
        panels,
        table[[x, *others, "final_accuracy", "final_accuracy_std", *controls]],
        {key: unit for key, unit in units.items() if unit != "%"},
        share="y",
        legend_title=short(others[0]) if others else None,
    )


def _label(ax: Any, name: str, values: pd.Series, unit: str | None) -> None:
    if unit is not None and 0 < 10 * values.min() <= values.max():
        logarithmic(ax, "x")
    label_axis(ax.xaxis, short(name), unit or "", whole=values.dtype.kind == "i")
    if unit is None:
        name_ticks(ax.xaxis, list(values.unique()))
