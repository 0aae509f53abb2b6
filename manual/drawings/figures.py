"""The picture of docs/figures.md, from the page's own examples."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from manual.pictures import ROOT


def pictures() -> Iterator[tuple[str, Figure]]:
    names: dict[str, Any] = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/figures.md").read_text("utf-8"), re.S):
        exec(block, names)
    yield "figures_own_axes", names["figure"]
