"""One file of a fit: its columns, its drive and its own bench values."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

import numpy as np

from devsim.config.field import Field
from devsim.errors import DevsimError, quote
from devsim.fitting.instrument import Instrument
from devsim.instruments.body import listed
from devsim.instruments.table import ROLES, Column, Table


@dataclass
class Measurement:
    name: str
    table: Table
    drive: Field  # its value is None if none was given
    bench: dict[str, float]  # parameters that hold for this file alone
    drop_missing: bool
    warnings: list[str] = field(default_factory=list)
    instrument: Instrument = field(default_factory=Instrument)
    taken: dict[str, str] = field(default_factory=dict)  # the role of each column that was used
    dropped: int = 0

    def has(self, *roles: str) -> bool:
        return all(self.table.having(role) for role in roles)

    def assume(self, column: Column, role: str, why: str = "") -> None:
        """Give a column a role that the file does not state. `why` is for a warning, unless it could be no other."""
        columns = [replace(c, role=role) if c is column else c for c in self.table.columns]
        self.table = replace(self.table, columns=columns)
        if why:
            self.warnings.append(
                f"{quote(column.name)} is taken as the {role}, {why}. If it is not, write --columns."
            )

    def assumptions(self) -> list[str]:
        """Return a warning about the columns that were used in a unit which the file does not state."""
        assumed = []
        for column in (column for column in self.table.columns if column.name in self.taken):
            if "assumed" in column.basis or column.basis.startswith("like"):
                assumed.append(f"{column.name!r} ({column.basis})")
            elif column.unit is None and ROLES.get(column.role):
                assumed.append(f"{column.name!r} ({ROLES[column.role]} assumed)")
        more = f" and {len(assumed) - 6} more" * (len(assumed) > 6)
        return [f"The file gives no unit for {', '.join(assumed[:6])}{more}."] * bool(assumed)

    def drive_columns(self, input_name: str) -> list[Column]:
        """Return those that are said to hold the drive, or else are named after it."""
        if self.has("drive") or input_name.lower() in ("v", "i"):
            return self.table.having("drive")
        names = {"drive", input_name.lower().replace("_", "")}
        return [
            column
            for column in self.table.columns
            if re.sub(r"[\s_]|[(\[].*", "", column.name.lower()) in names
            and not column.basis.startswith("as asked")
        ]

    def column(self, role: str) -> Column:
        found = self.table.having(role)
        if len(found) > 1 and all(np.array_equal(c.values, found[0].values, equal_nan=True) for c in found):
            return found[0]
        if len(found) != 1:
            names = ", ".join(quote(column.name) for column in (found or self.table.columns)[:8])
            problem = (
                f"{names} could each be the {role}" if found else f"none of {names} is known to be the {role}"
            )
            example = (found or self.table.columns)[-1].name
            raise DevsimError(f"{problem}. Say which is what, as in --columns '{role}={example}'.")
        return found[0]

    def take(self, *roles: str) -> list[np.ndarray]:
        return self.rows_of(*map(self.column, roles))

    def rows_of(self, *columns: Column, ragged: bool = False, overflows: bool = False) -> list[np.ndarray]:
        """Return the columns' whole rows, in SI. `ragged` ones may end before the table does.

        With `overflows`, a cell that the instrument marked as beyond its range stays, as NaN.
        """
        for column in columns:
            if column.unit and not column.unit.known:
                raise DevsimError(
                    f"the unit {quote(column.unit.name)} of {quote(column.name)} is not known. "
                    f"State it, as in --columns '{column.role}={column.name}:UNIT'."
                )
            self.taken[column.name] = column.role
        table = np.array([column.values for column in columns])
        if ragged:
            table = table[:, : np.flatnonzero(np.isfinite(table).any(0)).max(initial=0) + 1]
        marked = [overflows and self.table.has_overflows(column) for column in columns]
        whole = np.isfinite(table[~np.array(marked)]).all(0)
        if not whole.all():
            where = listed(self.table.lines[: len(whole)][~whole], 20)
            if not self.drop_missing:
                raise DevsimError(
                    f"{where}: got an empty, NaN or overflowed cell. Mend it, or add --drop-missing."
                )
            self.dropped += int((~whole).sum())
            self.warnings.append(f"{(~whole).sum():,} rows with missing cells were dropped: {where}.")
        if whole.sum() < 4:
            raise DevsimError(f"got {whole.sum()} whole rows. Measure more points.")
        return list(table[:, whole])

    def in_time(self, *roles: str) -> list[np.ndarray]:
        """Return the time and these columns, having checked that the time runs on."""
        time, *columns = self.take("time", *roles)
        if (back := np.flatnonzero(np.diff(time) < 0)).size or time[0] == time[-1]:
            where = f"after row {back[0] + 1}" if back.size else "nowhere: it stands still"
            raise DevsimError(f"the time goes back {where}. Put each capture in a file of its own.")
        return [time, *columns]

    def unclipped(self, role: str, values: np.ndarray) -> np.ndarray:
        """Return which samples are not piled up at an end of the range, and warn of those that are."""
        levels, counts = np.unique(values, return_counts=True)
        valid = np.ones(len(values), bool)
        for end, beside in ((0, slice(1, 4)), (-1, slice(-4, -1))):
            if len(levels) > 8 and counts[end] > max(4, 4 * counts[beside].max(), 0.004 * len(values)):
                valid &= values != levels[end]
        if not valid.all():
            self.warnings.append(
                f"The {role} is clipped: {1 - valid.mean():.1%} of its samples lie at an end of its range, and are "
                "left out. Measure again with a wider range."
            )
        return valid
