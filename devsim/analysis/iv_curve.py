"""A device's I-V curve."""

from __future__ import annotations

import contextlib
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from devsim.analysis.commands import iv
from devsim.analysis.load_line import load_line
from devsim.analysis.source import stated_unit
from devsim.analysis.source_meter import DWELLS, Readings, SourceMeter
from devsim.analysis.switching_points import SwitchingPoint, switching_points, threshold_and_hold
from devsim.config.field import Field
from devsim.config.options import with_defaults
from devsim.config.ranges import read_values
from devsim.config.units import format_quantity
from devsim.errors import DevsimError, warn_once
from devsim.physics.bench import SOURCES
from devsim.physics.profile import Profile

if TYPE_CHECKING:
    import pandas as pd

MAX_VALUES = 200_000
_QUICK = 1e-3  # seconds: a device that settles sooner shows the same curve on any source meter


@dataclass(frozen=True, eq=False)
class Curve:
    profile: Profile
    columns: dict[str, np.ndarray]
    summary: dict[str, Any]

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        frame = pd.DataFrame(self.columns)
        frame.attrs.update(self.summary)
        return frame


def curve_from(profile: Profile, settings: Field) -> Curve:
    """`iv`, for arguments that know their place in a file."""
    given = with_defaults(iv, settings).get
    source, levels = _read_levels(settings)
    time = None if given("time").value is None else _read_time(given("time"), len(levels))
    compliance = None
    if given("compliance").value is not None:
        compliance = given("compliance").quantity("A" if source == "voltage" else "V", positive=True)
    profile, values = (
        profile.driven_by(stated_unit(given("drive")) or profile.model.input_unit),
        profile.parameters,
    )
    with Field(None, f"profile {profile.name!r}").blame():
        meter = SourceMeter(profile.model, source, compliance)
        if time is None:
            readings, points = meter.settle(values, levels), switching_points(meter, values, levels)
        else:
            readings, points = meter.follow(values, levels, time), []
            with contextlib.suppress(DevsimError):  # a device with memory need not have a settled curve
                if _agree(readings, meter.settle(values, levels)):
                    points = switching_points(meter, values, levels)

    limited, notes = meter.is_limited(readings), _doubts(readings, source)
    for note in notes:
        warn_once(note, key=(note, profile))
    columns = {"voltage": readings.voltage, "current": readings.current}
    columns[source] = np.where(limited, columns[source], levels)  # free of the solver's rounding
    columns |= {"source": levels} | ({} if time is None else {"time": time})
    columns |= {"limited": limited.astype(int), "oscillating": readings.oscillating.astype(int)}
    for name, states in zip(meter.variables, readings.states.T, strict=True):
        if name != meter.device.input:
            columns[f"state.{name}" if name in columns else name] = np.where(
                readings.oscillating, np.nan, states
            )
    summary: dict[str, Any] = {
        **threshold_and_hold(points),
        "switching_points": [asdict(point) for point in points],
        "source": source,
        "points": len(levels),
        "compliance": compliance,
        "limited": int(limited.sum()),
        "oscillating": int(readings.oscillating.sum()),
        "duration": None if time is None else float(time[-1] - time[0]),
        "load_line": _load_line(profile, given("drive"), readings, points),
        "warnings": notes,
    }
    return Curve(profile, columns, summary)


def _read_levels(settings: Field) -> tuple[str, np.ndarray]:
    stated = [key for key in ("range", *SOURCES) if settings.get(key).value is not None]
    if len(stated) != 1:
        raise settings.error(
            f"got {' and '.join(stated) or 'no values'}. Give one of range, voltage and current, such as 0V:4V:201."
        )
    field, source = settings.get(stated[0]), stated[0]
    if source == "range":
        source = {unit: name for name, unit in SOURCES.items()}.get(stated_unit(field) or "", "")
        if not source:
            raise field.wrong("volts or amperes, as in 0V:4V:201 or 0A:1mA:201")
    levels = read_values(field, SOURCES[source])
    if settings.get("loop", False).flag():
        levels = np.append(levels, levels[-2::-1])
    if len(levels) > MAX_VALUES:
        raise field.error(f"got {len(levels):,} values. Write at most {MAX_VALUES:,}.")
    return source, levels


def _read_time(field: Field, count: int) -> np.ndarray:
    time = read_values(field, "s") if np.ndim(field.value) or isinstance(field.value, str) else None
    if time is None or len(time) == 1:
        time = np.linspace(0, field.quantity("s", positive=True) if time is None else time[0], count)
    if len(time) != count:
        raise field.error(
            f"got {len(time):,} times for {count:,} values. Write one for each, or the duration of the whole sweep."
        )
    if count < 2 or (np.diff(time) <= 0).any():
        raise field.error("the times do not rise. Write two or more, each later than the one before.")
    return time


def _agree(followed: Readings, settled: Readings) -> bool:
    """Is the sweep so slow that the settled curve's jumps and folds are its own? It may lag at a jump."""
    differs = ~np.isclose(
        [followed.voltage, followed.current], [settled.voltage, settled.current], 0.01, 1e-18
    )
    rows = differs[0] | differs[1]
    return rows.mean() <= 0.05 and not (rows[1:] & rows[:-1]).any()


def _doubts(readings: Readings, source: str) -> list[str]:
    notes = []
    if (cycling := readings.source[readings.oscillating]).size:
        low, high = (format_quantity(end, SOURCES[source]) for end in (cycling.min(), cycling.max()))
        unknown = np.isnan(readings.voltage + readings.current).any()
        notes.append(
            f"The device has no steady state at {len(cycling):,} of the values, from {low} to {high}: it oscillates. "
            "Those rows are marked 'oscillating', and hold the mean that a meter would show"
            + (", or NaN where that depends on the leads." if unknown else ".")
        )
    if (slowest := readings.settling_time.max()) > _QUICK:
        takes = f"up to {format_quantity(slowest, 's', 2)}"
        takes = f"over {format_quantity(DWELLS[-1] / 2, 's')}" if slowest > DWELLS[-1] / 2 else takes
        notes.append(
            f"The curve depends on the dwell: the device takes {takes} to settle at a value, and this is the limit "
            "of a slow sweep. Give the sweep's time to follow its memory."
        )
    return notes


def _load_line(
    profile: Profile, drive: Field, readings: Readings, points: list[SwitchingPoint]
) -> dict[str, Any] | None:
    """Without a drive, the line passes midway between threshold and hold, or else through the farthest reading."""
    line = load_line(profile)
    if drive.value is not None:
        if not line:
            raise drive.error("this model has no straight load line. Leave the drive out.")
        return asdict(line) | {"drive": drive.quantity(line.unit)}
    if not line or not (line.per_volt and line.per_ampere):
        return None
    chosen = threshold_and_hold(points).values()
    aims = [(point.voltage, point.current) for point in points if point.voltage in chosen]
    if len(aims) == 2 and aims[0][0] * aims[1][0] < 0:
        aims = [max(aims)]
    if not aims:
        row = np.argmax(np.nan_to_num(abs(readings.voltage)))
        aims = [(readings.voltage[row], readings.current[row])]
    level = float(f"{np.mean([line.drive_through(*aim) for aim in aims]):.3g}")
    return asdict(line) | {"drive": level} if np.isfinite(level) else None
