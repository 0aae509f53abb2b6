"""The explorer's figure. Its axes stand still while they suit the curves, and only the model's lines are redrawn."""

from __future__ import annotations

import io
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.image import imsave
from matplotlib.lines import Line2D

from devsim.display.explorer.curves import Curve
from devsim.report.axes import label_axis, logarithmic
from devsim.report.layout import draw
from devsim.report.style import GREY, line_look, marker, short
from devsim.report.view import View

_DPI = 150  # sharp on most screens, and still quick to send
_MAX_DOTS, _MAX_FILES_NAMED = 4000, 12
_REACH = 0.5  # how far the axes follow the model beyond a measurement, in its spans
_MARGIN, _ROOM = 0.05, 0.2  # beside the curves, in their spans; and where the model has gone beyond the rest
_EMPTIEST = 1.8  # the longest axis, in spans of its curves


class LiveFigure:
    """The first curves fix the panels. Without a measurement, they stay behind in grey."""

    def __init__(self, first: Sequence[Curve]) -> None:
        self._first = first
        self._panels: dict[Any, list[int]] = {}  # the positions of each one's curves
        for position, curve in enumerate(first):
            self._panels.setdefault(curve.panel, []).append(position)
        self._labels = list(dict.fromkeys(curve.label for curve in first))
        self._limits = {(panel, side): np.full(2, np.nan) for panel in self._panels for side in (0, 1)}
        self._lines: dict[int, Line2D] = {}

    def show(self, curves: Sequence[Curve]) -> bytes:
        """Return the figure with these curves of the model, as PNG."""
        limits = {key: self._suitable(curves, *key) for key in self._limits}
        if not self._lines or any(limits[key] is not old for key, old in self._limits.items()):
            self._limits = limits
            self._draw_backdrop()
        self._canvas.restore_region(self._backdrop)
        for position, line in self._lines.items():
            line.set_data(*curves[position].model)
            self.figure.draw_artist(line)
        pixels, file = np.asarray(self._canvas.buffer_rgba()), io.BytesIO()
        imsave(file, pixels, format="png", pil_kwargs={"compress_level": 1})
        return file.getvalue()

    def _draw_backdrop(self) -> None:
        panels = {str(k): partial(self._panel, panel=panel) for k, panel in enumerate(self._panels)}
        is_wide = all(curve.across[1] == "s" for curve in self._first) and len(panels) <= 2
        height = 2.4 / len(panels) ** 0.7 if is_wide else 2.6 if len(panels) <= 3 else 1.8
        self.figure = draw(View(panels, {}, across=1 if is_wide else 3, height=height, share="x" * is_wide))
        self.figure.set_dpi(_DPI)
        for line in self._lines.values():
            line.set_animated(True)  # which leaves it out of the backdrop, though not out of a saved file
        self._canvas = FigureCanvasAgg(self.figure)
        self._canvas.draw()
        self._backdrop = self._canvas.copy_from_bbox(self.figure.bbox)

    def _panel(self, ax: Any, panel: Any) -> None:
        for position in self._panels[panel]:
            curve = self._first[position]
            index, count = self._labels.index(curve.label), len(self._labels)
            look = line_look(index, count)
            if curve.measured:
                x, y = (values[:: len(values) // _MAX_DOTS + 1] for values in curve.measured)
                label = short(curve.label) if 1 < count <= _MAX_FILES_NAMED else "measured"
                ax.plot(x, y, marker(index), color=look["color"], ms=3.5, mew=0, alpha=0.6, label=label)
                look = {"color": np.multiply(to_rgb(look["color"]), 0.5 * (count > 1)), "zorder": 3}
            else:
                ax.plot(*curve.model, color=GREY, lw=0.7, alpha=0.6, label="at the start")
                look |= {"label": short(curve.label) or "now", "zorder": 3}
            [self._lines[position]] = ax.plot([], [], **look)
        if curve.measured and panel == next(reversed(self._panels)):
            ax.plot([], [], color="black", label="model")  # last in the legend
        if curve.logarithmic:
            logarithmic(ax, "y")
        for side, name in enumerate("xy"):
            if np.isfinite(ends := self._limits[panel, side]).all():
                ax.set(**{f"{name}lim": 10 ** ends.clip(-100, 100) if side and curve.logarithmic else ends})
        for axis, (quantity, unit) in ((ax.xaxis, curve.across), (ax.yaxis, curve.up)):
            label_axis(axis, short(quantity), unit)

    def _suitable(self, curves: Sequence[Curve], panel: Any, side: int) -> np.ndarray:
        """Return an axis's limits, or their logarithms: the present ones, for as long as they serve."""
        present, first = self._limits[panel, side], [self._first[k] for k in self._panels[panel]]
        is_log = bool(side) and first[0].logarithmic
        fixed = _extent([(curve.measured or curve.model)[side] for curve in first], is_log)
        moving = _extent([curves[k].model[side] for k in self._panels[panel]], is_log)
        if first[0].measured:  # a model that is far off must not shrink the measurement, nor vanish
            low, high = fixed + _REACH * np.ptp(fixed) * np.array([-1, 1])
            moving = np.clip(moving, min(low, moving[1]), max(high, moving[0]))
        elif not side:  # a shorter run fills the panel
            fixed = moving
        low, high = wanted = _extent([fixed, moving], False)
        span = (high - low) or (1.0 if is_log else abs(low) or 1.0)
        if np.isnan(span) or (present[0] <= low and high <= present[1] <= present[0] + _EMPTIEST * span):
            return present
        spare = np.where(np.abs(wanted - fixed) > _MARGIN * span, _ROOM, _MARGIN)
        return wanted + span * spare * [-1, 1]


def _extent(columns: Sequence[np.ndarray], is_log: bool) -> np.ndarray:
    """Return the lowest and the highest value, or their logarithms; NaN if there are none."""
    values = np.concatenate(columns)
    values = np.log10(values[values > 0]) if is_log else values
    values = values[np.abs(values) < 1e100]
    return np.array([values.min(), values.max()]) if len(values) else np.full(2, np.nan)
