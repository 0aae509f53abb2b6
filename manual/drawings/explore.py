"""The pictures of docs/explore.md."""

from __future__ import annotations

from collections.abc import Iterator

from matplotlib.figure import Figure

from devsim.cli.starter import write_starter
from manual.examples import run_python


def pictures() -> Iterator[tuple[str, Figure]]:
    write_starter("loop", None, None)
    names = run_python("explore")
    names["explorer"].reset()
    yield "explore_loop", names["explorer"].figure
    yield "explore_pair", names["pair"].figure
