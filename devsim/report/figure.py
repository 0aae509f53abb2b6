"""The Matplotlib figure that devsim returns."""

from __future__ import annotations

import io
import warnings
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# Matplotlib reads these as it saves. By default it would turn SVG text to outlines, and use Type 3 fonts, which
# journals refuse.
_TEXT_STAYS_TEXT: dict[Any, Any] = {"svg.fonttype": "none", "pdf.fonttype": 42, "ps.fonttype": 42}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class ResultFigure(Figure):
    """A figure whose text stays text when saved. It shows in a notebook, and pyplot does not keep it alive."""

    saved_dpi = 200  # of a PNG, and of dense points in a PDF or an SVG

    def savefig(self, fname: Any, **options: Any) -> None:
        options.setdefault("dpi", self.saved_dpi)
        with matplotlib.rc_context(_TEXT_STAYS_TEXT):
            super().savefig(fname, **options)

    def show(self, warn: bool = True) -> None:
        """Hand the figure to pyplot, and show it there."""
        from matplotlib import pyplot

        if self.canvas.manager is None:
            pyplot.figure(FigureClass=lambda **_: self)  # type: ignore[arg-type]
        pyplot.show()

    def as_bytes(self, kind: str, dpi: float | None = None) -> bytes:
        """Return a "pdf", "png" or "svg" file of exactly this size, the same each time."""
        fixed: dict[Any, Any] = {"svg.hashsalt": "devsim", "savefig.bbox": None}
        with matplotlib.rc_context(fixed), warnings.catch_warnings():
            if kind == "svg":  # whose text the viewer's own fonts draw
                warnings.filterwarnings("ignore", "Glyph .* missing")
            file = io.BytesIO()
            self.savefig(file, format=kind, dpi=dpi or self.saved_dpi, metadata=_UNDATED.get(kind))
        return file.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.as_bytes("png", 192), {"width": round(96 * self.get_figwidth())}
