"""The picture of docs/figures.md."""

from __future__ import annotations

from collections.abc import Iterator

from matplotlib.figure import Figure

from manual.examples import run_python


def pictures() -> Iterator[tuple[str, Figure]]:
    yield "figures_own_axes", run_python("figures")["figure"]
