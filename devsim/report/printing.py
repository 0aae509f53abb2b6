"""Figures for print: at a column's width, each with its numbers beside it."""

from __future__ import annotations

import re
from pathlib import Path

from devsim.config.units import parse_quantity
from devsim.errors import DevsimError, check_choice, quote
from devsim.files import replacing
from devsim.report.folder_views import folder_views, reading
from devsim.report.layout import draw
from devsim.report.view import View
from devsim.runs.folder import RunFolder

FORMATS = ("pdf", "png", "svg")
COLUMN = "89mm"
_INCH = 0.0254


def read_width(where: str, width: object) -> float:
    """Return in inches a width such as "89mm" or "3.5in"."""
    text = str(width).strip()
    try:
        inches = re.fullmatch(r"([\d.]+) ?(?:in|inch|inches)", text)
        found = float(inches[1]) if inches else parse_quantity(text, "m") / _INCH
    except (DevsimError, ValueError):
        found = 0
    if not 0.05 <= round(found * _INCH, 9) <= 0.5:
        raise DevsimError(
            f"{where}: got {quote(width)}. Write a width from 50mm to 500mm, such as 89mm or 3.5in."
        )
    return found


def read_formats(text: str) -> list[str]:
    formats = [each.strip().lower() for each in text.split(",")]
    for each in formats:
        check_choice("--figures", each, FORMATS)
    return list(dict.fromkeys(formats))


def write_figures(folder: RunFolder, target: Path, formats: list[str], width: float) -> list[Path]:
    """Write every view of a run into `target`/figures, `width` inches wide. Return the files' paths."""
    figures, paths = RunFolder(target / "figures"), []
    for name, view in folder_views(folder)[0].items():
        with reading(folder):
            figure = draw(view, width, for_print=True)
            _write_numbers(figures, f"{name}.csv", view)
        for kind in formats:
            with replacing(path := figures.path / f"{name}.{kind}") as scratch:
                scratch.write_bytes(figure.as_bytes(kind))
            paths.append(path)
    return paths


def _write_numbers(folder: RunFolder, name: str, view: View) -> None:
    """The values are in SI, and the headings end with their units."""
    import pandas as pd

    table = pd.DataFrame(view.table() if callable(view.table) else view.table)
    units = {column: unit for column, unit in view.units.items() if unit and unit != "1"}
    folder.write_table(
        name, table.rename(columns={column: f"{column} ({units[column]})" for column in units})
    )
