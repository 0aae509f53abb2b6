"""`devsim.plot`: a figure of any result."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from devsim.display.result_views import views_of
from devsim.errors import DevsimError, quote
from devsim.report.layout import draw, draw_into
from devsim.report.printing import read_width
from devsim.report.view import choose_view


def plot(result: Any, ax: Any = None, *, view: str | None = None, width: str | None = None) -> Figure:
    """Draw a result, and return the Matplotlib figure.

    What is drawn stays in SI, so your own lines and limits are in SI too. The unit at the end of an axis's label,
    such as "(mA)", scales its ticks.

    Args:
        result: what `read`, `iv`, `simulate`, `sweep`, `fit` or `run` returned; a profile or its name; or the path
            of a run folder or of an instrument's file.
        ax: Matplotlib axes to draw the main panel in, or a list of them for as many panels. By default a new figure.
        view: which of the result's figures, such as "phase_portrait"; or one panel, such as "maps.frequency".
            By default the first. A wrong name gives the list.
        width: such as "89mm" or "3.5in", for print: a new figure of exactly that width, with text of 7 and 8 points.
    """
    if ax is not None and width is not None:
        raise DevsimError("plot: got ax and width, but your axes have their size already. Leave one out.")
    axes = None if ax is None else _axes(ax)
    inches = None if width is None else read_width("plot: width", width)
    chosen = choose_view(views_of(result, view), view)
    return draw_into(chosen, axes) if axes else draw(chosen, inches, for_print=inches is not None)


def _axes(given: Any) -> list[Axes]:
    axes = list(np.ravel(np.array(given, dtype=object)))
    if not axes or not all(isinstance(each, Axes) for each in axes):
        hint = f" For a view, write view={given!r}." if isinstance(given, str) else ""
        raise DevsimError(f"plot: ax: got {quote(given)}. Pass Matplotlib axes, or a list of them.{hint}")
    return axes
