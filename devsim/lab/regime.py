"""Judge a solution: silent, oscillating or latched, and at what frequency."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from devsim.physics.expression import evaluate
from devsim.physics.model import SPIKE
from devsim.physics.profile import Profile
from devsim.solver.solve import Solution

_LONGER = "Write a longer duration."


@dataclass(frozen=True)
class Behaviour:
    regime: str
    frequency: float = 0.0
    amplitude: float = 0.0
    energy_per_spike: float | None = None
    doubt: str | None = None


def _cycles_of_voltage(time: np.ndarray, voltage: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a model without a spike: the upward passes through the late mid-level, and the swing before each."""
    late = voltage[time >= time[-1] / 2]
    level = (late.min() + late.max()) / 2
    rises = np.flatnonzero((voltage[:-1] < level) & (voltage[1:] >= level))
    if np.ptp(late) <= 1e-4 * np.ptp(voltage) or not len(rises):
        return np.zeros(0), np.zeros(0)
    times = time[rises] + (level - voltage[rises]) / np.diff(voltage)[rises] * np.diff(time)[rises]
    edges = np.append(0, rises + 1)
    return times, (np.maximum.reduceat(voltage, edges) - np.minimum.reduceat(voltage, edges))[:-1]


def judge(
    profile: Profile, solution: Solution, voltage: np.ndarray, duration: float, steady_from: float | None
) -> Behaviour:
    """Judge by the second half of the run or, if the drive ends as a constant, of the time since then."""
    model = profile.model
    times, swings = solution.spike_times, np.diff(solution.swings)[:, 0]
    if SPIKE not in model.events:
        times, swings = _cycles_of_voltage(solution.time, voltage)
    steady, began = steady_from is not None, steady_from or 0.0
    earlier = int(np.searchsorted(times, began))
    # Whole cycles of the second half, or else the last one. The charge from rest is never among them.
    first = max(min(int(np.searchsorted(times, (began + duration) / 2)), len(times) - 2), earlier)
    cycles, doubt = len(times) - 1 - first, None
    if cycles >= 1 and times[-1] > times[first] and duration - times[-1] <= 2 * np.diff(times[first:]).max():
        periods, heights = np.diff(times[first:]), swings[first + 1 :]
        falling = steady and cycles >= 2 and (np.diff(heights) < 0).all()
        if not (falling and heights[-1] < 0.9 * heights[0]):
            if cycles < 2:
                doubt = f"Only one whole cycle was measured. {_LONGER}"
            elif steady and (
                abs(periods[-1] / periods[0] - 1) > 0.02 or (falling and heights[-1] < 0.99 * heights[0])
            ):
                doubt = f"The oscillation was still changing in the second half of the run. {_LONGER}"
            energy = None
            if SPIKE in model.events and "power" in model.outputs:
                energy = float(solution.energies[-1] - solution.energies[first]) / cycles
            return Behaviour("oscillating", float(1 / periods.mean()), float(heights.mean()), energy, doubt)
        doubt = f"The ripples are dying away, so they do not count as an oscillation. {_LONGER}"
    elif steady and _still_moving(profile, solution, duration):
        doubt = f"The device had not settled, so it is too early to tell its regime. {_LONGER}"
    latched = "latched" in model.outputs and evaluate(
        model.inline(model.outputs["latched"]), {**profile.parameters, **solution.last}
    )
    return Behaviour("latched" if latched else "silent", doubt=doubt)


def _still_moving(profile: Profile, solution: Solution, duration: float) -> bool:
    end = solution.time >= 0.9 * duration
    traces = (solution.values[name] for name in profile.model.derivatives)
    return any(np.ptp(trace[end]) > 1e-3 * np.ptp(trace) for trace in traces)
