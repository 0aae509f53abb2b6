"""The pictures of docs/fitting.md and of the pages on each kind of fit."""

from __future__ import annotations

from collections.abc import Iterator

from matplotlib.figure import Figure

import devsim
from devsim.cli.starter import write_starter
from manual.examples import run_python


def pictures() -> Iterator[tuple[str, Figure]]:
    write_starter("measurement", None, None)
    yield "fitting_trace", run_python("fitting")["fit"].plot(width="150mm")
    loop = write_starter("loop", None, None)
    yield "fitting_loop", devsim.fit("selector", loop).plot(width="200mm")
    run_python("fitting-wafers")
    wafer = devsim.fit("ideal_switch", "wafer", each=True, group=r"Dev(\d+)")
    yield "fitting_wafer", wafer.plot(view="devices.threshold", width="120mm")
