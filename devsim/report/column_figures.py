"""The figures of an instrument's file: each column as it was read, and curves such as the I-V loop."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from devsim.instruments.table import Column, Table
from devsim.report.axes import label_axis, logarithmic
from devsim.report.style import line_look, short
from devsim.report.thinning import THINNED_ABOVE, outline
from devsim.report.view import View

_MAX_PANELS = 24
_MAX_PAIRS = 24
_MAX_NAMED = 7
_MARKED_UP_TO = 300  # rows
_MAX_CROSSINGS = 4  # of its middle, by a voltage that is swept and does not oscillate
_CURVES = {  # the roles across and up
    "iv": ("voltage", "current"),
    "resistance": ("temperature", "resistance"),
    "frequency": ("voltage", "frequency"),
}

Pairs = list[tuple[Column, Column]]


def column_views(table: Table) -> tuple[dict[str, View], dict[str, Any]]:
    """Return the views, and what their page says of them. A curve comes first, unless the file is a trace."""
    rows, times = np.arange(1.0, len(table.lines) + 1), table.having("time")
    # A time with gaps, or one that turns back, is drawn against the row, where that shows.
    is_axis = len(times) == 1 and len(table.columns) > 1 and _runs_on(times[0].values)
    time = times[0] if is_axis else None
    drawn = [column for column in table.columns if column is not time]
    views = {"columns": _columns(drawn[:_MAX_PANELS], time, rows)}
    curves = {name: pairs for name, roles in _CURVES.items() if (pairs := _pairs(table, *roles))}
    for name, pairs in curves.items():
        curve = {name: _curve(pairs[:_MAX_PAIRS], rows)}
        views = views | curve if time and not _is_swept(pairs[0][0].values) else curve | views
    return views, {
        "positions": [column.position for column in table.columns],
        "assumed": [column.name for column in table.columns if "assumed" in column.basis],
        "undrawn": len(drawn[_MAX_PANELS:]),
        "thinned": len(rows) > THINNED_ABOVE,
        "curves": {name: (*_CURVES[name], len(pairs)) for name, pairs in curves.items()},
        "drawn_pairs": _MAX_PAIRS,
    }


def _runs_on(time: np.ndarray) -> bool:
    return bool(np.isfinite(time).all() and (np.diff(time) >= 0).all() and time[-1] > time[0])


def _is_swept(values: np.ndarray) -> bool:
    values = values[np.isfinite(values)]
    above = values > (values.max(initial=-np.inf) + values.min(initial=0)) / 2
    return 0 < int(np.count_nonzero(np.diff(above))) <= _MAX_CROSSINGS


def _numbers(columns: list[Column]) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    return {c.name: c.values for c in columns}, {c.name: c.unit_name for c in columns}


def _columns(columns: list[Column], time: Column | None, rows: np.ndarray) -> View:
    def panel(ax: Any, column: Column) -> None:
        kept = _kept(rows, column.values)
        _draw(ax, (time.values if time else rows)[kept], column.values[kept])
        remark = ", unit assumed" * ("assumed" in column.basis)
        ax.set_title(short(column.name) + remark)
        _label(ax.xaxis, "time", time) if time else label_axis(ax.xaxis, "row")
        _label(ax.yaxis, column.role.replace("_", " "), column)

    signals = [column.name for column in columns if column.role not in ("", "time", "index")]
    return View(
        {column.name: partial(panel, column=column) for column in columns},
        *_numbers([time, *columns] if time else columns),
        across=1 if len(columns) <= 4 else 2,
        narrowest=1.6 if len(columns) > 8 else 2.4,
        height=1.6 if len(columns) > 1 else 2.4,
        share="x",
        main=next(iter(signals), None),
    )


def _pairs(table: Table, across: str, up: str) -> Pairs:
    """Pair each current with the voltage before it, or the one after it where the file starts with a current."""
    xs, ys = table.having(across), table.having(up)
    if not xs or not ys:
        return []
    if ys[0].position < xs[0].position:
        return [(next((x for x in xs if x.position > y.position), xs[-1]), y) for y in ys]
    return [([x for x in xs if x.position < y.position][-1], y) for y in ys]


def _curve(pairs: Pairs, rows: np.ndarray) -> View:
    # Lines between the kept rows would cut across the loops, and evenly spaced rows could beat with them.
    dots = {"linestyle": "", "marker": ".", "ms": 2, "markevery": None, "rasterized": True}
    sample = np.random.default_rng(0).integers(len(rows), size=THINNED_ABOVE)

    def panel(ax: Any, is_log: bool) -> None:
        for index, (across, up) in enumerate(pairs):
            kept = np.unique(np.concatenate([sample, _kept(rows, across.values), _kept(rows, up.values)]))
            x, y = across.values[kept], up.values[kept]
            look = line_look(index, len(pairs)) if len(pairs) > 1 else {}
            look |= {"label": short(up.name)} if 1 < len(pairs) <= _MAX_NAMED else {}
            look |= dots if len(rows) > THINNED_ABOVE else {}
            _draw(ax, x, np.where(y == 0, np.nan, abs(y)) if is_log else y, **look)
        across, up = pairs[0]
        if is_log and any((abs(each.values) > 0).any() for _, each in pairs):
            logarithmic(ax, "y")
        folded = is_log and any((each.values < 0).any() for _, each in pairs)
        _label(ax.xaxis, across.role, across)
        _label(ax.yaxis, f"|{up.role}|" if folded else up.role, up)

    panels = {"linear": partial(panel, is_log=False), "logarithmic": partial(panel, is_log=True)}
    main = "logarithmic" if pairs[0][1].role == "resistance" else None
    return View(panels, *_numbers([column for pair in pairs for column in pair]), height=3.4, main=main)


def _kept(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    return outline(rows, values)[:, 0].astype(int) - 1


def _draw(ax: Any, x: np.ndarray, y: np.ndarray, **options: Any) -> None:
    """Mark the points if they are few, and else those between two gaps, which no line would show."""
    present = np.pad(np.isfinite(x) & np.isfinite(y), 1)
    marked = present[1:-1] & (~(present[:-2] | present[2:]) | (len(x) <= _MARKED_UP_TO))
    marks = {"marker": ".", "ms": 3, "markevery": marked.tolist()} if marked.any() else {}
    ax.plot(x, y, lw=1, **marks | options)


def _label(axis: Any, name: str, column: Column) -> None:
    if column.unit and column.unit.known and column.unit_name != "%":
        label_axis(axis, name, column.unit_name)
    else:
        label_axis(axis, ", ".join(filter(None, [name, short(column.unit_name, 20) or "no unit"])))
