"""A steady oscillation under a constant drive, as it was recorded."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

import numpy as np

from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.fitting.features.signal import cycle_crossings, noise_of, persistence, smoothed, without_glitches
from devsim.fitting.features.steady import SteadyCycles
from devsim.fitting.measurement import Measurement

MAX_SAMPLES, MAX_CYCLES = 60_000, 200
_SEARCHED = 1_000_000


@dataclass(frozen=True)
class Trace:
    data: Measurement
    drive: float
    time: np.ndarray
    signals: dict[str, np.ndarray]  # by the model's output; cycles are found in the first
    valid: dict[str, np.ndarray]
    cycles: tuple[np.ndarray, float, float]  # as `cycle_crossings` gives them
    sign: int = 1  # of the first signal, against its recording

    @functools.cached_property
    def steady(self) -> SteadyCycles:
        name = next(iter(self.signals))
        return SteadyCycles(self.time, self.signals[name], self.valid[name], self.cycles[0])

    def turned(self) -> Trace:
        """Return it at the other polarity, for a model that knows only the positive one."""
        self.data.warnings.append(
            "The drive is negative. The device is taken as symmetric, and all signs are turned."
        )
        signals = {name: -values for name, values in self.signals.items()}
        cycles = cycle_crossings(self.time, next(iter(signals.values())))
        if len(cycles[0]) < 6:
            cycles = self.cycles[0][1:-1], -self.cycles[2], -self.cycles[1]
        return replace(self, drive=-self.drive, signals=signals, cycles=cycles, sign=-self.sign)


def mended(
    data: Measurement, name: str, time: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the signal without its glitches, and which samples are sound. Warn of the others."""
    values, wild = without_glitches(values)
    if wild.any():
        times = ", ".join(format_quantity(t, "s") for t in time[wild][:5]) + " and more" * bool(
            wild.sum() > 5
        )
        data.warnings.append(f"The {name} has a lone outlier at {times}, which is left out.")
    return values, ~wild


def refuse_noise(name: str, values: np.ndarray) -> None:
    if not np.ptp(values):
        raise DevsimError(f"the {name} never changes. Check which column it is.")
    if len(values) > 30 and persistence(values - values.mean()) < 0.2:
        raise DevsimError(
            f"the {name} looks like noise: each sample is unrelated to the one before. "
            "Check which column it is, or sample faster."
        )


def _is_ripple(time: np.ndarray, values: np.ndarray, crossings: np.ndarray, swing: float) -> bool:
    """Are these swings only the noise on a response that has settled? Such are small, and keep no time."""
    if swing > 0.4 * np.ptp(values):
        return False
    late, periods = values[time >= np.median(crossings)], np.diff(crossings[::2])
    return bool(persistence(late - late.mean()) < 0.2 or periods.std() > 0.25 * periods.mean())


def steady_level(drive: np.ndarray) -> float | None:
    """Return the value of a recorded drive, if it is a constant and noise."""
    steady = np.std(drive) <= max(3 * noise_of(drive), 0.01 * abs(np.mean(drive)))
    return float(np.mean(drive)) if steady else None


def oscillating_plateau(time: np.ndarray, drive: np.ndarray, values: np.ndarray) -> slice | None:
    """Return the rows in which a recorded pulse is flat and its response swings steadily, if there are any."""
    calm = smoothed(drive, 400)
    level = np.median(
        calm[np.abs(calm - calm[np.abs(calm).argmax()]) < 0.2 * np.abs(calm).max()] if calm.any() else 0
    )
    flat = np.abs(calm - level) <= max(0.015 * abs(level), 4 * noise_of(calm))
    edges = np.flatnonzero(np.diff(flat, prepend=False, append=False)).reshape(-1, 2)
    if not len(edges):
        return None
    start, end = edges[np.diff(edges).argmax()]
    if end - start < 24:
        return None
    # The edge of the pulse leaves the device swinging wider than it will later, or about another mean.
    middle = (start + end) // 2
    low, high = values[middle:end].min(), values[middle:end].max()
    outside = np.abs(values[start:middle] - (low + high) / 2) > 0.6 * (high - low)
    start += np.flatnonzero(outside).max(initial=-1) + 1
    crossings, low, high = cycle_crossings(time[start:end], part := values[start:end])
    if len(crossings) < 6 or high - low < 0.02 * max(abs(low), abs(high)):
        return None
    periods = np.diff(crossings[::2])
    keeps_time = periods.std() < 0.15 * periods.mean() and persistence(part - part.mean()) > 0.2
    return slice(start, end) if keeps_time else None


def find_trace(
    data: Measurement,
    drive: float,
    time: np.ndarray,
    signals: dict[str, np.ndarray],
    sound: dict[str, np.ndarray],
) -> Trace | None:
    """Return None if there are fewer than three swings. `sound` are the samples that are no glitches."""
    main, total = next(iter(signals.values())), len(time)
    for rows in (slice(_SEARCHED), slice(None, None, -(-total // _SEARCHED))):
        crossings, low, high = cycle_crossings(time[rows], main[rows])
        if len(crossings) >= 20:
            break
    if len(crossings) < 6 or _is_ripple(time, main, crossings, high - low):
        return None
    # In a long capture, fewer whole cycles keep the discharge resolved where thinning would not.
    ends = np.searchsorted(time, crossings[1::2]) - (first := int(np.searchsorted(time, crossings[0])))
    count = int(np.clip(np.searchsorted(ends, MAX_SAMPLES), min(10, len(ends)), min(MAX_CYCLES, len(ends))))
    margin = (ends[0] + 4) if count < len(ends) else total
    rows = slice(max(first - 1, 0), first + ends[count - 1] + margin, max(1, ends[count - 1] // MAX_SAMPLES))
    if count < len(ends) or rows.step > 1:
        thinned = f", and one sample in {rows.step}" * (rows.step > 1)
        data.warnings.append(f"The capture is long: its first {count} cycles are used{thinned}.")
    signals = {name: values[rows] for name, values in signals.items()}
    valid = {name: data.unclipped(name, values) & sound[name][rows] for name, values in signals.items()}
    return Trace(data, drive, time[rows], signals, valid, (crossings[: 2 * count], low, high))
