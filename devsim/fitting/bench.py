"""The bench that a device was measured on: each file's source, and the parts that its profile lacks."""

from __future__ import annotations

from collections.abc import Iterable

from devsim.analysis.source import on_source
from devsim.fitting.measurement import Measurement
from devsim.physics.bench import OSCILLATOR, TYPICAL, bench_parameters
from devsim.physics.profile import Profile

_LOAD, _CAPACITOR = OSCILLATOR


def bench_parts(profile: Profile, names: Iterable[str]) -> list[str]:
    """Return those of `names` that are parts of a device's bench."""
    device = profile.model.device
    return [name for name in names if device and name in bench_parameters(device)]


def lacking(profile: Profile, names: Iterable[str]) -> list[str]:
    return [name for name in bench_parts(profile, names) if not profile.parameters.get(name)]


def with_parts(profile: Profile, names: Iterable[str]) -> Profile:
    """Put in the parts that are left out, with values to start a search from."""
    added = {name: TYPICAL[name] for name in lacking(profile, names)}
    return profile.replace(**added) if added else profile


def as_oscillator(profile: Profile) -> Profile:
    """An I-V loop sees neither load nor capacitor, but it is through them that a switch's two phases are found."""
    return with_parts(profile, OSCILLATOR).driven_by(None) if lacking(profile, [_CAPACITOR]) else profile


def on_its_source(profile: Profile, data: Measurement) -> Profile:
    """The drive's unit chooses, whether it is stated or recorded."""
    if not profile.model.device:
        return profile
    if data.drive.value is not None:
        return on_source(profile, data.drive)
    for unit in ("V", "A"):
        if any(
            column.unit_name == unit for column in data.drive_columns(profile.driven_by(unit).model.input)
        ):
            return profile.driven_by(unit)
    if data.has("frequency") and data.has("voltage") != data.has("current"):
        return profile.driven_by("V" if data.has("voltage") else "A")
    # With nothing but the device between its leads, it is a source meter that sets the voltage.
    return profile.driven_by("V") if lacking(profile, [_CAPACITOR]) else profile


def needed_to_oscillate(profile: Profile, source_unit: str) -> list[str]:
    return lacking(profile, [_LOAD, _CAPACITOR] if source_unit == "V" else [_CAPACITOR])
