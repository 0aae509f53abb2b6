"""Choose a network's time step from the device's physics, for a profile that gives none."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np

from devsim.analysis.drive_range import TOO_WEAK, WITHIN, find_range
from devsim.analysis.firing_range import is_slow_to_step, solved_spikes
from devsim.analysis.relaxation import oscillator_of
from devsim.analysis.stability import RESOLUTION, first_intervals, shortest_time_constant, time_constants
from devsim.errors import DevsimError
from devsim.physics.profile import Profile
from devsim.physics.roles import LOAD, roles_of

_STEPS_IN_A_PERIOD = 2  # at the device's fastest
_STEPS_TO_A_FIRST_SPIKE = 4  # from rest, at that drive
_MAX_SUBSTEPS = 128
_PROBED_STEPS = 3000
_PROBED_CONSTANTS = 6  # of the longest time constant


@dataclass(frozen=True)
class Window:
    """The constant drives at which a device oscillates, if too strong a one stops it. In SI."""

    onset: float
    latch: float
    fastest: float  # the drive
    period: float  # there


def _probed(profile: Profile, constants: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return rising constant drives, and how fast each makes it fire; 0 where it does not go on firing."""
    drives, step = np.geomspace(1e-12, 1e4, 16 * 48 + 1), constants.min() / RESOLUTION
    if not is_slow_to_step(profile.model):
        return drives, np.nan_to_num(1 / first_intervals(profile, drives, step, "exponential", _PROBED_STEPS))
    duration, coarse = _PROBED_CONSTANTS * constants.max(), drives[::24]
    silent = coarse[np.argmax(solved_spikes(profile, coarse, duration) > 0) - 1]
    drives = np.append(silent * np.geomspace(1, 1000, 3 * 24 + 1), drives[-1])
    early, all_spikes = (solved_spikes(profile, drives, time) for time in (duration / 2, duration))
    return drives, (all_spikes - early) / (duration / 2) * (all_spikes > 1)


@functools.lru_cache(maxsize=64)
def window_of(profile: Profile) -> Window | None:
    """Return None for a device that never latches, or never oscillates."""
    model, values = profile.model, profile.parameters
    if not model.needs_drive:
        return None
    if oscillator := oscillator_of(model):
        onset, latch = map(float, oscillator.window(values))
        if not oscillator.discharges or not 0 < onset < latch:
            return None
        drives = np.geomspace(onset, latch, 402)[1:-1]
        frequency = oscillator.frequency({**values, model.input: drives[:, None]})
    elif "latched" in model.outputs and (found := time_constants(model, values)).size:
        drives, frequency = _probed(profile, found)
        cycling = find_range(lambda *_: np.where(frequency > 0, WITHIN, TOO_WEAK), drives[None], rounds=0)
        if not cycling.found[0] or frequency[-1]:
            return None
        onset, latch = cycling.first[0], cycling.last[0]
    else:
        return None
    return Window(float(onset), float(latch), float(drives[frequency.argmax()]), float(1 / frequency.max()))


@functools.lru_cache(maxsize=64)
def _step_for(profile: Profile) -> tuple[float, int]:
    model, values = profile.model, profile.parameters
    constants, oscillator, window = time_constants(model, values), oscillator_of(model), window_of(profile)
    if oscillator and oscillator.discharges and model.needs_drive and not window:
        load = f"load {roles_of(model).get(LOAD, '')}".strip()
        raise DevsimError(
            f"profile {profile.name!r}: at no drive does it oscillate, so a neuron would fire once and stay on. "
            f"Write a larger {load}; if that does not help, its hold current is below its threshold current."
        )
    if not constants.size:
        raise DevsimError(
            f"profile {profile.name!r} has no time scale to choose a step from. Add such as 'dt: 1 us'."
        )
    dt = window.period / _STEPS_IN_A_PERIOD if window else constants.max() / RESOLUTION
    if window and oscillator:
        dt = max(
            dt, oscillator.first_charge({**values, model.input: window.fastest}) / _STEPS_TO_A_FIRST_SPIKE
        )
    dt = float(f"{dt:.2g}")
    return dt, min(math.ceil(RESOLUTION * dt / shortest_time_constant(model, values) - 1e-9), _MAX_SUBSTEPS)


def with_time_step(profile: Profile) -> Profile:
    """A device that latches gets half its shortest period; any other a tenth of its longest time constant."""
    if profile.dt is not None:
        return profile
    dt, substeps = _step_for(profile)
    return profile.replace(dt=dt, substeps=substeps if profile.substeps == 1 else profile.substeps)
