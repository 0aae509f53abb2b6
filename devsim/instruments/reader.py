"""Read a measurement file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from devsim.config.field import Field
from devsim.config.options import with_defaults
from devsim.errors import DevsimError, check_choice, quote, suggest, warn_once
from devsim.instruments.binary.formats import read_binary
from devsim.instruments.body import Body, listed, read_body
from devsim.instruments.column_choice import with_roles
from devsim.instruments.columns import assume_unit, from_label, name_columns, unique_names
from devsim.instruments.commands import read
from devsim.instruments.labels import Unit
from devsim.instruments.layout import Layout, cell_at, find_layout
from devsim.instruments.settings import LIMIT, Settings
from devsim.instruments.sheets import Sheet, open_sheets
from devsim.instruments.table import UNKNOWN_UNIT, Table
from devsim.instruments.uneven_headings import match_heading

DECIMALS = {"point": ".", "comma": ","}


def read_from(settings: Field) -> Table:
    """`devsim.read`, for arguments that know their place. It warns of what was left out."""
    if not isinstance(path := settings.get("path").plain(), str):
        raise DevsimError(f"read: got {quote(path)}. Write the path of a file.")
    table = table_from(Path(path).expanduser(), settings)
    for note in table.notes:
        warn_once(f"{path}: {note}")
    return table


def table_from(path: Path, settings: Field) -> Table:
    """Read a file with the options that `read` and `fit` share."""
    settings = with_defaults(read, settings)

    def text(key: str) -> str | None:
        given = settings.get(key)  # not stripped: a sheet's name may end in a space
        return given.value if isinstance(given.value, str | None) else given.text()

    return read_table(path, settings.get("columns").plain(), text("sheet"), text("decimal"), text("encoding"))


def read_table(
    path: Path,
    columns: str | Mapping[str, Any] | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Table:
    if decimal is not None:
        check_choice("--decimal", decimal, DECIMALS)
    with Field(None, str(path)).blame():
        if stored := read_binary(path, sheet):
            return with_roles(stored, columns).checked()
        found, layout, notes = _choose_sheet(open_sheets(path, encoding), sheet)
        body = read_body(found, layout, DECIMALS.get(decimal or ""))
        _check_width(found, layout, body)
        heading = match_heading(found, layout, body) if found.separator else layout.heading
        settings = Settings(found, layout, body.decimal)
        named = name_columns(body, heading, settings)
        limit = settings.number(LIMIT, "A")
        table = Table(
            str(path), named, body.lines, body.blocks, settings.as_dict(), limit, notes + body.notes
        )
        return with_roles(table, columns).checked()


def table_of(frame: pd.DataFrame, origin: str, columns: str | Mapping[str, Any] | None = None) -> Table:
    """Return a DataFrame as a table: one from `read`, or a user's own with names such as "time (ms)"."""
    units, roles, found = frame.attrs.get("units", {}), frame.attrs.get("roles", {}), []
    for position, (name, cells) in enumerate(frame.select_dtypes("number").items(), 1):
        column = from_label(str(name), position, cells.to_numpy(float), units.get(name, ""))
        basis = frame.attrs.get("basis", {}).get(name)
        if basis is not None and units.get(name):  # as it was read
            column = replace(column, unit=Unit(units[name], known=basis != UNKNOWN_UNIT), basis=basis)
        found.append(assume_unit(replace(column, role=roles.get(name, column.role))))
    with Field(None, origin).blame():
        if not found or frame.empty:
            raise DevsimError("it holds no numbers. Pass columns such as 'time (s)' and 'voltage (V)'.")
        notes = list(frame.attrs.get("notes", []))
        return with_roles(Table(origin, unique_names(found), np.arange(len(frame)), notes=notes), columns)


def _choose_sheet(sheets: list[Sheet], name: str | None) -> tuple[Sheet, Layout, list[str]]:
    if name is not None:
        if not (asked := [sheet for sheet in sheets if sheet.name == name]):
            options = (
                suggest(name, [s.name for s in sheets]) if sheets[0].name else "Leave it out for a text file."
            )
            raise DevsimError(f"--sheet: got {quote(name)}. {options}")
        sheets = asked
    tables = [(sheet, layout) for sheet in sheets if (layout := find_layout(sheet))]
    if not tables:
        raise DevsimError("it holds no columns of numbers. Export the measurement as a table, such as CSV.")
    longest = max(layout.size for _, layout in tables)
    tables = [(sheet, layout) for sheet, layout in tables if 2 * layout.size >= longest]
    others = ", ".join(quote(sheet.name) for sheet, _ in tables[1:])
    note = f"The sheet {quote(tables[0][0].name)} was read. {others} also hold numbers; choose with --sheet."
    return *tables[0], [note] * bool(others)


def _check_width(sheet: Sheet, layout: Layout, body: Body) -> None:
    """Refuse rows that a stray separator has shifted, such as a decimal comma between commas."""
    names = layout.heading.names
    spare = [j for j in body.numbers if j >= max(len(names), max(layout.core) + 1 if not names else 0)]
    if not sheet.separator or not spare:
        return
    filled = ~np.isnan(body.numbers[spare[0]])
    named = sum(bool(cell_at(names, j)) for j in body.numbers)
    torn = sheet.separator == "," and not any(
        (values[filled] % 1 > 0).any() for values in body.numbers.values()
    )
    if (filled.mean() < 0.5 and not filled[0]) or (torn and named > 1):
        raise DevsimError(
            f"{listed(body.lines[filled], 4)}: got more numbers than the table has columns. "
            "Write decimals with a point, or separate the cells with semicolons."
        )
