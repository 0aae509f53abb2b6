"""Time from stamps, and from parts in several columns: a date, a clock, hours, seconds, their fraction."""

from __future__ import annotations

import itertools
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from devsim.instruments.body import Body
from devsim.instruments.labels import Unit, read_unit
from devsim.instruments.layout import Heading, cell_at
from devsim.instruments.table import Column

_CLOCK = r"(?i)(?<![\d:])(\d+):(\d\d):(\d\d(?:[.,]\d+)?)(?::(\d{3}))?\s*([ap]m)?"
_DATE = r"(?<![\d:])(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4})(?![\d:])"
_DAY = 86400.0
_PARTS = {"day": _DAY, "days": _DAY, "hh": 3600.0, "ss": 1.0}
_FILLER = re.compile(r"time(stamp)?|stamp|t|tv|whole|part|of|a|elapsed|unix|epoch|in")
_FRACTION = re.compile(r"frac(tion(al)?)?|sub(sec(ond)?s?)?")


def join_time(columns: list[Column], body: Body, heading: Heading) -> list[Column]:
    """Replace the parts of a time by their sum, if each is whole and the next finer stays within it."""
    parts = [(size, column) for column in columns if (size := _part_size(column))]
    parts.sort(key=lambda part: (-part[0], _is_fraction(part[1])))
    names = [column.name for _, column in parts]
    terms = [(size, column.written * size) for size, column in parts]
    is_below_clock = parts and _nest([(1.0, np.zeros(1)), *terms]) and not _is_steady(parts)
    if is_below_clock and parts[0][0] <= 1 and (stamps := stamped_time(body, heading, moving=False)):
        terms, names = [(1.0, stamps.written), *terms], [stamps.name, *names]
    if len(terms) < 2 or not _nest(terms):
        return columns
    total = np.sum([values - values[np.isfinite(values).argmax()] for _, values in terms], axis=0)
    joined = Column("time", 0, total, Unit("s"), "time", f"{' + '.join(names)}, since the first row")
    rest = [column for column in columns if not any(column is part for _, part in parts)]
    if any(column.role == "time" for column in rest):  # the file has a whole time of its own
        joined = replace(joined, role="")
    return [joined, *rest]


def stamped_time(body: Body, heading: Heading, moving: bool = True) -> Column | None:
    """Return the seconds since the first time stamp, with the date from the same column or another."""
    for j, cells in body.texts.items():
        if not re.search(_CLOCK, cells.iloc[0]) or (parts := cells.str.extract(_CLOCK))[0].isna().any():
            continue
        hours, minutes, seconds = (parts[k].str.replace(",", ".").astype(float).to_numpy() for k in range(3))
        hours = np.where(parts[4].isna(), hours, hours % 12 + 12 * (parts[4].fillna("").str.lower() == "pm"))
        total = 3600 * hours + 60 * minutes + seconds + parts[3].astype(float).fillna(0).to_numpy() / 1000
        dated = (_days(texts, body) for texts in (cells, *body.texts.values()))
        if (days := next((days for days in dated if days is not None), None)) is None:
            days = np.cumsum(np.diff(total, prepend=total[0]) < -_DAY / 2)  # past midnight
        total = total - total[0] + _DAY * days
        if total.any() or not moving:
            name = cell_at(heading.names, j) or "time"
            return Column(name, j + 1, total, Unit("s"), "time", "since the first time stamp")
    return None


def _days(cells: pd.Series, body: Body) -> np.ndarray | None:
    """Return the days since the first date. Of two orders of day and month, the shorter span is taken."""
    if not re.search(_DATE, cells.iloc[0]) or (parts := cells.str.extract(_DATE))[0].isna().any():
        return None
    text, found = parts[0] + "-" + parts[1] + "-" + parts[2], []
    for order in ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d"):
        if (dates := pd.to_datetime(text, format=order, errors="coerce")).notna().all():
            found.append((dates - dates.iloc[0]).dt.days.to_numpy())
    found.sort(key=np.ptp)
    if len(found) > 1 and not np.array_equal(found[0], found[1]):
        body.notes.append(
            f"In dates such as {cells.iloc[0]}, the order of day and month is assumed, so that they span "
            f"{np.ptp(found[0])} and not {np.ptp(found[1])} days. Write them as year-month-day."
        )
    return found[0] if found else None


def _words(column: Column) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{3})(?=[A-Z])", " ", column.name).lower())


def _is_fraction(column: Column) -> bool:
    return any(map(_FRACTION.fullmatch, _words(column)))


def _is_steady(parts: list[tuple[float, Column]]) -> bool:
    """Is this a time of its own, which happens to end within a second? A part of one starts again."""
    column = parts[0][1]
    return not _is_fraction(column) and "time" in _words(column) and not (np.diff(column.written) < 0).any()


def _part_size(column: Column) -> float | None:
    """Return the unit in seconds of a column whose name says nothing but that it is time."""
    words = [word for word in _words(column) if not (_FILLER.fullmatch(word) or _FRACTION.fullmatch(word))]
    if len(words) > 1 or (column.unit and not (column.unit.known and column.unit.name == "s")):
        return None
    if not words:
        is_part = column.role == "time" or _is_fraction(column)
        return (column.unit.factor if column.unit else 1.0) if is_part else None
    unit = read_unit(words[0], "time")
    return _PARTS.get(words[0]) or (unit.factor if unit and unit.name == "s" else None)


def _nest(terms: list[tuple[float, np.ndarray]]) -> bool:
    """`terms` are each part's unit and its values in seconds, the coarsest first."""
    return all(
        not (coarse % size > 0).any() and not ((fine < 0) | (fine >= size)).any()
        for (size, coarse), (_, fine) in itertools.pairwise(terms)
    )
