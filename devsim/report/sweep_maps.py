"""Maps of a device sweep: the regime, the frequency, and where devices lock."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap

from devsim.report.axes import colour_bar, label_axis, logarithmic
from devsim.report.style import COLOURS, short
from devsim.report.thinning import is_geometric, thinned
from devsim.report.view import View

REGIME_COLOURS = {  # from light to dark, so that they differ in grey too
    "silent": "#e8eaee", "latched": COLOURS[4], "oscillating": COLOURS[0], "failed": "#661a44", "invalid": "#000000",
}  # fmt: skip

Units = Mapping[str, str]


def scale(ax: Any, side: str, name: str, values: np.ndarray, unit: str) -> None:
    """Label the "x" or "y" axis of a varied quantity, on the scale on which its `values` are even."""
    if is_geometric(values):
        logarithmic(ax, side)
    label_axis(getattr(ax, f"{side}axis"), short(name), unit)


def say_none_oscillates(ax: Any) -> None:
    ax.text(0.5, 0.5, "none oscillates", ha="center", transform=ax.transAxes)


def _edges(values: np.ndarray) -> np.ndarray:
    forth, back = (np.log, np.exp) if is_geometric(values) else (np.array, np.array)
    centres = forth(values)
    middles = (centres[1:] + centres[:-1]) / 2
    return back([2 * centres[0] - middles[0], *middles, 2 * centres[-1] - middles[-1]])


def _map(ax: Any, cells: pd.Series, units: Units, **colours: Any) -> Any:
    """Draw values that are indexed by (y, x)."""
    grid = cells.unstack()
    xs, ys = grid.columns.to_numpy(), grid.index.to_numpy()
    scale(ax, "x", grid.columns.name, xs, units[grid.columns.name])
    scale(ax, "y", grid.index.name, ys, units[grid.index.name])
    # As pixels, since PDF viewers show seams between drawn cells.
    return ax.pcolormesh(_edges(xs), _edges(ys), grid, rasterized=True, **colours)


def maps(table: pd.DataFrame, x: str, y: str, units: Units) -> View:
    """`table` has the column `oscillating`, of 0 and 1."""
    sampled, cells = "sample" in table, table.groupby([y, x])
    frequency = cells.frequency.median()
    first = cells.oscillating.mean() if sampled else cells.regime.first()

    def shares(ax: Any) -> None:
        colour_bar(ax, _map(ax, first, units, cmap="Blues", vmin=0, vmax=1), "devices that oscillate", "%")

    def regimes(ax: Any) -> None:
        present = {name: colour for name, colour in REGIME_COLOURS.items() if (first == name).any()}
        codes = pd.Series(pd.Categorical(first, list(present)).codes, first.index)
        _map(
            ax, codes, units, cmap=ListedColormap(list(present.values())), vmin=-0.5, vmax=len(present) - 0.5
        )
        for name, colour in present.items():
            ax.fill_between([], [], color=colour, label=name)

    def frequencies(ax: Any) -> None:
        image = _map(ax, frequency, units, cmap="viridis")
        if frequency.notna().any():
            colour_bar(ax, image, "median frequency" if sampled else "frequency", "Hz")
        else:
            say_none_oscillates(ax)

    panels = {"regime": shares if sampled else regimes, "frequency": frequencies}
    return View(panels, lambda: pd.concat([first, frequency], axis=1).reset_index(), units, height=3.4)


def locking(table: pd.DataFrame, axes: list[str], members: list[str], units: Units) -> View:
    """Draw the second device's phase where all are locked, and how far the frequencies lie apart."""
    phases, frequencies = (
        table[
            [own if (own := f"result.{name}.{figure}") in table else f"{name}.{figure}" for name in members]
        ]
        for figure in ("phase", "frequency")
    )
    locked = phases.notna().all(axis=1)
    apart = (1 - frequencies.min(axis=1) / frequencies.max(axis=1)).where(frequencies.min(axis=1) > 0)
    if "sample" in table:
        shown = {"locked": (locked, "share that locks", "%", "Blues")}
    else:
        title = f"phase of {short(members[1])} where locked"
        shown = {"phase": (phases.iloc[:, 1].where(locked), title, "cycles", "twilight_shifted")}
    shown["apart"] = (apart, "frequencies apart", "%", "viridis")
    values = pd.DataFrame({name: each[0] for name, each in shown.items()}, dtype=float)
    cells = values.groupby([table[name] for name in axes[::-1]]).mean()

    def panel(ax: Any, name: str) -> None:
        (_, title, unit, colours), top = shown[name], None if name == "apart" else 1
        if len(axes) > 1:
            colour_bar(ax, _map(ax, cells[name], units, cmap=colours, vmin=0, vmax=top), title, unit)
            ax.patch.set(hatch="////", edgecolor="#9ca3af")  # shows where a cell has no value
            return
        xs = cells.index.to_numpy()
        kept = thinned(xs, cells[name].to_numpy())
        ax.plot(xs[kept], cells[name].iloc[kept], ".")
        ax.update_datalim([(xs[0], 0), (xs[-1], top or 0)])
        scale(ax, "x", axes[0], xs, units[axes[0]])
        label_axis(ax.yaxis, title, unit)

    return View({name: partial(panel, name=name) for name in shown}, cells.reset_index, units, height=3.4)
