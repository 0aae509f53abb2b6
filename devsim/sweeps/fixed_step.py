"""Run a sweep's points in fixed steps, on the GPU engine."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from devsim.analysis.stability import diverging
from devsim.analysis.steady_start import settle
from devsim.analysis.time_step import with_time_step
from devsim.errors import DevsimError
from devsim.physics.model import SPIKE
from devsim.physics.profile import Profile
from devsim.solver import summary
from devsim.solver.drive import Drive
from devsim.solver.solve import MAX_STEPS, Outcome


def step_of(profile: Profile, duration: float) -> float:
    """Return the step in seconds, having checked that the profile can be run in fixed steps."""
    if SPIKE not in profile.model.events:
        raise DevsimError("backend: gpu sees only spikes, and the model has no 'spike' event. Use cpu.")
    profile = with_time_step(profile)
    assert profile.dt is not None
    step = profile.dt / profile.substeps
    if not 10 <= duration / step <= MAX_STEPS:
        raise DevsimError(
            f"backend: that is {duration / step:.3g} steps. Write a dt for 10 to {MAX_STEPS:,}."
        )
    return step


def run(
    profile: Profile, values: Mapping[str, Any], drive: Drive, gains: np.ndarray, duration: float
) -> Outcome:
    """As `Solver.many`. Only spikes are seen, so swings and energies are NaN."""
    from devsim.engine.spike_statistics import spike_statistics

    step, profile = step_of(profile, duration), with_time_step(profile)
    steps, steady_from = round(duration / step), drive.steady_from(duration) or 0.0
    waveform = drive.at((np.arange(steps) + 0.5) * step)
    counted_from = round((steady_from + duration) / 2 / step)
    starts, rested = settle(profile.model, values)
    statistics = spike_statistics(profile, values, gains, waveform, step, counted_from, starts)

    found = np.zeros(len(gains), summary.SUMMARY)
    # As in the accurate solver, the last cycle stands in when the second half holds no whole one.
    several = statistics.late_spikes >= 2
    begin = np.where(several, statistics.first_late, statistics.last_but_one)
    found["cycles"] = np.where(several, statistics.late_spikes - 1, begin * step >= steady_from)
    found["begin"], found["end"], found["spikes"] = begin * step, statistics.last * step, statistics.spikes
    period = (found["end"] - found["begin"]) / np.maximum(found["cycles"], 1)
    found["first_period"] = found["last_period"] = period
    found["longest_period"] = np.maximum(period, statistics.longest_gap * step)
    found["energy"] = found["total_swing"] = found["first_swing"] = np.nan
    found["unsettled"] = statistics.unsettled
    # An unknown without a solution takes the states with it, so the two cannot be told apart.
    lost = summary.NO_SOLUTION if profile.model.unknowns else summary.RUNAWAY
    found["status"][~np.isfinite(list(statistics.states.values())).all(0)] = lost
    found["status"][np.broadcast_to(diverging(profile, values), len(gains))] = summary.DIVERGING
    found["status"][np.broadcast_to(~rested, len(gains))] = summary.RESTLESS
    return Outcome(found, {profile.model.input: gains * waveform[-1]} | statistics.states, found["energy"])
