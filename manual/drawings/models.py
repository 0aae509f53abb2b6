"""The pictures of docs/models.md."""

from __future__ import annotations

from collections.abc import Iterator

from matplotlib.figure import Figure

import devsim
from manual.examples import write_files


def pictures() -> Iterator[tuple[str, Figure]]:
    write_files("models")
    curve = devsim.iv("film.yaml", range="0A:2mA:201")
    yield "models_curve", devsim.plot(curve, view="iv.linear", width="100mm")
    wave = devsim.simulate("film.yaml", "600 uA", "30 us", parameters={"C_m": "1 nF"})
    yield "models_waveforms", wave.plot(width="130mm")
