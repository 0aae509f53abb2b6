"""The pictures of docs/circuits.md."""

from __future__ import annotations

from collections.abc import Iterator

from matplotlib.figure import Figure

import devsim
from manual.examples import write_files


def pictures() -> Iterator[tuple[str, Figure]]:
    bench = devsim.load_profile("ideal_switch").replace(
        R_s="40 kohm", C_m="1 nF", R_sense="50 ohm", G_probe="1 uS", C_probe="10 pF"
    )
    yield "circuits_bench", bench.plot(view="schematic", width="130mm")
    write_files("circuits")
    yield "circuits_pair", devsim.plot("pair.yaml", view="schematic", width="130mm")
    grid = {"X2.V_th": "1.1V:1.3V:21", "C_c": "10pF:1nF:11:log"}
    locking = devsim.sweep("pair.yaml", grid, "5.5 V", "3 ms")
    yield "circuits_locking", devsim.plot(locking, view="locking", width="130mm")
