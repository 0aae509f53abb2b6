"""A view: one figure of a result, before it has a size. Reports, notebooks and print all draw the same ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from devsim.errors import DevsimError, quote, suggest

Panel = Callable[[Any], None]  # draws into Matplotlib axes, and labels them


@dataclass(frozen=True)
class View:
    """Panels by name, and the table that they show. What has a `label` goes into one legend for all of them."""

    panels: Mapping[str, Panel]
    table: Any  # columns by name, or a DataFrame; or a function that gives either
    units: Mapping[str, str | None] = field(default_factory=dict)  # of the table's columns
    across: int = 3  # the most panels side by side; 1 stacks them at the full width
    narrowest: float = 2.4  # a panel's least width in inches, below which fewer stand side by side
    height: float = 3.0  # of a row of panels on a screen, in inches
    slope: float = 0.6  # a narrow panel is lower: it gains this much height for each inch of its width
    share: str = ""  # the axes that all panels have in common: "x", "y" or "xy"
    main: str | None = None  # the panel for a lone axes, if not the first
    legend_title: str | None = None
    in_report: bool = True  # else it is drawn only on request

    def only(self, panel: str, **changes: Any) -> View:
        return replace(self, panels={panel: self.panels[panel]}, main=None, **changes)

    def titled(self, title: str) -> View:
        def with_title(ax: Any, panel: Panel) -> None:
            panel(ax)
            ax.set_title(title)

        return replace(
            self, panels={name: partial(with_title, panel=each) for name, each in self.panels.items()}
        )


def choose_view(views: Mapping[str, View], name: object) -> View:
    """Return the first view, the one of that name, or one panel of it, as in "maps.frequency"."""
    if not views:
        raise DevsimError("plot: a single point makes no figure. Sweep over several values, or simulate it.")
    if name is None:
        return next(iter(views.values()))
    whole, dot, panel = str(name).partition(".")
    if whole not in views:  # "fit" stands for "fit_iv"
        whole = next((each for each in views if each.startswith(f"{whole}_")), whole)
    if whole not in views:
        raise DevsimError(f"view: this result has no view {quote(name)}. {suggest(whole, views)}")
    if dot and panel not in views[whole].panels:
        options = suggest(str(name), [f"{whole}.{each}" for each in views[whole].panels])
        raise DevsimError(f"view: {quote(whole)} has no panel {quote(panel)}. {options}")
    return views[whole].only(panel) if dot else views[whole]
