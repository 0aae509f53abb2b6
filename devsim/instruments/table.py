"""A measurement as columns in SI, and the user's say in which column is what."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from devsim.config.units import parse_quantity
from devsim.errors import DevsimError, quote, suggest
from devsim.instruments.labels import GARBLED, UNIT_OF, Unit, read_label, read_unit, unit_under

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

    def chosen(self, choice: str | Mapping[str, Any] | None) -> Table:
        """Apply such as "time=1:ms,voltage=CH2,current=CH3:50ohm", or a role for each column in turn."""
        if not choice:
            return self
        if isinstance(choice, str):
            items = [item.strip() for item in re.split(r",(?![^()\[\]]*[)\]])", choice)]
            pairs = [
                item.partition("=")[::2] if "=" in item else self._in_turn(k, item)
                for k, item in enumerate(items)
            ]
        else:
            pairs = [(role, str(text)) for role, text in choice.items()]
        taken = [
            self._assigned(role.strip(), text.strip())
            for role, text in pairs
            if role.strip() not in ("", "-")
        ]
        by_name = {column.name: column for column in taken}
        if len(by_name) < len(taken):
            raise DevsimError(
                f"--columns: got {quote(choice)}, which takes a column twice. Give each one role."
            )
        roles = {column.role for column in taken}
        columns = [by_name.get(c.name, replace(c, role="") if c.role in roles else c) for c in self.columns]
        return replace(self, columns=columns)

    def _in_turn(self, index: int, item: str) -> tuple[str, str]:
        if index >= len(self.columns):
            raise DevsimError(
                f"--columns: got {quote(item)}, but the file has only {len(self.columns)} columns."
            )
        role, colon, unit = item.partition(":")
        return role, self.columns[index].name + colon + unit

    def _find(self, text: str) -> Column | None:
        for same in (
            lambda column: column.name == text,
            lambda column: re.sub(r"\s*[(\[].*", "", column.name).lower() == text.lower(),
            lambda column: str(column.position) == text,
        ):
            if len(found := list(filter(same, self.columns))) == 1:
                return found[0]
        return None

    def _assigned(self, role: str, text: str) -> Column:
        if role not in ROLES:
            raise DevsimError(f"--columns: {quote(role)} is not a role. {suggest(role, ROLES)}")
        name, _, written = (text, "", "") if self._find(text) or ":" not in text else text.rpartition(":")
        if (column := self._find(name)) is None:
            options = suggest(name, [column.name for column in self.columns])
            raise DevsimError(
                f"--columns: no column is called {quote(name)}. {options} Or write its number, from 1."
            )
        unit, basis = column.unit, "as asked"
        if role == "current" and re.match(r"[\d.]", written):
            ohms = parse_quantity(written, "ohm")
            if not ohms or (unit and unit.name != "V"):
                raise DevsimError(
                    f"--columns: got {quote(text)}. Write a column in volts, and a resistor other than 0."
                )
            unit, basis = Unit("A", (unit.factor if unit else 1) / ohms), f"as asked, across {written}"
        elif written and (unit := read_unit(written, role)) is None:
            raise DevsimError(f"--columns: {quote(written)} is not a unit. Write such as {role}={name}:mV.")
        if ROLES[role] and not written and unit and not unit.known:
            raise DevsimError(
                f"--columns: the unit {quote(unit.name)} of {quote(column.name)} is not known. "
                f"State it, as in {role}={name}:{ROLES[role]}."
            )
        if ROLES[role] and not written and (unit is None or column.basis == f"{ROLES[role]} assumed"):
            unit, basis = Unit(ROLES[role]), f"as asked, {ROLES[role]} assumed"
        if ROLES[role] and unit and unit.name != ROLES[role]:
            resistor = f", or the resistor that it was read across: current={name}:50ohm" * (
                role == "current"
            )
            raise DevsimError(
                f"--columns: {quote(column.name)} is in {unit.name}, which is no {role}. "
                f"Write its true unit, as in {role}={name}:{ROLES[role]}{resistor}."
            )
        return replace(column, role=role, unit=unit_under(column.name, unit), basis=basis)
