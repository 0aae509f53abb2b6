"""A measurement as columns in SI."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from devsim.errors import quote
from devsim.instruments.labels import GARBLED, UNIT_OF, Unit, read_label

# What a column can be taken for, with its unit; "" where that depends on the model or is not needed.
ROLES = UNIT_OF | {"drive": "", "load_voltage": "V", "potentiation": "", "depression": "", "index": ""}
UNKNOWN_UNIT = "unit not known"


def _steps_back(values: np.ndarray) -> np.ndarray:
    """Return the rows whose value is below the last one before them."""
    if (values[1:] >= values[:-1]).all():
        return np.zeros(0, int)
    rows = np.flatnonzero(~np.isnan(values))
    return rows[1:][np.diff(values[rows]) < 0]


@dataclass(frozen=True)
class Column:
    name: str
    position: int  # in the file, from 1; 0 for one that was derived
    written: np.ndarray
    unit: Unit | None
    role: str = ""
    basis: str = ""  # how the role or unit is known, if the column's own heading does not say

    @property
    def values(self) -> np.ndarray:
        """In SI, where the unit is known."""
        unit = self.unit
        plain = unit is None or (unit.factor, unit.offset) == (1, 0)
        return self.written if plain or unit is None else self.written * unit.factor + unit.offset

    @property
    def unit_name(self) -> str:
        return self.unit.name if self.unit else ""

    def summary(self) -> dict[str, Any]:
        values = self.values
        present = values[~np.isnan(values)] if np.isnan(values).any() else values
        ends = (present[0], present[-1], present.min(), present.max()) if len(present) else (None,) * 4
        figures = {
            key: end and float(end) for key, end in zip(("first", "last", "min", "max"), ends, strict=True)
        }
        about = {"name": self.name, "unit": self.unit_name, "role": self.role, "basis": self.basis}
        return about | figures | {"missing": len(values) - len(present)}


@dataclass(frozen=True)
class Table:
    origin: str
    columns: list[Column]
    lines: np.ndarray  # of each row in the file
    blocks: list[int] = field(default_factory=list)  # rows at which a repeat of the table starts
    settings: dict[str, str] = field(default_factory=dict)
    current_limit: float | None = None
    notes: list[str] = field(default_factory=list)

    def has_overflows(self, column: Column) -> bool:
        return any(note.startswith(f"Column {column.position} has overflow marks") for note in self.notes)

    def having(self, role: str) -> list[Column]:
        return [column for column in self.columns if column.role == role]

    def checked(self) -> Table:
        """Add a note for each unit that is not known, and for each time that runs backwards."""
        notes, columns = list(self.notes), []
        for column in self.columns:
            if column.unit and not column.unit.known:
                column = replace(column, basis=UNKNOWN_UNIT)
                ask = f" State it, as in --columns {column.role}={column.position}:UNIT." * bool(column.role)
                garbled = " For Chinese or Japanese, add --encoding." * bool(GARBLED.search(column.name))
                notes.append(
                    f"The unit {quote(column.unit_name)} of {quote(column.name)} is not known; its values are as "
                    f"written.{ask}{garbled}"
                )
            if column.role == "time" and (back := _steps_back(column.written)).size:
                more = f" and {len(back) - 1:,} more" * (len(back) > 1)
                notes.append(
                    f"The time {quote(column.name)} runs backwards, on line {self.lines[back[0]]}{more}."
                )
            columns.append(column)
        return replace(self, columns=columns, notes=list(dict.fromkeys(notes)))

    def frame(self) -> pd.DataFrame:
        frame = pd.DataFrame({column.name: column.values for column in self.columns}, copy=False)
        frame.attrs = {
            "units": {column.name: column.unit_name for column in self.columns},
            "roles": {column.name: column.role for column in self.columns},
            "basis": {column.name: column.basis for column in self.columns},
            "settings": self.settings,
            "notes": self.notes,
        }
        return frame

    def labelled_frame(self) -> pd.DataFrame:
        """Return the table with its units in the names, so that a file of it reads back alike."""
        stems = (re.sub(r"\s*[(\[][^()\[\]]*[)\]]$", "", column.name) for column in self.columns)
        names = [
            column.name
            if not column.unit
            else f"{stem if read_label(column.name)[1] else column.name} ({column.unit.name})"
            for stem, column in zip(stems, self.columns, strict=True)
        ]
        return self.frame().set_axis(names, axis=1)

    def summary(self) -> dict[str, Any]:
        columns = [column.summary() for column in self.columns]
        return {
            "rows": len(self.lines),
            "columns": columns,
            "settings": self.settings,
            "warnings": self.notes,
        }
