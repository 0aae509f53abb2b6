"""Choose the variables that make a table, and name its columns by the rules for text files."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from devsim.errors import DevsimError, quote
from devsim.instruments.binary.contents import Axis, Contents, Damaged, Variable, check_size
from devsim.instruments.binary.stated import as_settings, assumes_seconds, label_of, shared_settings, unit_of
from devsim.instruments.body import Body, blank_overflows
from devsim.instruments.columns import name_columns, unique_names
from devsim.instruments.labels import Unit, read_label, read_unit
from devsim.instruments.layout import Heading
from devsim.instruments.settings import LIMIT
from devsim.instruments.table import Column, Table

_MAX_COLUMNS = 5000
_LISTED = 12


@dataclass(frozen=True)
class _Choice:
    """Variables of one length and one axis."""

    name: str  # for --sheet
    rows: int
    variables: list[Variable]


@dataclass(frozen=True)
class _Series:
    name: str
    label: str  # the part of the name that may tell a role or a unit
    unit: str
    values: np.ndarray


def table_in(contents: Contents, origin: str, sheet: str | None) -> Table:
    choices = _choices(contents.variables)
    if not choices:
        skipped = f", only {_names(contents.skipped)}" * bool(contents.skipped)
        raise DevsimError(
            f"it holds no vector or matrix of numbers{skipped}. Save each quantity as a plain array."
        )
    notes: list[str] = []
    if sheet is None:
        choice = _longest(choices, "it holds")
        if others := [other for other in choices if other is not choice]:
            notes.append(f"{_listing([choice])} was read, and not {_listing(others)}; choose with --sheet.")
        if contents.skipped:
            notes.append(f"Left out, as no vector or matrix of numbers: {_names(contents.skipped)}.")
    else:
        choice = _asked(sheet, choices, contents.variables)
    check_size(sum(8 * math.prod(variable.shape) for variable in choice.variables))
    if sum(math.prod(variable.shape) for variable in choice.variables) > _MAX_COLUMNS * choice.rows:
        raise DevsimError(f"it has over {_MAX_COLUMNS:,} columns. Name fewer variables with --sheet.")
    series = [one for variable in choice.variables for one in _series(variable, choice, contents, notes)]
    return _table(origin, series, choice, contents, notes)


def _choices(variables: list[Variable]) -> list[_Choice]:
    groups: dict[str, list[Variable]] = defaultdict(list)
    for variable in variables:
        groups[variable.group].append(variable)
    return [choice for group, members in groups.items() for choice in _alike(members, group)]


def _alike(variables: list[Variable], group: str = "") -> list[_Choice]:
    """Sort by length. A matrix runs along the side that a vector shares, or else along its longer one."""
    lengths = {variable.sides[0] for variable in variables if len(variable.sides) == 1}
    alike: dict[tuple[int, Axis | None], list[Variable]] = defaultdict(list)
    for variable in variables:
        shared = [side for side in variable.sides if side in lengths and side > 4]
        rows = max(shared or variable.sides)
        alike[rows, variable.axis].append(variable)
    return [
        _Choice(group if group and len(alike) == 1 else ",".join(v.path for v in members), rows, members)
        for (rows, _), members in alike.items()
    ]


def _longest(choices: list[_Choice], lead: str) -> _Choice:
    longest = max(choices, key=lambda choice: choice.rows)
    if sum(2 * choice.rows >= longest.rows for choice in choices) > 1:
        raise DevsimError(f"{lead} several tables: {_listing(choices)}. Choose one with --sheet.")
    return longest


def _asked(sheet: str, choices: list[_Choice], variables: list[Variable]) -> _Choice:
    """Return a table by its name, or make one of groups and variables that are named between commas."""
    if named := [choice for choice in choices if choice.name == sheet]:
        return named[0]

    def called(text: str) -> list[Variable]:
        text = text.strip().strip("/")
        for name in (text, text.replace(".", "/")):  # as MATLAB writes a struct's field
            if found := [v for v in variables if name in (v.path, v.group)]:
                return found
        return []

    def within_one_group(names: list[str]) -> list[list[Variable]]:
        tables = [{v.name: v for v in choice.variables} for choice in choices]
        having = [table for table in tables if table.keys() >= set(names)]
        return [[having[0][name]] for name in names] if len(having) == 1 else [[]]

    names = [sheet] if called(sheet) else [text.strip() for text in re.split(r",(?![^()]*\))", sheet)]
    parts = [called(name) for name in names]
    parts = parts if all(parts) else within_one_group(names)
    if not all(parts):
        raise DevsimError(
            f"--sheet: got {quote(sheet)}. Write one of {_listing(choices)}, or variables between commas."
        )
    found = _alike([variable for part in parts for variable in part])
    if len(found) > 1:
        raise DevsimError(
            f"--sheet: got {quote(sheet)}, whose variables differ in length or in time: {_listing(found)}. "
            "Choose one of these."
        )
    return found[0]


def _names(names: list[str]) -> str:
    return ", ".join(map(quote, names[:_LISTED])) + f" and {len(names) - _LISTED:,} more" * (
        len(names) > _LISTED
    )


def _listing(choices: list[_Choice]) -> str:
    shown = ", ".join(f"{quote(choice.name, 200)} ({choice.rows:,} rows)" for choice in choices[:_LISTED])
    return shown + f" and {len(choices) - _LISTED:,} more" * (len(choices) > _LISTED)


def _series(variable: Variable, choice: _Choice, contents: Contents, notes: list[str]) -> list[_Series]:
    values, label = np.asarray(variable.load()), label_of(variable)
    name = label if all(other.group == variable.group for other in choice.variables) else variable.path
    unit = unit_of(variable, choice.variables, contents)
    if values.size != math.prod(variable.shape):
        raise Damaged(f"{quote(variable.path)} lacks values")
    values = values.reshape(variable.sides)
    if values.dtype.kind in "Mm":
        since = values - values.flat[0] if values.dtype.kind == "M" else values
        values, unit = since / np.timedelta64(1, "s"), "s"
    if values.ndim == 1:
        found = [_Series(name, label, unit, values)]
    else:
        if len(values) != choice.rows:
            notes.append(
                f"Each of the {len(values):,} rows of {quote(name or 'the array')} is taken as a column."
            )
            values = values.T
        # A narrow matrix on its own, or one called IV, holds several quantities, whatever its name says.
        mixed = (len(choice.variables) == 1 and values.shape[1] < 4) or re.search(
            r"IV|VI|(?i:^iv|^vi$)", label
        )
        found = [
            _Series(f"{name or 'column'} {k + 1}", "" if mixed else label, unit, column)
            for k, column in enumerate(values.T)
        ]
    return [part for one in found for part in _real(one)]


def _real(series: _Series) -> list[_Series]:
    values = series.values
    parts = (
        {" real": values.real, " imaginary": values.imag} if np.iscomplex(values).any() else {"": values.real}
    )
    with np.errstate(invalid="ignore"):  # about signalling NaNs
        return [
            replace(series, name=series.name + end, values=part.astype(float)) for end, part in parts.items()
        ]


def _table(
    origin: str, series: list[_Series], choice: _Choice, contents: Contents, notes: list[str]
) -> Table:
    body = Body(np.arange(choice.rows) + 1, ".", {j: one.values for j, one in enumerate(series)})
    blank_overflows(body)
    heading = Heading(tuple(one.label for one in series), tuple(one.unit for one in series))
    stated = shared_settings(contents, choice.variables)
    axis = choice.variables[0].axis
    # A stored axis leaves nothing to be built from the settings.
    settings = as_settings({} if axis else stated)
    doubt = ", s assumed" * assumes_seconds(settings)
    columns = [
        replace(column, name=series[column.position - 1].name)
        if column.position
        else replace(column, basis=column.basis + doubt)
        for column in name_columns(body, heading, settings)
    ]
    if axis and not any(column.role == "time" for column in columns):
        columns.insert(0, _axis_column(axis, choice.rows, notes))
    limit = as_settings(stated).number(LIMIT, "A")
    return Table(
        origin, unique_names(columns), body.lines, [], stated, limit, contents.notes + notes + body.notes
    )


def _axis_column(axis: Axis, rows: int, notes: list[str]) -> Column:
    if not (math.isfinite(axis.start) and 0 < axis.step < math.inf):
        raise Damaged(f"its axis starts at {axis.start:g} and steps by {axis.step:g}")
    quantity, unit = read_label(axis.name or "time")
    if axis.unit:
        unit = read_unit(axis.unit, quantity) or Unit(axis.unit, known=False)
    basis = f"{axis.start:g} + n × {axis.step:g} {axis.unit}".strip()
    if unit is None and quantity == "time":
        unit, basis = Unit("s"), f"{basis}, s assumed"
    role = unit.quantity if unit else ""
    if role == "time" and axis.step == 1:
        notes.append("The time steps by exactly 1, which is also what is stored when the rate is not known.")
    return Column(axis.name or role or "x", 0, axis.start + axis.step * np.arange(rows), unit, role, basis)
