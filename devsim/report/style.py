"""What all figures share."""

from __future__ import annotations

from typing import Any

from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#6b7280"
WIDTH = 9  # inches
SETTINGS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "devsim",
    "text.parse_math": False,  # a user's "$" stays a "$"
}


def panels(columns: int, rows: int = 1, height: float = 3.0, **options: Any) -> tuple[Figure, Any]:
    """Return a page-wide figure and its axes, as a flat array."""
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def logarithmic(ax: Any, side: str, ratio: float) -> None:
    """Make the "x" or "y" axis logarithmic, with ticks that suit the ratio of its ends."""
    ax.set(**{f"{side}scale": "log"})
    axis = getattr(ax, f"{side}axis")
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio < 50 else (1,), numticks=7))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def label_axis(axis: Axis, name: str, unit: str) -> None:
    """Name an axis, and give its ticks engineering prefixes where the unit takes them."""
    if unit.isalpha() and unit != "K":
        axis.set_major_formatter(EngFormatter(unit.replace("ohm", "Ω")))
    elif unit not in ("", "1"):
        name = f"{name} ({unit.removeprefix('delta_')})"
    axis.set_label_text(name)
