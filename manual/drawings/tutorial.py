"""The pictures of docs/tutorial.md: what its cells show in a notebook."""

from __future__ import annotations

from collections.abc import Iterator

from matplotlib.figure import Figure

import devsim
from manual.examples import run_python, write_files

_WIDTH = "180mm"


def pictures() -> Iterator[tuple[str, Figure]]:
    write_files("tutorial")
    made = run_python("tutorial")
    yield "tutorial_read", devsim.plot(devsim.read(made["data"]), width=_WIDTH)
    yield "tutorial_explore", made["explorer"].figure
    yield "tutorial_fit", made["fit"].plot(width="200mm")
    yield "tutorial_wave", made["wave"].plot(width=_WIDTH)
    yield "tutorial_map", devsim.plot(made["regimes"], width=_WIDTH)
    yield "tutorial_schematic", devsim.plot("pair.yaml", view="schematic")
    yield "tutorial_pair", made["pair"].plot(view="last_cycles", width=_WIDTH)
    yield "tutorial_network", made["run"].plot(width="130mm")
    yield "tutorial_own", made["own"].plot(view="ranking", width=_WIDTH)
