"""The picture of docs/sweeps.md."""

from __future__ import annotations

from collections.abc import Iterator

from matplotlib.figure import Figure

import devsim


def pictures() -> Iterator[tuple[str, Figure]]:
    table = devsim.sweep(
        "vo2_switch", {"drive": "2V:12V:100", "R_s": "20kohm:100kohm:100:log"}, duration="1 ms"
    )
    yield "sweeps_maps", devsim.plot(table, view="maps", width="160mm")
