"""Decide what each column of numbers is, from its heading, its cells and the file's settings."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from devsim.errors import DevsimError, quote
from devsim.instruments import settings as keys
from devsim.instruments.body import Body
from devsim.instruments.cells import clock_seconds, is_number
from devsim.instruments.labels import UNIT_OF, Unit, is_channel, read_label, read_unit
from devsim.instruments.layout import Heading, cell_at
from devsim.instruments.settings import Settings
from devsim.instruments.table import Column

_MAX_DIVISIONS = 40  # from end to end of an oscilloscope's range, generously


def name_columns(body: Body, heading: Heading, settings: Settings) -> list[Column]:
    columns = [_from_heading(body, heading, j) for j in body.numbers]
    columns = _with_time(_repeated(columns), body, heading, settings)
    time = [column.position - 1 for column in columns if column.role in ("time", "index")]
    stated = settings.units(list(body.numbers), time)
    columns = [_completed(column, stated.get(column.position - 1), settings, body) for column in columns]
    return unique_names(columns)


def from_label(name: str, position: int, values: np.ndarray, unit_text: str = "") -> Column:
    quantity, unit = read_label(name)
    if unit_text and not is_number(unit_text) and not set(unit_text) <= set("-()[] "):
        if unit_text.lower() == "sequence":
            return Column(name, position, values, None, "index")
        hint = "time" if name == "X" else "temperature" if name == "T" and unit_text[-1:] != "s" else quantity
        unit = read_unit(unit_text, hint) or unit or Unit(unit_text.strip("()[]"), known=False)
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
        if all(spelled.values()) and (len(spelled) == 1 or "unit" in cell_at(heading.names, j + 1).lower()):
            units = [spelled.get(text) for text in body.texts[j + 1]]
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
    offsets = [(unit or base).offset for unit in units]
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


def _with_time(columns: list[Column], body: Body, heading: Heading, settings: Settings) -> list[Column]:
    """Find the time among unnamed columns, or build it from a start and an increment, or from time stamps."""
    x_unit, rate = settings.x_unit(), settings.number(keys.RATE, "Hz")
    is_time = x_unit is not None and x_unit.name == "s"
    interval = settings.number(keys.INTERVAL, "s") or (1 / rate if rate else None)
    stated = {"unit": x_unit, "role": x_unit.quantity, "basis": "from the settings"} if x_unit else {}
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
        timed = {"role": "time", "unit": x_unit or Unit("s"), "basis": "from the settings"}
        return [replace(column, **timed) if column.position in found else column for column in columns]  # type: ignore[arg-type]
    index = next((c for c in columns if c.role == "index" and _counts(c.written)), None)
    # In a source meter's file, a bare "Increment" is the sweep's.
    sweeps = not (is_time or index or rate) and any(column.role == "current" for column in columns)
    if interval and interval > 0 and not (sweeps and settings.named("increment")):
        start = settings.number(keys.START, "s") or 0.0
        counts = index.written if index else np.arange(len(body.lines))
        time = Column(
            "time", 0, start + counts * interval, Unit("s"), "time", f"{start:g} s + n × {interval:g} s"
        )
        return [time, *(column for column in columns if column is not index)]
    for j, cells in body.texts.items():
        if (seconds := clock_seconds(cells)) is not None:
            name = cell_at(heading.names, j) or "time"
            return [Column(name, j + 1, seconds, Unit("s"), "time", "since the first time stamp"), *columns]
    return columns


def _completed(column: Column, stated: Unit | None, settings: Settings, body: Body) -> Column:
    if column.unit is not None or column.role in ("time", "index"):
        if column.unit and not column.unit.known:
            body.notes.append(
                f"The unit {quote(column.unit.name)} of {quote(column.name)} is not known; its values are as written."
            )
        return assume_unit(column)
    if stated and column.role in ("", stated.quantity):
        column = replace(column, unit=stated, role=stated.quantity, basis="from the settings")
    division = settings.number(keys.VOLTS_PER_DIVISION, "V")
    swing = np.nanmax(column.written) - np.nanmin(column.written) if division else 0
    if division and column.unit is None and column.role in ("", "voltage") and settings.named("volt ?base"):
        factor = next((f for f in (1.0, 1e-3) if swing * f <= _MAX_DIVISIONS * division), 1e-6)
        basis = (
            f"{'mV' if factor == 1e-3 else 'uV' if factor < 1 else 'V'} assumed, at {division:g} V a division"
        )
        return replace(column, unit=Unit("V", factor), role="voltage", basis=basis)
    if (
        division
        and len(body.numbers) == 1
        and swing > _MAX_DIVISIONS * division
        and not (column.written % 1).any()
    ):
        body.notes.append(
            f"Column {column.position} seems to hold a converter's counts, not volts. Export it with units."
        )
        return replace(column, unit=Unit("counts", known=False), role="voltage", basis="")
    return assume_unit(column)
