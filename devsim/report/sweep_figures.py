"""The figures of a device sweep: curves such as frequency against drive, and distributions over devices."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from devsim.report.axes import label_axis
from devsim.report.style import GREY, line_look, marker, quantity, short
from devsim.report.sweep_maps import REGIME_COLOURS, Units, locking, maps, say_none_oscillates, scale
from devsim.report.thinning import thinned
from devsim.report.view import View

_FIGURES = {"frequency": "frequency", "amplitude": "peak to peak", "energy_per_spike": "energy per spike"}
_MAX_CURVES = 6
_MAX_DOTS = 5000
_MAX_MARKERS = 60  # on one curve
_MAX_DRAWN = 8  # parameters with a panel of their own


def sweep_views(table: pd.DataFrame, results: Mapping[str, Any]) -> dict[str, View]:
    """Any axes beyond the second are held at their middle values, which the titles name."""
    units = results["units"]
    axes = sorted(
        (a for a in results["axes"] if table[a].nunique() > 1), key=lambda a: not a.startswith("drive")
    )
    table, held = _at_the_middle(table, axes[2:], units)
    going, axes = table.regime == "oscillating", axes[:2]
    table = table.assign(
        oscillating=going.astype(float), **{name: table[name].where(going) for name in _FIGURES}
    )
    views = {}
    if axes and "members" in results:
        views["locking"] = locking(table, axes, results["members"], units)
    if len(axes) == 2:
        views["maps"] = maps(table, axes[0], axes[1], units)
    if axes:
        curves = _Curves(table, axes, units, tail=0.025 if "uncertainty" in results else 0.05)
        views["curves"] = curves.view()
        views["frequency"] = views["curves"].only("frequency", share="", in_report=False)
        if "uncertainty" in results and going.any():
            views["bands"] = curves.bands()
    elif "sample" in table:
        views["samples"] = _samples(table, results["drawn"][:_MAX_DRAWN], units)
    if "sample" in table and going.any():
        views["distributions"] = _distributions(table, axes, units)
    return {name: view.titled(", ".join(held)) for name, view in views.items()} if held else views


def _at_the_middle(table: pd.DataFrame, axes: list[str], units: Units) -> tuple[pd.DataFrame, list[str]]:
    held = []
    for name in axes:
        middle = np.unique(table[name])[table[name].nunique() // 2]
        table = table[table[name] == middle]
        held.append(f"{name} = {quantity(middle, units[name])}")
    return table, held


def _levels(table: pd.DataFrame, axis: str, units: Units) -> dict[str, pd.DataFrame]:
    """Return the rows at a few values of an axis, by their labels."""
    levels = np.unique((table[table.oscillating > 0] if table.oscillating.any() else table)[axis])
    chosen = levels[np.unique(np.linspace(0, len(levels) - 1, _MAX_CURVES).round().astype(int))]
    digits = next(n for n in range(3, 18) if len({f"{value:.{n}g}" for value in chosen}) == len(chosen))
    return {quantity(value, units[axis], digits): table[table[axis] == value] for value in chosen}


def _measured(table: pd.DataFrame) -> dict[str, str]:
    return {
        name: title for name, title in _FIGURES.items() if name == "frequency" or table[name].notna().any()
    }


class _Curves:
    """Each figure against the first axis, at a few values of the second. A band leaves out `tail` on each side."""

    def __init__(self, table: pd.DataFrame, axes: list[str], units: Units, tail: float) -> None:
        self.axes, self.sampled, self.xs = axes, "sample" in table, np.unique(table[axes[0]])
        self.titles = _measured(table)
        self.units = {f"{name}{end}": unit for name, unit in units.items() for end in ("", " low", " high")}
        groups = _levels(table, axes[1], units) if axes[1:] else {"": table}
        self.lines = {label: self._reduced(rows, tail) for label, rows in groups.items()}

    def _reduced(self, rows: pd.DataFrame, tail: float) -> pd.DataFrame:
        by_x, names = rows.groupby(self.axes[0]), list(self.titles)
        parts = [by_x[self.axes[1:]].first(), by_x[names].median()]
        if self.sampled:
            parts += [
                by_x[names].quantile(q).add_suffix(end) for q, end in ((tail, " low"), (1 - tail, " high"))
            ]
            parts.append(by_x.oscillating.mean())
        return pd.concat(parts, axis=1)

    def view(self) -> View:
        names = [*["oscillating"] * self.sampled, *self.titles]
        return self._of({name: partial(self._curve, name=name) for name in names})

    def bands(self) -> View:
        """A good fit's band is thinner than its curve, so draw it about the median too."""
        return self._of({name: partial(self._about_the_median, name=name) for name in self.titles})

    def _of(self, panels: dict[str, Any]) -> View:
        return View(
            panels,
            lambda: pd.concat(self.lines.values()).reset_index(),
            self.units,
            height=2.6,
            share="x",
            main="frequency",
            legend_title=short(self.axes[1]) if self.axes[1:] else None,
        )

    def _look(self, index: int) -> dict[str, Any]:
        """A lone curve takes the axes' next colour, so that two sweeps can share them."""
        return line_look(index, len(self.lines), ordered=True) if len(self.lines) > 1 else {}

    def _curve(self, ax: Any, name: str) -> None:
        for index, (label, rows) in enumerate(self.lines.items()):
            line = rows[name].iloc[thinned(rows.index.to_numpy(), rows[name].to_numpy())]
            drawn = line.notna()
            alone = drawn & ~drawn.shift(1, fill_value=False) & ~drawn.shift(-1, fill_value=False)
            marks = {"marker": marker(index), "ms": 2.5}
            marks["markevery"] = (drawn if len(self.xs) <= _MAX_MARKERS else alone).tolist()
            [curve] = ax.plot(line.index, line, label=label, **marks, **self._look(index))
            if f"{name} low" in rows:
                _band(
                    ax, rows[f"{name} low"], rows[f"{name} high"], color=curve.get_color(), alpha=0.18, lw=0
                )
        ax.update_datalim([(self.xs[0], 0), (self.xs[-1], 0)])
        self._label(ax, self.titles.get(name, "devices that oscillate"), self.units.get(name, "%"))

    def _about_the_median(self, ax: Any, name: str) -> None:
        for index, (label, rows) in enumerate(self.lines.items()):
            low, high = (rows[f"{name} {end}"] / rows[name] - 1 for end in ("low", "high"))
            _band(ax, low, high, alpha=0.3, label=label, **self._look(index))
        ax.axhline(0, color=GREY, lw=0.6)
        self._label(ax, f"{self.titles[name]}, about its median", "%")

    def _label(self, ax: Any, title: str, unit: str) -> None:
        scale(ax, "x", self.axes[0], self.xs, self.units[self.axes[0]])
        ax.autoscale_view()
        label_axis(ax.yaxis, title, unit)
        if unit != "%" and not any(rows.frequency.notna().any() for rows in self.lines.values()):
            say_none_oscillates(ax)
            ax.set_yticks([])


def _band(ax: Any, low: pd.Series, high: pd.Series, **look: Any) -> None:
    at = low.index.to_numpy()
    kept = np.union1d(thinned(at, low.to_numpy()), thinned(at, high.to_numpy()))
    ax.fill_between(at[kept], low.iloc[kept], high.iloc[kept], rasterized=len(kept) < len(at), **look)


def _distributions(table: pd.DataFrame, axes: list[str], units: Units) -> View:
    """Cumulative, as shares of all devices: a curve ends below 100 % by those that do not oscillate."""
    table, held = _at_the_middle(table, axes[1:], units)
    groups, titles = _levels(table, axes[0], units) if axes else {"": table}, _measured(table)

    def panel(ax: Any, name: str) -> None:
        for index, (label, rows) in enumerate(groups.items()):
            if len(values := np.sort(rows[name].dropna())):
                kept = np.unique(np.linspace(0, len(values) - 1, _MAX_DOTS // 5).round().astype(int))
                look = line_look(index, len(groups), ordered=True) if axes else {}
                steps = np.append(values[0], values[kept]), np.append(0, kept + 1) / len(rows)
                ax.step(*steps, where="post", label=label, **look)
        ax.set_ylim(-0.02, 1.02)
        label_axis(ax.xaxis, titles[name], units[name])
        label_axis(ax.yaxis, "devices below", "%")

    return View(
        {name: partial(panel, name=name) for name in titles},
        lambda: pd.concat(groups.values())[[*axes, "sample", "regime", *titles]],
        units,
        narrowest=1.6,
        height=2.6,
        share="y",
        legend_title=", at ".join([short(axes[0]), *held]) if axes else None,
        in_report=False,
    )


def _samples(table: pd.DataFrame, drawn: list[str], units: Units) -> View:
    def histogram(ax: Any) -> None:
        frequency = table.frequency.dropna()
        ax.hist(frequency[frequency <= frequency.quantile(0.995, "higher")], bins=30)
        label_axis(ax.xaxis, "frequency", "Hz")
        label_axis(ax.yaxis, "devices", whole=True)
        if frequency.empty:
            say_none_oscillates(ax)

    def against(ax: Any, name: str) -> None:
        for regime, rows in table.head(_MAX_DOTS).groupby("regime"):
            look = {"color": GREY if regime == "silent" else REGIME_COLOURS[regime], "rasterized": True}
            look["marker"] = marker(list(REGIME_COLOURS).index(regime))
            ax.plot(rows[name], rows.frequency.fillna(0), ls="", ms=2.5, mew=0, label=regime, **look)
        label_axis(ax.xaxis, short(name), units[name])
        label_axis(ax.yaxis, "frequency", "Hz")

    panels = {"histogram": histogram} | {name: partial(against, name=name) for name in drawn}
    return View(panels, table[["sample", *drawn, "regime", "frequency"]], units, narrowest=1.6, height=2.6)
