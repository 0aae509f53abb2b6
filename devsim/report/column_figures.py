"""The figures of an instrument's file: each column as it was read, and the I-V curve."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from devsim.instruments.table import Column, Table
from devsim.report.style import COLOURS, GREY, label_axis, logarithmic, panels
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
        _draw(ax, x[kept], column.values[kept], color=_COLOUR_OF.get(column.role, COLOURS[2]))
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
    figure, (linear, log) = panels(2, height=3.8)
    # Lines between the kept rows would cut across the loops, and evenly spaced rows could beat with them.
    dots = {"ls": "", "marker": ".", "ms": 2, "markevery": None, "rasterized": True}
    look = dots if len(rows) > _THINNED_ABOVE else {}
    sample = np.random.default_rng(0).integers(len(rows), size=_THINNED_ABOVE)
    for voltage, current in pairs:
        kept = np.unique(np.concatenate([sample, _kept(rows, voltage.values), _kept(rows, current.values)]))
        v, i = voltage.values[kept], current.values[kept]
        _draw(linear, v, i, label=f"{_short(current.name)} against {_short(voltage.name)}", **look)
        _draw(log, v, np.where(i == 0, np.nan, abs(i)), **look)
    sizes = np.concatenate([line.get_ydata() for line in log.lines])
    if len(sizes := sizes[np.isfinite(sizes)]):
        logarithmic(log, "y", sizes.max() / sizes.min())
    voltage, current = pairs[0]
    for ax in (linear, log):
        _label(ax.xaxis, "voltage", voltage)
        ax.locator_params(axis="x", nbins=5)
    _label(linear.yaxis, "current", current)
    _label(log.yaxis, "|current|", current)
    if len(pairs) <= len(COLOURS):  # given by name, since a legend hides what starts with "_"
        names = [" " + line.get_label() for line in linear.lines]
        figure.legend(linear.lines, names, loc="outside lower center", ncols=2)
    return figure


def _kept(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    return outline(rows, values)[:, 0].astype(int) - 1


def _draw(ax: Any, x: np.ndarray, y: np.ndarray, **options: Any) -> None:
    """Mark the points if they are few, and else those between two gaps, which no line would show."""
    present = np.pad(np.isfinite(x) & np.isfinite(y), 1)
    marked = present[1:-1] & (~(present[:-2] | present[2:]) | (len(x) <= _MARKED_UP_TO))
    marks = {"marker": ".", "ms": 3, "markevery": marked.tolist()} if marked.any() else {}
    ax.plot(x, y, lw=1, **marks | options)


def _label(axis: Any, name: str, column: Column) -> None:
    if column.unit_name in _PREFIXED:
        label_axis(axis, name, column.unit_name)
    else:
        unit = _short(column.unit_name, 20) or "no unit"
        axis.set_label_text(f"{name} ({unit})" if name else unit)


def _short(text: str, most: int = 32) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= most else text[: most - 1] + "…"
