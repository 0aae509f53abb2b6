"""The window of constant drives in which a switch oscillates, and where it is fastest."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

import numpy as np

from devsim.analysis.bias_point import BiasSearch, NoBias, is_bare
from devsim.analysis.drive_range import TOO_WEAK, WITHIN, find_range
from devsim.analysis.firing_range import clipped_drive, is_slow_to_step, solved_spikes
from devsim.analysis.relaxation import oscillator_of
from devsim.analysis.stability import RESOLUTION, first_intervals
from devsim.analysis.steady_rate import steady_rates
from devsim.analysis.time_constants import time_constants
from devsim.physics.profile import Profile

_PROBED_STEPS = 3000
_PROBED_DRIVES = 24  # within a window that the I-V curve gives
_PROBED_CONSTANTS = 6  # of the longest time constant


@dataclass(frozen=True)
class Window:
    """The constant drives at which a device oscillates, if too strong a one stops it. In SI."""

    onset: float
    latch: float
    fastest: float  # the drive, within drive_range if it oscillates there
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


def _fastest(profile: Profile, drives: np.ndarray, frequency: np.ndarray) -> tuple[float, float]:
    """Return the drive that fires fastest, and the period there, given the `frequency` at rising `drives`."""
    reached = clipped_drive(profile, drives)
    if (there := np.interp(reached, drives, frequency.ravel(), left=0, right=0)).any():
        drives, frequency = reached, there
    return float(drives[frequency.argmax()]), float(1 / frequency.max())


def _between_branches(profile: Profile) -> Window | None:
    """For a device on its bench, whose I-V curve says where to look."""
    model, values, search = profile.model, profile.parameters, BiasSearch(profile)
    try:
        low, high = search.window(values)
    except NoBias:
        return None
    if high <= low:
        return None
    drives = np.geomspace(low, high, _PROBED_DRIVES + 2)
    frequency = np.pad(steady_rates(model, values, drives[1:-1], search.least_swing(values), 1e-5), 1)
    if not len(going := np.flatnonzero(frequency)):
        return None
    onset, latch = float(drives[going[0] - 1]), float(drives[going[-1] + 1])
    return Window(onset, latch, *_fastest(profile, drives, frequency))


def window_of(profile: Profile) -> Window | None:
    """Return None for a device that never latches, or never oscillates."""
    # The network's settings play no part, so profiles that differ only in them share the answer.
    return _window_of(replace(profile, dt=None, substeps=1, input_scale=None, input_offset=None))


@functools.lru_cache(maxsize=64)
def _window_of(profile: Profile) -> Window | None:
    model, values = profile.model, profile.parameters
    if not model.needs_drive:
        return None
    if oscillator := oscillator_of(model):
        onset, latch = map(float, oscillator.window(values))
        if not oscillator.discharges or not 0 < onset < latch:
            return None
        drives = np.geomspace(onset, latch, 402)[1:-1]
        frequency = oscillator.frequency({**values, model.input: drives[:, None]})
    elif model.device and not is_bare(profile) and (window := _between_branches(profile)):
        return window
    elif "latched" in model.outputs and (found := time_constants(model, values)).size:
        drives, frequency = _probed(profile, found)
        cycling = find_range(lambda *_: np.where(frequency > 0, WITHIN, TOO_WEAK), drives[None], rounds=0)
        if not cycling.found[0] or frequency[-1]:
            return None
        onset, latch = cycling.first[0], cycling.last[0]
    else:
        return None
    return Window(float(onset), float(latch), *_fastest(profile, drives, frequency))
