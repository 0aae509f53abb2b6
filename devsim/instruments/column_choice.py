"""Apply `--columns`: the user's say in which column is what."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from devsim.config.units import parse_quantity
from devsim.errors import DevsimError, quote, suggest
from devsim.instruments.labels import Unit, read_unit, unit_under
from devsim.instruments.table import ROLES, Column, Table


def with_roles(table: Table, choice: str | Mapping[str, Any] | None) -> Table:
    """Apply such as "time=1:ms,voltage=CH2,current=CH3:50ohm", or a role for each column in turn."""
    if not choice:
        return table
    if isinstance(choice, str):
        items = [item.strip() for item in re.split(r",(?![^()\[\]]*[)\]])", choice)]
        pairs = [
            item.partition("=")[::2] if "=" in item else _in_turn(table, k, item)
            for k, item in enumerate(items)
        ]
    else:
        pairs = [(role, str(text)) for role, text in choice.items()]
    taken = [
        _assigned(table, role.strip(), text.strip()) for role, text in pairs if role.strip() not in ("", "-")
    ]
    by_name = {column.name: column for column in taken}
    if len(by_name) < len(taken):
        raise DevsimError(f"--columns: got {quote(choice)}, which takes a column twice. Give each one role.")
    roles = {column.role for column in taken}
    columns = [by_name.get(c.name, replace(c, role="") if c.role in roles else c) for c in table.columns]
    return replace(table, columns=columns)


def _in_turn(table: Table, index: int, item: str) -> tuple[str, str]:
    if index >= len(table.columns):
        raise DevsimError(
            f"--columns: got {quote(item)}, but the file has only {len(table.columns)} columns."
        )
    role, colon, unit = item.partition(":")
    return role, table.columns[index].name + colon + unit


def _find(table: Table, text: str) -> Column | None:
    for same in (
        lambda column: column.name == text,
        lambda column: re.sub(r"\s*[(\[].*", "", column.name).lower() == text.lower(),
        lambda column: str(column.position) == text,
    ):
        if len(found := list(filter(same, table.columns))) == 1:
            return found[0]
    return None


def _assigned(table: Table, role: str, text: str) -> Column:
    if role not in ROLES:
        raise DevsimError(f"--columns: {quote(role)} is not a role. {suggest(role, ROLES)}")
    name, _, written = (text, "", "") if _find(table, text) or ":" not in text else text.rpartition(":")
    if (column := _find(table, name)) is None:
        options = suggest(name, [column.name for column in table.columns])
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
        resistor = f", or the resistor that it was read across: current={name}:50ohm" * (role == "current")
        raise DevsimError(
            f"--columns: {quote(column.name)} is in {unit.name}, which is no {role}. "
            f"Write its true unit, as in {role}={name}:{ROLES[role]}{resistor}."
        )
    return replace(column, role=role, unit=unit_under(column.name, unit), basis=basis)
