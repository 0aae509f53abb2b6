"""The pictures of docs/iv.md."""

from __future__ import annotations

from collections.abc import Iterator

from matplotlib.figure import Figure

import devsim


def pictures() -> Iterator[tuple[str, Figure]]:
    loop = devsim.iv("vo2_film", range="0V:10V:201", loop=True, compliance="2 mA")
    yield "iv_loop", devsim.plot(loop, width="150mm")
    loaded = devsim.iv(
        "ideal_switch", range="0V:1.5V:151", loop=True, drive="5 V", parameters={"R_s": "40 kohm"}
    )
    yield "iv_load_line", devsim.plot(loaded, view="iv.linear", width="100mm")
