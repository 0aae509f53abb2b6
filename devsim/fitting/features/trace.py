"""A steady oscillation under a constant drive, as it was recorded."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from devsim.errors import DevsimError
from devsim.fitting.features.signal import cycle_crossings, persistence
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


def find_trace(
    data: Measurement, drive: float, time: np.ndarray, signals: dict[str, np.ndarray]
) -> Trace | None:
    """Return None if there are fewer than three swings."""
    if drive < 0:
        drive, signals = -drive, {name: -values for name, values in signals.items()}
        data.warnings.append(
            "The drive is negative. The device is taken as symmetric, and all signs are turned."
        )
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
    valid = {name: data.unclipped(name, values) for name, values in signals.items()}
    return Trace(data, drive, time[rows], signals, valid, (crossings[: 2 * count], low, high))
