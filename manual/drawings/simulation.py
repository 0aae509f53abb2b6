"""The picture of docs/simulation.md."""

from __future__ import annotations

from collections.abc import Iterator

from matplotlib.figure import Figure

from manual.examples import run_python


def pictures() -> Iterator[tuple[str, Figure]]:
    yield "simulation_waveforms", run_python("simulation")["result"].plot(width="130mm")
