"""The figures of an instrument's file: each column as it was read, and the I-V curve."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from devsim.instruments.table import Column, Table
from devsim.report.style import COLOURS, GREY, label_axis, panels
from devsim.report.waveforms import outline

_MAX_PANELS = 24
_MAX_PAIRS = 24
_THINNED_ABOVE = 4800  # rows, as in `outline`
_MARKED_UP_TO = 300  # rows
_PREFIXED = ("s", "V", "A", "ohm", "S", "Hz", "F", "W")
_COLOUR_OF = {"voltage": COLOURS[0], "current": COLOURS[1], "time": GREY, "index": GREY}


def column_figures(table: Table) -> tuple[dict[str, Figure], dict[str, Any]]:
    """Return the figures, and what their page says of them."""
    rows, times = np.arange(1.0, len(table.lines) + 1), table.having("time")
    # A time with gaps, or one that turns back, is drawn against the row, where that shows.
    is_axis = len(times) == 1 and len(table.columns) > 1 and _runs_on(times[0].values)
    time = times[0] if is_axis else None
    drawn = [column for column in table.columns if column is not time]
    figures = {"columns": _columns(drawn[:_MAX_PANELS], time, rows)}
    if pairs := _pairs(table):
        figures["iv"] = _iv(pairs[:_MAX_PAIRS], rows)
    return figures, {
        "positions": [column.position for column in table.columns],
        "assumed": [column.name for column in table.columns if "assumed" in column.basis],
        "undrawn": len(drawn[_MAX_PANELS:]),
        "thinned": len(rows) > _THINNED_ABOVE,
        "pairs": len(pairs),
        "drawn_pairs": _MAX_PAIRS,
    }


def _runs_on(time: np.ndarray) -> bool:
    return bool(np.isfinite(time).all() and (np.diff(time) >= 0).all() and time[-1] > time[0])


def _columns(columns: list[Column], time: Column | None, rows: np.ndarray) -> Figure:
    across = 1 if len(columns) <= 4 else 2
    down = -(-len(columns) // across)
    figure, axes = panels(across, down, height=0.6 + 1.6 * down, sharex=True)
    x = time.values if time else rows
    for ax, column in zip(axes, columns, strict=False):
        kept = _kept(rows, column.values)
        ax.plot(x[kept], column.values[kept], color=_COLOUR_OF.get(column.role, COLOURS[2]), **_line(rows))
        remark = ", unit assumed" * ("assumed" in column.basis)
        ax.set_title(f"{_short(column.name)}: {column.role or 'no role'}{remark}", loc="left")
        _label(ax.yaxis, "", column)
        ax.locator_params(axis="x", nbins=8 // across + 1)
    for ax in axes[len(columns) :]:
        ax.remove()
    for ax in axes[: len(columns)][-across:]:
        ax.tick_params(labelbottom=True)
        _label(ax.xaxis, _short(time.name), time) if time else label_axis(ax.xaxis, "row", "")
        ax.xaxis.label.set_visible(True)
    return figure


def _pairs(table: Table) -> list[tuple[Column, Column]]:
    """Pair each current with the voltage before it, or the one after it where the file starts with a current."""
    voltages, currents = table.having("voltage"), table.having("current")
    if not voltages or not currents:
        return []
    if currents[0].position < voltages[0].position:
        return [(next((v for v in voltages if v.position > i.position), voltages[-1]), i) for i in currents]
    return [([v for v in voltages if v.position < i.position][-1], i) for i in currents]


def _iv(pairs: list[tuple[Column, Column]], rows: np.ndarray) -> Figure:
    figure, (linear, logarithmic) = panels(2, height=3.8)
    for voltage, current in pairs:
        kept = np.union1d(_kept(rows, voltage.values), _kept(rows, current.values))
        v, i = voltage.values[kept], current.values[kept]
        linear.plot(v, i, label=f"{_short(current.name)} against {_short(voltage.name)}", **_line(rows))
        logarithmic.plot(v, np.where(i == 0, np.nan, abs(i)), **_line(rows))
    if any(np.isfinite(line.get_ydata()).any() for line in logarithmic.lines):
        logarithmic.set_yscale("log")
    voltage, current = pairs[0]
    for ax in (linear, logarithmic):
        _label(ax.xaxis, "voltage", voltage)
        ax.locator_params(axis="x", nbins=5)
    _label(linear.yaxis, "current", current)
    logarithmic.set_ylabel(f"|current| ({_short(current.unit_name) or 'no unit'})")
    if len(pairs) <= len(COLOURS):  # given by name, since a legend hides what starts with "_"
        names = [" " + line.get_label() for line in linear.lines]
        figure.legend(linear.lines, names, loc="outside lower center", ncols=2)
    return figure


def _kept(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    return outline(rows, values)[:, 0].astype(int) - 1


def _line(rows: np.ndarray) -> dict[str, Any]:
    return {"lw": 1, "marker": "." if len(rows) <= _MARKED_UP_TO else None, "ms": 3}


def _label(axis: Any, name: str, column: Column) -> None:
    if column.unit_name in _PREFIXED:
        label_axis(axis, name, column.unit_name)
    else:
        unit = _short(column.unit_name, 20) or "no unit"
        axis.set_label_text(f"{name} ({unit})" if name else unit)


def _short(text: str, most: int = 32) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= most else text[: most - 1] + "…"
