"""What results and profiles have in common: they plot themselves, and show themselves in a notebook."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Showable:
    """The drawing is looked up by name when it is asked for, since it needs Matplotlib and every kind of result."""

    def plot(self, ax: Any = None, *, view: str | None = None, width: str | None = None) -> Figure:
        """Return a Matplotlib figure of it. The arguments are those of `devsim.plot`."""
        return resolve_name("devsim.display.plot:plot")(self, ax, view=view, width=width)

    def _repr_html_(self) -> str | None:
        return resolve_name("devsim.display.summaries:summary_html")(self)
