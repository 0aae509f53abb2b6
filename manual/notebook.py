"""Make the tutorial's notebook from its page: `python -m manual.notebook`.

A Python block becomes a cell, and so does a YAML block that begins with its file's name. The pictures are left out,
since the cells draw them.
"""

from __future__ import annotations

import json
import re
from typing import Any

from manual.pictures import ROOT

PAGE, NOTEBOOK = ROOT / "docs" / "tutorial.md", ROOT / "docs" / "tutorial.ipynb"
_CELL = re.compile(r"^```(?:python|yaml\n# ([\w-]+\.yaml))\n(.*?)^```\n", re.S | re.M)
_PICTURE = re.compile(r"^!\[.*\]\(.*\)\n+", re.M)
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def notebook_text() -> str:
    cells: list[dict[str, Any]] = []

    def add(kind: str, source: str, **more: Any) -> None:
        if lines := source.strip().splitlines(keepends=True):
            cells.append(
                {"cell_type": kind, "id": f"cell-{len(cells)}", "metadata": {}, "source": lines, **more}
            )

    text, done = _PICTURE.sub("", PAGE.read_text("utf-8")), 0
    for block in _CELL.finditer(text):
        add("markdown", text[done : block.start()])
        file, code = block.groups()
        add("code", f"%%writefile {file}\n{code}" if file else code, execution_count=None, outputs=[])
        done = block.end()
    add("markdown", text[done:])
    notebook = {"cells": cells, "metadata": {"kernelspec": _KERNEL}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    NOTEBOOK.write_text(notebook_text(), "utf-8")
