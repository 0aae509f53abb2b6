"""The figures of a device sweep."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from devsim.config.units import format_quantity
from devsim.report.style import COLOURS, GREY, label_axis, logarithmic, panels

REGIME_COLOURS = {
    "silent": "#d9dde3", "oscillating": COLOURS[0], "latched": COLOURS[4], "invalid": "#555555", "failed": COLOURS[3],
}  # fmt: skip
_FIGURES = {"frequency": "frequency", "amplitude": "peak to peak", "energy_per_spike": "energy per spike"}
_MAX_CURVES = 6
_MAX_DOTS = 5000
_MAX_MARKERS = 200  # on one curve
_STRIPS = 500  # across a panel, each about a pixel wide


def sweep_figures(table: pd.DataFrame, results: dict[str, Any]) -> tuple[dict[str, Figure], list[str]]:
    """Return the figures, and the values at which any axes beyond the second are held in them."""
    units, held = results["units"], []
    axes = sorted(
        (a for a in results["axes"] if table[a].nunique() > 1), key=lambda a: not a.startswith("drive")
    )
    for name in axes[2:]:
        middle = np.unique(table[name])[table[name].nunique() // 2]
        table = table[table[name] == middle]
        held.append(f"{name} = {format_quantity(middle, units[name])}")
    going = table.regime == "oscillating"
    table = table.assign(share=going.astype(float), **{name: table[name].where(going) for name in _FIGURES})
    figures, sampled = {}, "sample" in table
    if axes and "members" in results:
        figures["locking"] = _locking(table, axes[:2], results["members"], units)
    if len(axes) >= 2:
        figures["maps"] = _maps(table, axes[0], axes[1], units, sampled)
    if axes:
        tail = 0.025 if "uncertainty" in results else 0.05
        figures["curves"] = _curves(table, axes[:2], units, sampled, tail)
        if "uncertainty" in results and going.any():
            figures["bands"] = _bands(table, axes[:2], units)
    elif sampled:
        figures["samples"] = _samples(table, results["drawn"], units)
    return figures, held


def _is_geometric(values: np.ndarray) -> bool:
    if len(values) < 3 or values[0] <= 0 or values[-1] < 10 * values[0]:
        return False
    return bool(
        np.std(np.diff(np.log(values))) * values[-1] / np.log(values[-1] / values[0])
        < np.std(np.diff(values))
    )


def _scale(ax: Any, side: str, name: str, values: np.ndarray, unit: str) -> None:
    axis = getattr(ax, f"{side}axis")
    if _is_geometric(values):
        logarithmic(ax, side, values[-1] / values[0])
    else:
        ax.locator_params(axis=side, nbins=5)
    label_axis(axis, name, unit)


def _edges(values: np.ndarray) -> np.ndarray:
    forth, back = (np.log, np.exp) if _is_geometric(values) else (np.array, np.array)
    centres = forth(values)
    middles = (centres[1:] + centres[:-1]) / 2
    return back([2 * centres[0] - middles[0], *middles, 2 * centres[-1] - middles[-1]])


def _maps(table: pd.DataFrame, x: str, y: str, units: dict[str, str], sampled: bool) -> Figure:
    figure, (left, right) = panels(2, height=4, sharey=True)
    present = [name for name in REGIME_COLOURS if (table.regime == name).any()]
    cells = table.assign(code=pd.Categorical(table.regime, present).codes).groupby([y, x])
    xs, ys = np.unique(table[x]), np.unique(table[y])

    def draw(ax: Any, values: pd.Series, **options: Any) -> Any:
        _scale(ax, "x", x, xs, units[x])
        return ax.pcolormesh(
            _edges(xs), _edges(ys), values.unstack(), rasterized=len(values) > 900, **options
        )

    if sampled:
        shares = draw(left, cells.share.mean(), cmap="Blues", vmin=0, vmax=1)
        figure.colorbar(shares, ax=left, format=PercentFormatter(1))
    else:
        palette = ListedColormap([REGIME_COLOURS[name] for name in present])
        draw(left, cells.code.first(), cmap=palette, vmin=-0.5, vmax=len(present) - 0.5)
        keys = [Patch(color=REGIME_COLOURS[name], label=name) for name in present]
        figure.legend(handles=keys, loc="outside lower left", ncols=len(keys))
    image = draw(right, cells.frequency.median(), cmap="viridis")
    if table.frequency.notna().any():
        label_axis(figure.colorbar(image, ax=right).ax.yaxis, "", "Hz")
    left.set_title("Devices that oscillate" if sampled else "Regime")
    right.set_title("Median frequency" if sampled else "Frequency")
    _scale(left, "y", y, ys, units[y])
    return figure


def _locking(table: pd.DataFrame, axes: list[str], members: list[str], units: dict[str, str]) -> Figure:
    """Draw the second device's phase where all are locked, and how far the frequencies lie apart."""
    phases, frequencies = (
        table[
            [
                column if (column := f"result.{name}.{figure}") in table else f"{name}.{figure}"
                for name in members
            ]
        ]
        for figure in ("phase", "frequency")
    )
    locked, sampled = phases.notna().all(axis=1), "sample" in table
    apart = (1 - frequencies.min(axis=1) / frequencies.max(axis=1)).where(frequencies.min(axis=1) > 0)
    shown = pd.DataFrame(
        {"left": locked if sampled else phases.iloc[:, 1].where(locked), "right": apart}, dtype=float
    )
    cells = shown.groupby([table[name] for name in axes[::-1]]).mean()
    titles = "Share that locks" if sampled else f"Phase of {members[1]} where locked", "Frequencies apart"
    figure, plots = panels(2, height=4 if len(axes) > 1 else 3, sharex=True, sharey=len(axes) > 1)
    xs, ys = np.unique(table[axes[0]]), np.unique(table[axes[-1]])
    for ax, side, title in zip(plots, cells, titles, strict=True):
        _scale(ax, "x", axes[0], xs, units[axes[0]])
        ax.set_title(title)
        is_phase, top = side == "left" and not sampled, 1 if side == "left" else None
        if len(axes) > 1:
            colours = {
                "cmap": "twilight_shifted" if is_phase else "Blues" if side == "left" else "magma",
                "vmax": top,
            }
            values = cells[side].unstack()
            image = ax.pcolormesh(
                _edges(xs), _edges(ys), values, vmin=0, rasterized=values.size > 900, **colours
            )
            scale = figure.colorbar(image, ax=ax).ax.yaxis
        else:
            kept = thinned(xs, cells[side].to_numpy())
            ax.plot(xs[kept], cells[side].iloc[kept], ".")
            ax.set_ylim(*(-0.03, 1.03) if top else (None, None))
            scale = ax.yaxis
        scale.set_label_text("cycles") if is_phase else scale.set_major_formatter(PercentFormatter(1))
    if len(axes) > 1:
        _scale(plots[0], "y", axes[1], ys, units[axes[1]])
        plots[0].set_facecolor("white" if sampled else "#bfe3d0")
    return figure


def thinned(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the positions of the few points that draw the same curve as all do. `x` ascends; NaN is a gap.

    Each narrow strip keeps its ends, its extremes, and both sides of its first and last edge of a gap.
    """
    if len(x) <= _STRIPS:
        return np.arange(len(x))
    across = np.log(x) if _is_geometric(x) else x
    bounds = np.searchsorted(across, np.linspace(across[0], across[-1], _STRIPS + 1)[1:-1])
    gap = np.isnan(y)
    kept = []
    for strip in filter(len, np.split(np.arange(len(x)), bounds)):
        kept += [strip[0], strip[-1]]
        if not gap[strip].all():
            kept += [strip[np.nanargmin(y[strip])], strip[np.nanargmax(y[strip])]]
        if len(edges := strip[:-1][np.diff(gap[strip])]):
            kept += [edges[0], edges[0] + 1, edges[-1], edges[-1] + 1]
    return np.unique(kept)


def _curves(
    table: pd.DataFrame, axes: list[str], units: dict[str, str], sampled: bool, tail: float
) -> Figure:
    """A band leaves out the share `tail` of the samples on each side."""
    x, groups = axes[0], _levels(table, axes, units)
    shown = {
        name: title for name, title in _FIGURES.items() if table[name].notna().any() or name == "frequency"
    }
    shown = ({"share": "devices that oscillate"} if sampled else {}) | shown
    rows = 2 if len(shown) == 4 else 1
    figure, plots = panels(len(shown) // rows, rows, height=0.6 + 2.6 * rows, sharex=True)
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(groups))) if len(groups) > 1 else COLOURS
    xs = np.unique(table[x])
    for ax, (name, title) in zip(plots, shown.items(), strict=True):
        for (label, group), colour in zip(groups.items(), colours, strict=False):
            by_x = group.groupby(x)[name]
            line = by_x.mean() if name == "share" else by_x.median()
            line = line.iloc[thinned(line.index.to_numpy(), line.to_numpy())]
            drawn = line.notna()
            alone = drawn & ~drawn.shift(1, fill_value=False) & ~drawn.shift(-1, fill_value=False)
            marked = (drawn if len(xs) <= _MAX_MARKERS else alone).tolist()
            ax.plot(line.index, line, color=colour, label=label, marker=".", markersize=4, markevery=marked)
            if sampled and name != "share":
                low, high = by_x.quantile(tail), by_x.quantile(1 - tail)
                at = low.index.to_numpy()
                kept = np.union1d(thinned(at, low.to_numpy()), thinned(at, high.to_numpy()))
                band = ax.fill_between(
                    at[kept], low.iloc[kept], high.iloc[kept], color=colour, alpha=0.15, lw=0
                )
                band.set_rasterized(len(at) > _STRIPS)
        ax.update_datalim([(xs[0], 0), (xs[-1], 0)])
        ax.autoscale_view()
        _scale(ax, "x", x, xs, units[x])
        label_axis(ax.yaxis, title, units.get(name, ""))
    if sampled:
        plots[0].yaxis.set_major_formatter(PercentFormatter(1))
    if len(axes) > 1:
        figure.legend(
            *plots[0].get_legend_handles_labels(), title=axes[1], loc="outside upper center", ncols=6
        )
    return figure


def _levels(table: pd.DataFrame, axes: list[str], units: dict[str, str]) -> dict[str, pd.DataFrame]:
    """Return the rows at a few values of the second axis, by their labels."""
    if len(axes) == 1:
        return {"": table}
    lively = table[table.share > 0] if table.share.any() else table
    levels = np.unique(lively[axes[1]])
    chosen = levels[np.unique(np.linspace(0, len(levels) - 1, _MAX_CURVES).round().astype(int))]
    return {format_quantity(v, units[axes[1]], 3): table[table[axes[1]] == v] for v in chosen}


def _bands(table: pd.DataFrame, axes: list[str], units: dict[str, str]) -> Figure:
    """A good fit's band is thinner than its curve, so draw it about the median too."""
    x, groups = axes[0], _levels(table, axes, units)
    shown = {name: title for name, title in _FIGURES.items() if table[name].notna().any()}
    figure, plots = panels(len(shown), sharex=True)
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(groups))) if len(groups) > 1 else COLOURS
    for ax, (name, title) in zip(plots, shown.items(), strict=True):
        for group, colour in zip(groups.values(), colours, strict=False):
            by_x = group.groupby(x)[name]
            low, high = (by_x.quantile(share) / by_x.median() - 1 for share in (0.025, 0.975))
            at = low.index.to_numpy()
            kept = np.union1d(thinned(at, low.to_numpy()), thinned(at, high.to_numpy()))
            ax.fill_between(at[kept], low.iloc[kept], high.iloc[kept], color=colour, alpha=0.3)
        ax.axhline(0, color=GREY, lw=0.6)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set_ylabel(f"{title}, about its median")
        _scale(ax, "x", x, np.unique(table[x]), units[x])
    return figure


def _samples(table: pd.DataFrame, drawn: list[str], units: dict[str, str]) -> Figure:
    rows = len(drawn) // 3 + 1
    figure, plots = panels(min(len(drawn) + 1, 3), rows, height=0.5 + 2.7 * rows)
    frequency = table.frequency.dropna()
    plots[0].hist(frequency[frequency <= frequency.quantile(0.995, "higher")], bins=30)
    plots[0].set_ylabel("devices")
    label_axis(plots[0].xaxis, "frequency", "Hz")
    dots = table.head(_MAX_DOTS)
    for ax, name in zip(plots[1:], drawn, strict=False):
        for regime, group in dots.groupby("regime"):
            colour = "#9ca3af" if regime == "silent" else REGIME_COLOURS[regime]
            ax.scatter(
                group[name], group.frequency.fillna(0), s=6, lw=0, color=colour, label=regime, rasterized=True
            )
        label_axis(ax.xaxis, name, units[name])
        label_axis(ax.yaxis, "frequency", "Hz")
    for index, ax in enumerate(plots):
        ax.locator_params(axis="x", nbins=4)
        ax.set_visible(index <= len(drawn))
    if drawn:
        figure.legend(
            *plots[1].get_legend_handles_labels(), loc="outside upper right", ncols=5, markerscale=3
        )
    return figure
