"""Draw a device's parameters on the scales of a sweep, knowing no more of them than their units and bounds."""

from __future__ import annotations

from typing import Any

import numpy as np

from devsim.config.units import dimension_of
from devsim.fitting.features.sweeps import Sweep
from devsim.fitting.parameter_space import ParameterSpace

_WIDEST = 40.0  # e-folds from the start


def _powers(unit: str) -> np.ndarray:
    """Return those of the volt, the ampere, the second, the kelvin and the metre."""
    found = dict(dimension_of(unit).powers)
    bases = ("mass", "current", "time", "temperature", "length")
    mass, current, time, kelvin, length = (float(found.get(f"[{base}]", 0)) for base in bases)
    return np.array([mass, current + mass, time + 3 * mass, kelvin, length - 2 * mass])


def is_timed(space: ParameterSpace, name: str) -> bool:
    return bool(_powers(space.model.parameters[name].unit)[2])


class Coordinates:
    """A parameter with a unit keeps its sign, and is taken by its logarithm; so is any other that must be positive."""

    def __init__(self, space: ParameterSpace, names: list[str], sweep: Sweep, duration: float) -> None:
        self.space, self.names, self.duration = space, names, duration
        self.voltages, self.currents = (
            np.log(np.abs(each[sweep.counted])) for each in (sweep.voltage, sweep.current)
        )
        self.powers = np.array([_powers(space.model.parameters[name].unit) for name in names])
        start = np.array([space.start[name] for name in names])
        limits = np.array([space.limits[name] for name in names])
        self.plain = ~self.powers.any(1)
        self.logarithmic = ~self.plain | np.array([space.is_logarithmic(name) for name in names])
        self.signs = np.where(self.logarithmic & ((start < 0) | (limits[:, 1] <= 0)), -1.0, 1.0)
        typical = self.powers[:, :3] @ [self.voltages.max(), self.currents.max(), np.log(duration)]
        logs = np.where(start == 0, typical - 7, np.log(np.abs(start)))
        self.start = np.where(self.logarithmic, logs, start)
        ends = np.sort(np.log(np.maximum(limits * self.signs[:, None], 0)), axis=1)
        ends = np.clip(ends, logs[:, None] - _WIDEST, logs[:, None] + _WIDEST)
        self.bounds = np.where(self.logarithmic[:, None], ends, limits).T

    def values(self, points: np.ndarray) -> dict[str, Any]:
        columns = np.where(self.logarithmic, self.signs * np.exp(points), points).T
        return self.space.start | dict(zip(self.names, columns, strict=True))

    def drawn(self, rng: np.random.Generator, count: int, slow: bool) -> np.ndarray:
        """Half are the starting device on the data's scales, and half owe it nothing. `slow` draws times too."""
        shape = (count, len(self.names))
        volts, amperes, seconds, kelvins, metres = self.powers.T
        top, (least, most) = self.voltages.max(), (self.currents.min(), self.currents.max())
        # A lone current may be the prefactor of an exponential, far below all that was measured.
        currents = np.where(
            volts == 0,
            rng.uniform(least - 2, most, shape),
            rng.choice(self.currents, shape) + rng.normal(0, 0.7, shape),
        )
        voltages = top + rng.uniform(np.where(amperes == 0, -3.5, -1), 0.1, shape)
        times = np.log(self.duration) + rng.uniform(-5, np.where(seconds < 0, 8, 1), shape)
        fresh = volts * voltages + amperes * currents + seconds * times + kelvins * rng.uniform(3, 7, shape)
        electric = (volts != 0) | (amperes != 0)
        by_data = ~self.plain & (metres == 0) & (electric | (kelvins == 0)) & ((seconds == 0) | slow)

        # The same device at other voltages and currents: as near to the data's scales as its own values allow.
        known = by_data & (seconds == 0)
        gains = np.linalg.lstsq(self.powers[known, :2], (fresh - self.start)[:, known].T, rcond=None)[0].T
        similar = self.start + gains @ self.powers[:, :2].T * (slow | (seconds == 0) | (kelvins != 0))
        similar += slow * seconds * rng.choice([0, 1], (count, 1)) * rng.normal(0, 3, (count, 1))
        similar += rng.normal(0, 1, shape) * rng.uniform(0, 0.7, (count, 1)) * np.where(kelvins == 1, 0.1, 1)

        low, high = self.bounds
        plain = np.where(self.logarithmic, rng.uniform(-1, 2.5, shape), rng.normal(0, 2, shape))
        narrow = high - low < 5
        plain = np.where(
            narrow, np.where(narrow, low, 0) + rng.random(shape) * np.where(narrow, high - low, 0), plain
        )
        plain = np.where(self.logarithmic | (low < 0), plain, np.abs(plain))
        fresh = np.where(by_data, fresh, np.where(self.plain, plain, similar))
        if slow:
            mixed = (seconds != 0) & by_data & (rng.random((count, 1)) < 0.5)
            similar = np.where(mixed, fresh, similar)
        return np.clip(np.where(np.arange(count)[:, None] % 2, similar, fresh), low, high)
