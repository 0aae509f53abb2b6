"""Draw a view: in a new figure for a screen or for print, or in a user's axes."""

from __future__ import annotations

import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from devsim.report import style
from devsim.report.axes import LETTER, UnitTicks
from devsim.report.figure import ResultFigure
from devsim.report.view import View

PAGE = 9.0  # the width of a report, in inches
_WIDEST_PANEL = 5.0  # on a screen, unless the panels are stacked
_TALLEST = 9.7  # a journal's page, in inches
_SCREEN, _PRINT = 9, 7  # the size of the ticks, in points
_PRINT_DPI = 600
_MAX_KEYS = 14  # in a legend


def draw(view: View, width: float | None = None, for_print: bool = False) -> ResultFigure:
    """Return a new figure that is `width` inches wide."""
    count, size = len(view.panels), _PRINT if for_print else _SCREEN
    narrowest = view.narrowest * (1 if for_print else 1.1)
    rows = math.ceil(count / max(min(view.across, int((width or PAGE) / narrowest)), 1))
    columns = math.ceil(count / rows)
    width = width or (PAGE if view.across == 1 else min(PAGE, _WIDEST_PANEL * columns))
    row = min(view.height * size / _SCREEN, 0.55 + view.slope * width / columns)
    if for_print:
        row = min(row, max((_TALLEST - 1) / rows, 0.7 * row))
    with matplotlib.rc_context(style.settings(size)):
        figure = ResultFigure(
            figsize=(width, 0.4 + rows * row), dpi=150 if for_print else 100, layout="constrained"
        )
        if for_print:
            figure.saved_dpi = _PRINT_DPI
        grid = figure.subplots(
            rows, columns, squeeze=False, sharex="x" in view.share, sharey="y" in view.share
        )
        for ax in grid.flat[count:]:
            ax.remove()
        axes = list(grid.flat[:count])
        for ax, panel in zip(axes, view.panels.values(), strict=True):
            panel(ax)
        for index, ax in enumerate(axes):
            for side, is_outer in (("x", index + columns >= count), ("y", index % columns == 0)):
                if side in view.share:
                    getattr(ax, f"{side}axis").label.set_visible(is_outer)
                    ax.tick_params(**{"labelbottom" if side == "x" else "labelleft": is_outer})
        for ax in figure.axes:
            # Further ticks are made as it is saved, under other settings, and any one may set the margin.
            for axis in (ax.xaxis, ax.yaxis):
                axis.set_tick_params(labelsize=size, length=axis.majorTicks[0].tick1line.get_markersize())
            _finish(ax, (width / columns - 0.6, row - 0.15))
        _legend_above(figure, *_keys(axes), view.legend_title)
    return figure


def draw_into(view: View, axes: Sequence[Any]) -> Figure:
    """Draw a panel in each of the axes. If they are too few, the main panel is among those drawn."""
    names = list(view.panels)
    start = min(names.index(view.main), max(len(names) - len(axes), 0)) if view.main else 0
    figure, used = axes[0].figure.figure, axes[: len(names)]  # the root, past any subfigure
    before = set(figure.axes)
    for ax, name in zip(used, names[start:], strict=False):
        view.panels[name](ax)
    for ax in (*used, *(ax for ax in figure.axes if ax not in before)):
        _finish(ax, ax.get_position().size * ax.figure.bbox.size / figure.dpi + 0.4)
    handles, labels = _keys(used)
    if handles:
        holder = next(ax for ax in used if ax.get_legend_handles_labels()[0])
        legend = holder.legend(handles, labels, title=view.legend_title, fontsize="small", framealpha=0.8)
        _as_written(*legend.get_texts(), legend.get_title())
    return figure


def _finish(ax: Any, room: Sequence[float]) -> None:
    """Complete the labels with their units, and fold them into `room`: inches across and up."""
    for axis, inches in zip((ax.xaxis, ax.yaxis), room, strict=True):
        if isinstance(ticks := axis.get_major_formatter(), UnitTicks):
            ticks.complete(axis)
        else:
            _as_written(*axis.get_majorticklabels())
        _fold(axis.label, inches)
    _fold(ax.title, room[0])
    _as_written(ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts)


def _fold(text: Any, inches: float) -> None:
    letters = max(int(72 * inches / (0.56 * text.get_fontsize())), 8)
    text.set_text(textwrap.fill(text.get_text(), letters, break_on_hyphens=False))


def _as_written(*texts: Any) -> None:
    """A user's "$" stays a "$"; other text may still be given mathematics later."""
    for text in texts:
        if "$" in text.get_text():
            text.set_parse_math(False)


def _keys(axes: Sequence[Any]) -> tuple[list[Any], list[str]]:
    """Return the legend's handles and labels. Lines that look alike, as in two panels, share one entry."""
    keys: dict[str, Any] = {}
    for ax in axes:
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            keys.setdefault(label, handle)
    alike: dict[Any, list[str]] = {}
    for label, handle in keys.items():
        is_line = isinstance(handle, Line2D)
        look = (
            (str(handle.get_color()), handle.get_ls(), handle.get_lw(), handle.get_marker())
            if is_line
            else label
        )
        alike.setdefault(look, []).append(label)
    if len(keys) > _MAX_KEYS:
        return [], []
    return [keys[labels[0]] for labels in alike.values()], ["; ".join(labels) for labels in alike.values()]


def _legend_above(figure: Figure, handles: list[Any], labels: list[str], title: str | None) -> None:
    """It takes as few rows as the width allows, and the figure grows by them."""
    if not handles:
        return
    size = matplotlib.rcParams["legend.fontsize"] / 72
    room = figure.get_figwidth() / size - 1.5  # in the font's size, as are the widths below
    labels = [textwrap.fill(label, int((room - 3) / LETTER)) if len(label) > 8 else label for label in labels]
    widths = [3.7 + max(map(_width, label.split("\n"))) for label in labels]  # with the handle and the gap
    for rows in range(1, len(labels) + 1):
        columns = np.array_split(widths, math.ceil(len(labels) / rows))
        if sum(map(max, columns)) - 1.2 <= room:
            break
    legend = figure.legend(handles, labels, title=title, loc="outside upper center", ncols=len(columns))
    _as_written(*legend.get_texts(), legend.get_title())
    figure.set_figheight(figure.get_figheight() + 1.6 * size * (rows + bool(title)))


def _width(text: str) -> float:
    with warnings.catch_warnings(action="ignore"):  # of missing glyphs, which saving tells where it matters
        return 1.05 * text_to_path.get_text_width_height_descent(text, FontProperties(size=1), False)[0]
