"""Take a page's own examples, so that its pictures show what it says."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from manual.pictures import ROOT


def _blocks(page: str, language: str) -> list[str]:
    text = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


def write_files(page: str) -> None:
    """Save each YAML block that begins with a file's name, such as `# film.yaml`."""
    for block in _blocks(page, "yaml"):
        if named := re.match(r"# ([\w-]+\.yaml)\n", block):
            Path(named[1]).write_text(block, "utf-8")


def run_python(page: str) -> dict[str, Any]:
    """Run the Python blocks in order, and return what they define."""
    names: dict[str, Any] = {}
    for block in _blocks(page, "python"):
        exec(block, names)
    return names
