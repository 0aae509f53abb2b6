"""Let the unit of a drive choose the source that a device is put on."""

from __future__ import annotations

import contextlib
import re

from devsim.config.field import Field
from devsim.config.units import parse_quantity
from devsim.errors import DevsimError, warn_once
from devsim.physics.profile import Profile
from devsim.solver.drive import Drive, constant, drive_files, read_drive

_UNITS = ("V", "A")


def stated_unit(*drives: Field) -> str | None:
    """Return "V" or "A" if a drive, or a list or range of them, says so."""
    for drive in drives:
        for path in drive_files(drive):
            from devsim.instruments.reader import read_table

            with drive.blame():
                return next((c.unit_name for c in read_table(path).columns if c.unit_name in _UNITS), None)
        for text in (item.value for item in drive.items()[:100] if isinstance(item.value, str)):
            for word in re.split("[:,]", text)[:100]:
                fitting = []
                for unit in _UNITS:
                    with contextlib.suppress(DevsimError):
                        parse_quantity(word, unit)
                        fitting.append(unit)
                if len(fitting) == 1:
                    return fitting[0]
    return None


def on_source(profile: Profile, *drives: Field) -> Profile:
    """Return a device on the source that the drives ask for. Any other profile has its own."""
    model = profile.model
    if not model.device:
        return profile
    if unit := stated_unit(*drives):
        return profile.driven_by(unit)
    if model.input_unit == "A" and model.device.input in model.unknowns:
        warn_once("The drive has no unit, and is taken as volts. Write V or A after it.", key=profile)
        return profile.driven_by("V")
    return profile


def drive_of(profile: Profile, given: Field, duration: float) -> Drive:
    if profile.model.needs_drive:
        if given.value is None:
            raise given.error("it is missing. Give a drive, such as 5V.")
        return read_drive(given, profile.model.input_unit, duration)
    if given.value is not None and given.value not in (0, "0"):
        raise given.error("the circuit has no input. Write 0 for the drive, or give the circuit an 'input'.")
    return constant(0.0)
