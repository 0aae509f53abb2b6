"""Choose a constant drive and a duration that show a few of a neuron's or a circuit's spikes."""

from __future__ import annotations

import numpy as np

from devsim.analysis.drive_range import LADDER, TOO_STRONG, TOO_WEAK, WITHIN, find_range
from devsim.analysis.locking import firing_members
from devsim.analysis.regime import LATCHED, OSCILLATING, judge
from devsim.analysis.time_constants import time_constants
from devsim.physics.expression import evaluate
from devsim.physics.model import SPIKE
from devsim.physics.profile import Profile
from devsim.solver import summary
from devsim.solver.drive import UNIT_DRIVE, constant
from devsim.solver.solve import solver_of

_CYCLES = 8
_HORIZON = 30  # in the longest time constant
_ABOVE_ONSET = 2.0  # drives are tried up to this many times the weakest that fires
_TOLERANCE, _STEPS = 1e-5, 10_000


def time_scale(profile: Profile) -> float:
    """Return the longest time in the equations, in seconds: a time constant, a delay, or a source's period."""
    model, values = profile.model, profile.parameters
    times = [*time_constants(model, values)]
    times += [evaluate(model.inline(event.delay), values) for event in model.events.values()]
    for part in model.circuit.parts.values() if model.circuit else ():
        if part.form:
            last = evaluate(list(part.values.values())[-1], values)
            times.append(1 / last if part.form == "sine" else last)
    return float(max(times, default=0) or profile.dt or 1.0)


def _max_steps(profile: Profile) -> int:
    return _STEPS * max(len(profile.model.members), 1)


def _verdicts(profile: Profile, drives: np.ndarray, once: bool) -> np.ndarray:
    model, values, duration = profile.model, profile.parameters, _HORIZON * time_scale(profile)
    outcome = solver_of(model).many(
        values, UNIT_DRIVE, drives, duration, _TOLERANCE, max_steps=_max_steps(profile)
    )
    found, judged = outcome.summaries, judge(model, values, outcome, duration, steady=True)
    finished, spikes = found["status"] == summary.FINISHED, found["spikes"]
    fires = finished & (judged["regime"] == OSCILLATING) & (found["cycles"] >= 2)
    if SPIKE in model.events:
        fires &= spikes > 1
    fires |= (found["status"] == summary.TOO_LONG) & (spikes > _CYCLES)  # far faster than its slowest state
    fires |= once & finished & (spikes > 0)
    return np.select([fires, ~finished | (judged["regime"] == LATCHED)], [WITHIN, TOO_STRONG], TOO_WEAK)


def firing_drive(profile: Profile, once: bool = False) -> float | None:
    """Return a round drive in SI, well inside the range where it fires again and again, or with `once` at all."""
    for sign in (1, -1):

        def verdicts(_: np.ndarray, sizes: np.ndarray, sign: int = sign) -> np.ndarray:
            found, onset = np.full(sizes.shape, TOO_STRONG), np.inf
            for row, drives in zip(found, sizes, strict=True):
                # Upwards, a few at a time: drives far above the onset cost the most and tell nothing.
                for block in np.array_split(np.arange(len(drives)), -(-len(drives) // 8)):
                    if len(block := block[drives[block] <= _ABOVE_ONSET * onset]):
                        row[block] = _verdicts(profile, sign * drives[block], once)
                        onset = drives[block].min(initial=onset, where=row[block] == WITHIN)
            return found

        found = find_range(verdicts, LADDER[None, ::2], rounds=3, points=8, edges=False)
        if not found.found[0]:
            continue
        low = float(found.first[0])
        high = min(float(found.last[0]), _ABOVE_ONSET * low)
        if low == LADDER[0]:
            return 0.0
        if profile.drive_range:
            high = np.clip(max(sign * end for end in profile.drive_range), low, high)
        middle = np.sqrt(low * high)
        rounded = np.array([sign * float(f"{middle:.{digits}g}") for digits in (2, 3, 4)] + [sign * low])
        return float(rounded[np.argmax(_verdicts(profile, rounded, once) == WITHIN)])
    return None


def few_periods(profile: Profile, drive: float) -> float:
    """Return the seconds that a few cycles take from the start; if there are none, that it takes to come to rest."""
    model, values, scale = profile.model, profile.parameters, time_scale(profile)
    solver, duration = solver_of(model), _HORIZON * scale
    for _ in range(4):
        outcome = solver.many(
            values, UNIT_DRIVE, np.array([drive]), duration, _TOLERANCE, max_steps=10 * _max_steps(profile)
        )
        if (found := outcome.summaries[0])["status"] == summary.TOO_LONG:
            duration = found["reached"] / 2
            continue
        judged = judge(model, values, outcome, duration, steady=True)
        if found["status"] != summary.FINISHED or not (frequency := judged["frequency"][0]):
            break
        run = solver.one(values, constant(drive), duration, _TOLERANCE)
        spikes, firings = run.spike_times, run.outcome.firings
        first = spikes[0] if len(spikes) else 0.0
        # The first spikes of an adapting neuron come sooner than the steady ones; a burst is shown whole.
        train = (
            spikes[_CYCLES - 1] + 0.5 / frequency if len(spikes) >= _CYCLES else first + _CYCLES / frequency
        )
        for name in firing_members(model):  # each that ever fires does so twice
            assert firings
            times = firings.latest(0, model.members[name].spike, int(firings.counts.max()))[1]
            train = max([train, *times[:2] + 0.5 / frequency])
        return float(f"{np.fmax(train, first + 3 * judged['period'][0]):.2g}")
    return float(f"{min(duration, 6 * scale):.2g}")
