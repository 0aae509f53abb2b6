"""What a device is driven with: straight segments, plus a sine."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from devsim.config.field import Field
from devsim.errors import DevsimError, quote, warn_once

MAX_SEGMENTS = 10_000_000
_FORMS = {
    "step": "FROM:TO:TIME",
    "ramp": "FROM:TO",
    "double_ramp": "FROM:TO[:TO...]",
    "triangle": "LOW:HIGH:PERIOD",
    "pulse": "LOW:HIGH:WIDTH:PERIOD",
    "sine": "OFFSET:AMPLITUDE:FREQUENCY",
}
_OTHER_UNITS = {"TIME": "s", "WIDTH": "s", "PERIOD": "s", "FREQUENCY": "Hz"}


@dataclass(frozen=True)
class Drive:
    segments: np.ndarray  # rows of (start, value there, slope), in SI; the first starts at 0
    sine: tuple[float, float] = (0.0, 0.0)  # amplitude and angular frequency

    def steady_from(self, duration: float) -> float | None:
        """Return when a constant or a step takes its last value; None for a drive that keeps changing."""
        used = self.segments[self.segments[:, 0] < duration]
        return float(used[-1, 0]) if len(used) <= 2 and not used[-1, 2] and not self.sine[0] else None

    def _rows(self, times: Any) -> np.ndarray:
        return self.segments[np.searchsorted(self.segments[:, 0], times, "right") - 1].T

    @property
    def is_constant(self) -> bool:
        return len(self.segments) == 1 and not self.segments[0, 2] and not self.sine[0]

    @property
    def peak(self) -> float:
        """The segments' starting value that is farthest from 0."""
        return float(max(self.segments[:, 1].min(), self.segments[:, 1].max(), key=abs))

    def at(self, time: Any) -> Any:
        start, value, slope = self._rows(time)
        return value + slope * (time - start) + self.sine[0] * np.sin(self.sine[1] * time)

    def with_noise(self, deviation: float, interval: float, duration: float, seed: int) -> Drive:
        """Add Gaussian values, each held for `interval` seconds."""
        ticks = np.arange(_count(duration, interval)) * interval
        noise = np.random.default_rng(seed).normal(0, deviation, len(ticks))
        segments = self.split_at(ticks).segments
        segments[:, 1] += noise[np.searchsorted(ticks, segments[:, 0], "right") - 1]
        return replace(self, segments=segments)

    def split_at(self, times: np.ndarray) -> Drive:
        """Return the same drive with a segment starting at each of `times`, where the solver then ends a step."""
        times = np.union1d(times, self.segments[:, 0])
        start, value, slope = self._rows(times)
        return replace(self, segments=np.column_stack([times, value + slope * (times - start), slope]))


def constant(value: float) -> Drive:
    return Drive(np.array([[0.0, value, 0.0]]))


UNIT_DRIVE = constant(1.0)


def drive_files(field: Field) -> list[Path]:
    """Return the file that a drive names, if it names one."""
    return [field.path()] if isinstance(field.value, str) and os.path.isfile(field.path()) else []


def _count(duration: float, interval: float) -> int:
    if duration / interval > MAX_SEGMENTS:
        raise DevsimError(f"the drive would change over {MAX_SEGMENTS:,} times. Write a shorter duration.")
    return math.ceil(duration / interval)


def read_drive(field: Field, unit: str, duration: float) -> Drive:
    """Read a constant, a form such as "pulse:0V:5V:1us:10us", a CSV file's path, or (times, values) in SI."""
    with field.blame():
        given = field.plain()
        if isinstance(given, list) and len(given) == 2:
            return waveform(*given)
        if drive_files(field):
            return waveform(*_read_columns(field.path(), unit))
        kind, *parts = given.split(":") if isinstance(given, str) else [given]
        if not parts and not str(kind).lower().endswith((".csv", ".txt")):
            return constant(field.quantity(unit))
        written, repeats, _ = _FORMS.get(kind, "").partition("[")
        names = written.split(":")
        names += names[-1:] * (len(parts) - len(names)) if repeats else []
        if kind not in _FORMS or len(parts) != len(names):
            forms = ", ".join(f"{name}:{form}" for name, form in _FORMS.items())
            raise DevsimError(f"got {quote(given)}. Write a constant, an existing file, or one of {forms}.")
        numbers = [
            replace(field, value=part, key=field.key_of(name)).quantity(
                _OTHER_UNITS.get(name, unit), name in _OTHER_UNITS
            )
            for name, part in zip(names, parts, strict=True)
        ]
        return _form(kind, numbers, duration)


def _form(kind: str, numbers: list[float], duration: float) -> Drive:
    first, second, *rest = numbers
    if kind == "step":
        return Drive(np.array([[0, first, 0], [rest[0], second, 0]]))
    if kind == "ramp":
        return Drive(np.array([[0, first, (second - first) / duration]]))
    if kind == "double_ramp":
        return _double_ramp(first, [second, *rest], duration)
    if kind == "triangle":
        halves, slope = np.arange(_count(duration, rest[0] / 2)), (second - first) / (rest[0] / 2)
        falls = halves % 2 == 1
        columns = halves * rest[0] / 2, np.where(falls, second, first), np.where(falls, -slope, slope)
        return Drive(np.column_stack(columns))
    if kind == "sine":
        return Drive(np.array([[0, first, 0]]), (second, 2 * math.pi * rest[0]))
    width, period = rest
    if width >= period:
        raise DevsimError("the pulses overlap. Write a WIDTH below the PERIOD.")
    starts = np.arange(_count(duration, period)) * period
    times = np.column_stack([starts, starts + width]).ravel()
    return Drive(np.column_stack([times, np.tile([second, first], len(starts)), np.zeros_like(times)]))


def _double_ramp(rest: float, turns: list[float], duration: float) -> Drive:
    """Go out to each turning point and back, at one rate throughout, as a source meter's equal steps do."""
    levels = np.array([rest, *(level for turn in turns if turn != rest for level in (turn, rest))])
    if len(levels) == 1:
        return constant(rest)
    travelled = np.append(0, np.cumsum(np.abs(np.diff(levels))))
    return waveform(travelled / travelled[-1] * duration, levels)


def waveform(times: Any, values: Any) -> Drive:
    """Join the points by straight lines, from the first one's time on. A repeated time is a jump."""
    try:
        times, values = np.array([times, values], float)
        gaps = np.diff(times)
    except (ValueError, TypeError):
        raise DevsimError("got no two rows of numbers. Pass (times, values), of one length, in SI.") from None
    if times.ndim != 1 or len(times) < 2 or not np.isfinite([times, values]).all() or (gaps < 0).any():
        raise DevsimError("a waveform needs two or more finite points, with times that never fall. Mend it.")
    slopes = np.append(np.divide(np.diff(values), gaps, out=np.zeros_like(gaps), where=gaps > 0), 0)
    return Drive(np.column_stack([times - times[0], values, slopes]))


def _read_columns(path: Path, unit: str) -> tuple[np.ndarray, np.ndarray]:
    from devsim.instruments.reader import read_table

    table = read_table(path)
    for note in table.notes:
        warn_once(f"{path}: {note}")
    columns = sorted((c for c in table.columns if c.role != "index"), key=lambda c: c.role != "time")
    if len(columns) != 2 or any(
        c.unit and c.unit.name != u for c, u in zip(columns, ("s", unit), strict=True)
    ):
        found = ", ".join(f"{quote(c.name)} in {c.unit_name or 'no unit'}" for c in columns[:6])
        raise DevsimError(f"{path}: got {found}. Write two columns: the time, and the drive in {unit}.")
    return columns[0].values, columns[1].values
