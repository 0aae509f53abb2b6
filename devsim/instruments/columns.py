"""Decide what each column of numbers is, from its heading, its cells and the file's settings."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from devsim.errors import DevsimError
from devsim.instruments import settings as keys
from devsim.instruments.body import Body
from devsim.instruments.cells import is_number
from devsim.instruments.clock import join_time, stamped_time
from devsim.instruments.labels import UNIT_OF, Unit, has_factor, is_channel, read_label, read_unit, unit_under
from devsim.instruments.layout import Heading, cell_at
from devsim.instruments.settings import Settings
from devsim.instruments.table import Column

_STATED = "from the settings"
_MAX_DIVISIONS = 40  # from end to end of an oscilloscope's range, generously


def name_columns(body: Body, heading: Heading, settings: Settings) -> list[Column]:
    columns = [_from_heading(body, heading, j) for j in body.numbers]
    columns = _with_time(join_time(_repeated(columns), body, heading), body, heading, settings)
    time = [column.position - 1 for column in columns if column.role in ("time", "index")]
    stated = settings.units(list(body.numbers), time)
    outright = settings.units(list(body.numbers), time, outright=True)
    completed = []
    for column in columns:
        unit = stated.get(j := column.position - 1)
        # A unit stated for this very column beats its name; one for the whole file may be another's.
        unit = outright.get(j) or (unit if unit and column.role in ("", unit.quantity) else None)
        unit = settings.unit_of(column.name, column.role) or unit
        completed.append(_completed(column, unit, settings, body, alone=len(columns) - len(time) == 1))
    return unique_names(_by_segment(completed, time, settings, body))


def from_label(name: str, position: int, values: np.ndarray, unit_text: str = "") -> Column:
    quantity, unit = read_label(name)
    if unit_text and not is_number(unit_text) and not set(unit_text) <= set("-()[] "):
        if unit_text.lower() == "sequence":
            return Column(name, position, values, None, "index")
        hint = "time" if name == "X" else "temperature" if name == "T" and unit_text[-1:] != "s" else quantity
        if not (unit and has_factor(name) and not unit.known):
            unit = read_unit(unit_text, hint) or unit or Unit(unit_text.strip("()[]"), known=False)
        unit = unit_under(
            name, replace(unit, name=name, known=False) if unit.known and has_factor(name) else unit
        )
    if (
        unit is None
        and quantity in ("", "current")
        and name.lower() in ("x", "id", "i", "")
        and _counts(values)
    ):
        quantity = "index"
    return Column(name, position, values, unit, unit.quantity if unit and unit.known else quantity)


def assume_unit(column: Column) -> Column:
    """Give SI to a column that names a quantity but no unit. A temperature could be on either scale."""
    role = column.role or ("voltage" if is_channel(column.name) else "")
    if column.unit is not None or role not in UNIT_OF or role == "temperature":
        return column
    return replace(column, role=role, unit=Unit(UNIT_OF[role]), basis=f"{UNIT_OF[role]} assumed")


def unique_names(columns: list[Column]) -> list[Column]:
    named: dict[str, Column] = {}
    for column in columns:
        name = stem = column.name or f"column {column.position}"
        repeat = 1
        while name in named:
            name = f"{stem}.{(repeat := repeat + 1)}"
        named[name] = replace(column, name=name)
    return list(named.values())


def _counts(values: np.ndarray) -> bool:
    return len(values) > 2 and values[0] % 1 == 0 and bool((np.diff(values[:1000]) == 1).all())


def _from_heading(body: Body, heading: Heading, j: int) -> Column:
    column = from_label(cell_at(heading.names, j), j + 1, body.numbers[j], cell_at(heading.units, j))
    units = body.cell_units.get(j)
    if units is None and column.unit is None and j + 1 in body.texts:
        spelled = {text: read_unit(text) for text in body.texts[j + 1].unique()[:20] if text}
        above = cell_at(heading.names, j + 1)
        if all(spelled.values()) and (
            (len(spelled) == 1 and not above) or re.search("(?i)unit|einheit", above)
        ):
            units = [spelled.get(text) for text in body.texts[j + 1]]
        elif spelled and column.role and re.search("(?i)unit|einheit", above):
            return replace(
                column, unit=Unit(next(text for text in spelled if not spelled[text]), known=False)
            )
    return column if units is None else _with_cell_units(column, units, body)


def _with_cell_units(column: Column, units: list[Unit | None], body: Body) -> Column:
    base = column.unit or Unit("")
    if column.role == "time":
        units = [replace(unit, name="s") if unit and unit.name == "S" else unit for unit in units]
    names = dict.fromkeys(unit.name for unit in (column.unit, *units) if unit and unit.name)
    if len(names) > 1:
        row = next(i for i, unit in enumerate(units) if unit and unit.name == list(names)[1])
        raise DevsimError(
            f"line {body.lines[row]}, column {column.position}: got a value in {list(names)[1]} among values in "
            f"{next(iter(names))}. Write one quantity in each column."
        )
    factors = [base.factor if not unit else unit.factor * (1 if unit.name else base.factor) for unit in units]
    is_difference = unit_under(column.name, Unit("K", offset=1)) == Unit("K")
    offsets = [0 if is_difference else (unit or base).offset for unit in units]
    unit = Unit(next(iter(names))) if names else None
    role = unit.quantity if unit else column.role
    return replace(column, written=column.written * factors + offsets, unit=unit, role=role)


def _repeated(columns: list[Column]) -> list[Column]:
    """Give cycles that stand side by side the headings of the first, where they have none."""
    headed = [bool(column.name or column.unit) for column in columns]
    period = headed.index(False) if False in headed else 0
    if period < 2 or len(columns) % period:
        return columns
    models = [columns[k % period] for k in range(len(columns))]
    if any(
        has and column.role != model.role for has, column, model in zip(headed, columns, models, strict=True)
    ):
        return columns
    return [
        column
        if has
        else replace(
            model, position=column.position, written=column.written, basis=f"like column {model.position}"
        )
        for has, column, model in zip(headed, columns, models, strict=True)
    ]


def _interval(settings: Settings) -> float | None:
    rate = settings.number(keys.RATE, "Hz")
    return settings.number(keys.INTERVAL, "s") or (1 / rate if rate else None)


def _with_time(columns: list[Column], body: Body, heading: Heading, settings: Settings) -> list[Column]:
    """Find the time among unnamed columns, or build it from a start and an increment, or from time stamps."""
    x_unit, rate = settings.x_unit(), settings.number(keys.RATE, "Hz")
    is_time = x_unit is not None and x_unit.name == "s"
    interval = _interval(settings)
    stated = {"unit": x_unit, "role": x_unit.quantity, "basis": _STATED} if x_unit else {}
    if (x_unit and not is_time) or any(column.role == "time" for column in columns):
        return [replace(c, **stated) if c.role == "time" and c.unit is None else c for c in columns]  # type: ignore[arg-type]

    def ticks(column: Column) -> bool:
        steps = np.diff(column.written[:1000])
        if column.unit or column.role or len(columns) < 2 or not len(steps) or not (steps >= 0).all():
            return False
        return (
            bool(abs(steps.mean() / interval - 1) < 0.01)
            if interval
            else bool(is_time and column is columns[0])
        )

    if found := [column.position for column in columns if ticks(column)]:
        timed = {"role": "time", "unit": x_unit or Unit("s"), "basis": _STATED}
        return [replace(column, **timed) if column.position in found else column for column in columns]  # type: ignore[arg-type]
    index = next((c for c in columns if c.role == "index" and _counts(c.written)), None)
    # In a source meter's file, a bare "Increment" is the sweep's.
    sweeps = not (is_time or index or rate) and any(column.role == "current" for column in columns)
    if interval and interval > 0 and not (sweeps and settings.named("increment")):
        start = settings.number(keys.START, "s") or 0.0
        counts = index.written if index else np.arange(len(body.lines))
        seconds, basis = start + counts * interval, f"{start:g} s + n × {interval:g} s"
        for rows, own in settings.segments(body):
            step = _interval(own) or interval
            if (origin := own.number(keys.START, "s")) is not None or step != interval:
                origin = seconds[rows.start - 1] + interval if origin is None else origin
                passed = counts[rows.start :] - (0 if index else rows.start)
                seconds[rows], interval = origin + passed[: rows.stop - rows.start] * step, step
                basis = "each segment's start + n × its step"
            elif not index:
                seconds[rows] = seconds[rows.start - 1] + interval * np.arange(1, rows.stop - rows.start + 1)
        time = Column("time", 0, seconds, Unit("s"), "time", basis)
        return [time, *(column for column in columns if column is not index)]
    return [stamps, *columns] if (stamps := stamped_time(body, heading)) else columns


def _completed(column: Column, stated: Unit | None, settings: Settings, body: Body, alone: bool) -> Column:
    if column.unit is not None or column.role in ("time", "index"):
        return assume_unit(column)
    if stated:
        if column.role == "temperature" and stated.name in ("C", "F"):
            stated = read_unit(stated.name, "temperature") or stated
        role = stated.quantity if stated.known else column.role
        column = replace(column, unit=unit_under(column.name, stated), role=role, basis=_STATED)
    # Numbers that would not fit the screen are in another unit than volts, or are a converter's counts.
    division = settings.number(keys.VOLTS_PER_DIVISION, "V") if alone else None
    if division and column.role in ("", "voltage"):
        is_counts = len(body.numbers) == 1 and not (column.written % 1).any()
        swing = np.nanmax(column.written) - np.nanmin(column.written)
        if (column.unit is None or is_counts) and swing > _MAX_DIVISIONS * division:
            body.notes.append(
                f"Column {column.position} spans {swing:g}, too much for volts at {division:g} V a division."
            )
            return replace(
                column, unit=Unit("counts" if is_counts else "?", known=False), role="voltage", basis=""
            )
    return assume_unit(column)


def _by_segment(columns: list[Column], time: list[int], settings: Settings, body: Body) -> list[Column]:
    """Convert the segments whose own header states another unit than the first."""
    stated = [k for k, column in enumerate(columns) if column.basis == _STATED and column.role != "time"]
    usual = settings.units(list(body.numbers), time)
    for rows, own in settings.segments(body) if stated else ():
        units = own.units(list(body.numbers), time)
        for k in stated:
            column = columns[k]
            first, unit = column.unit, unit_under(column.name, units.get(column.position - 1))
            if not first or not unit or units[column.position - 1] == usual.get(column.position - 1):
                continue
            if unit.name != first.name:
                raise DevsimError(
                    f"line {body.lines[rows.start]}, column {column.position}: got values in {unit.name} after "
                    f"values in {first.name}. Put each measurement in a file of its own."
                )
            written = column.written.copy()
            written[rows] = (written[rows] * unit.factor + unit.offset - first.offset) / first.factor
            columns[k] = replace(column, written=written)
    return columns
