"""Cut current-voltage sweeps into loops, and find where each switches."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.signal import find_peaks

from devsim.fitting.features.sweeps import at_limit


@dataclass(frozen=True)
class Loop:
    """One excursion from zero, with its signs turned positive. All in SI."""

    voltage: np.ndarray
    current: np.ndarray
    on: np.ndarray
    limited: np.ndarray  # at the compliance limit
    last_off: int  # the sample before it turns on
    threshold: float
    hold: float | None  # None if it never turns off again
    step: float  # of the voltage; the switching voltages are known no better
    negative: bool


def is_sweep(voltage: np.ndarray) -> bool:
    """Does the voltage come near 0, and pass through the values on the way, as pulses and oscillations do not?"""
    size = np.abs(voltage)
    filled = np.histogram(size, 10, (0, size.max()))[0] >= 0.01 * len(size)
    return bool(filled[:2].any() and filled.sum() >= 6)


def is_staircase(values: np.ndarray) -> bool:
    """Do they go both up and down in runs of one step size, as only a source meter makes them?"""
    steps = np.diff(values)
    if len(steps) < 10 or not (size := np.median(np.abs(steps))):
        return False
    even = (np.abs(sign * steps / size - 1) < 0.1 for sign in (1, -1))
    return all((rows[2:] & rows[1:-1] & rows[:-2]).mean() > 0.15 for rows in even)


def find_loops(voltage: np.ndarray, current: np.ndarray, stated_limit: float | None) -> list[Loop | None]:
    """Return each excursion; None for one in which nothing switches."""
    if not np.ptp(voltage) or not np.ptp(current):
        return []
    activity = np.abs(voltage) / np.abs(voltage).max() + np.abs(current) / np.abs(current).max()
    valleys = find_peaks(np.linspace(0, 1e-9, len(activity)) - activity, prominence=0.4 * np.ptp(activity))[0]
    valleys = valleys[activity[valleys] < activity.min() + 0.12 * np.ptp(activity)]
    # In a current sweep the voltage collapses as the device turns on, which is no return to zero.
    around = np.stack([valleys - 1, valleys + 1])
    high, weaker = (
        np.abs(voltage[around]) > 0.3 * np.abs(voltage).max(),
        np.abs(current[around]) < 1.2 * np.abs(current[valleys]),
    )
    valleys = valleys[~(high & weaker).any(0)]
    pieces = zip(np.split(voltage, valleys), np.split(current, valleys), strict=True)
    return [_loop(v, i, stated_limit) for v, i in pieces if len(v) > 5]


def _loop(voltage: np.ndarray, current: np.ndarray, stated_limit: float | None) -> Loop | None:
    apex = int(np.abs(current).argmax())
    v, i = voltage * np.sign(voltage[apex]), current * np.sign(current[apex])
    begun = int(np.argmax(v > 0.05 * v.max()))
    conductance = i / np.maximum(v, 0.01 * v.max())
    conductance[:begun] = conductance[begun]
    # The jump in current that each change of conductance makes: it suits voltage and current sweeps alike.
    jumps = np.diff(conductance) * np.minimum(v[1:], v[:-1])
    if apex < 3:
        return None
    up = int(jumps[:apex].argmax())
    before, after = np.median(conductance[max(up - 8, 0) : up + 1]), np.median(conductance[up + 1 : up + 6])
    if up < 2 or jumps[up] < 8 * np.median(np.abs(jumps)) or after < 1.5 * before:
        return None
    down = apex + int(jumps[apex:].argmin()) if apex < len(jumps) else len(v)
    releases = down < len(jumps) and conductance[down + 1 :].min() < (before + after) / 2 and jumps[down] < 0
    last_off, index = int(v[: up + 1].argmax()), np.arange(len(v))
    step = float(np.median(np.abs(np.diff(v[max(last_off - 8, 0) : last_off + 1])))) if last_off else 0.0
    fall = (
        float(np.clip(np.median(-np.diff(v[max(down - 4, apex) : down + 1])), 0, 2 * step))
        if releases and down > apex
        else step
    )
    return Loop(
        voltage=v,
        current=i,
        on=(index > up) & (index <= (down if releases else len(v))),
        limited=at_limit(v, i, stated_limit)[1],
        last_off=last_off,
        # It switched somewhere in the following step.
        threshold=float(v[last_off] + step / 2),
        hold=float(v[down] - fall / 2) if releases else None,
        step=step,
        negative=bool(voltage[apex] < 0),
    )
