"""The colours, lines and letters that all figures share."""

from __future__ import annotations

import re
from typing import Any

from matplotlib import colormaps
from matplotlib.rcsetup import cycler

from devsim.config.units import format_quantity

# Okabe and Ito's palette, which colour-blind readers can tell apart. In grey, dashes and markers do that.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (2, 3)))
MARKERS = "os^vDPX"
SHADES = colormaps["viridis"]
GREY = "#6b7280"


def settings(smallest: float) -> dict[Any, Any]:
    """Return Matplotlib's settings for ticks and legends of `smallest` points; titles are a point larger."""
    return {
        "axes.labelsize": smallest + 1,
        "axes.linewidth": 0.6,
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlepad": 4,
        "axes.titlesize": smallest + 1,
        "axes.titleweight": "normal",
        "figure.facecolor": "white",
        "font.size": smallest,
        "legend.columnspacing": 1.2,
        "legend.fontsize": smallest,
        "legend.frameon": False,
        "legend.handletextpad": 0.5,
        "lines.linewidth": 1.1,
        "lines.markersize": 3.5,
        **{f"{axis}tick.labelsize": smallest for axis in "xy"},
        **{f"{axis}tick.major.{key}": size for axis in "xy" for key, size in (("width", 0.6), ("size", 2.5))},
    }


def line_look(index: int, count: int = 1, ordered: bool = False) -> dict[str, Any]:
    """Return the colour and dashes of one line among `count`. Lines of a rising value go from dark to light."""
    shaded = (ordered and count > 2) or count > len(COLOURS)
    colour = SHADES(0.85 * index / (count - 1)) if shaded else COLOURS[index % len(COLOURS)]
    return {"color": colour, "linestyle": DASHES[index % len(DASHES)]}


def marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def quantity(value: float, unit: str, digits: int = 4) -> str:
    """Return a value as print has it: "4.7 kΩ", "−2 µA"."""
    text = re.sub(r" u(?=[A-Zs]|ohm|m$)", " µ", format_quantity(value, unit, digits))
    return re.sub("^-", "−", text.replace("ohm", "Ω"))


def short(text: object, most: int = 32) -> str:
    """Return a user's text as a label. A legend would hide one that starts with "_", so a space goes in front."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(text))
    text = text if len(text) <= most else f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"
    return " " * text.startswith("_") + text
