"""Choose a network's time step from the device's physics, for a profile that gives none."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from devsim.analysis.bias_point import BiasSearch, NoBias
from devsim.analysis.firing_range import clipped_drive, solved_spikes
from devsim.analysis.fixed_steps import firing
from devsim.analysis.input_scale import swing_time
from devsim.analysis.oscillation_window import (
    Window,
    window_of,
)
from devsim.analysis.relaxation import oscillator_of
from devsim.analysis.stability import RESOLUTION, coarse_step_advice
from devsim.analysis.time_constants import shortest_time_constant, time_constants
from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.physics.model import SPIKE
from devsim.physics.profile import Profile
from devsim.physics.roles import LOAD, roles_of
from devsim.solver.drive import constant
from devsim.solver.solve import solver_of

_STEPS_IN_A_PERIOD = 2  # at the device's fastest
_STEPS_TO_A_FIRST_SPIKE = 4  # from rest, at that drive
_MAX_SUBSTEPS = 128
_TRIED_SUBSTEPS = (16, 32, 64, 128, 256, 512)
_COMPARED_STEPS, _COMPARED_DRIVES, _AGREEMENT = 24, 6, 0.1  # the last is a share of the spikes


def _first_spike(profile: Profile, window: Window) -> float:
    """Return the seconds from rest to the first spike, at the fastest drive; 0 if that is not known."""
    model, values = profile.model, profile.parameters
    if oscillator := oscillator_of(model):
        return oscillator.first_charge({**values, model.input: window.fastest})
    for periods in (4, 32, 256, 2048) if model.device else ():
        run = solver_of(model).one(values, constant(window.fastest), periods * window.period, 1e-5)
        if len(run.spike_times):
            return float(run.spike_times[0])
    return 0.0


def follows_solver(profile: Profile) -> bool:
    """Is it a device with states of its own, whose fixed steps fire as the accurate solver does across its window?

    Its time constants at rest say little about those while it switches, so only a trial can tell.
    """
    device = profile.model.device
    return bool(device and device.derivatives) and _agrees(
        replace(profile, input_scale=None, input_offset=None)
    )


@functools.lru_cache(maxsize=64)
def _agrees(profile: Profile) -> bool:
    assert profile.dt is not None
    if profile.model.unknowns or not (window := window_of(profile)):
        return False
    low, high = clipped_drive(profile, np.array([window.onset, window.latch]))
    if not 0 < low < high:
        return False
    drives = np.geomspace(low, high, _COMPARED_DRIVES + 2)[1:-1]
    stepped = firing(profile, drives, _COMPARED_STEPS).spikes
    solved = solved_spikes(profile, drives, _COMPARED_STEPS * profile.dt)
    # A step shows at most one spike.
    missed = np.minimum(stepped, _COMPARED_STEPS) - np.minimum(solved, _COMPARED_STEPS)
    return bool(abs(missed).sum() <= _AGREEMENT * np.minimum(solved, _COMPARED_STEPS).sum())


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
    if not constants.size and SPIKE not in model.events and (swing := swing_time(profile)):
        return float(f"{swing / RESOLUTION:.2g}"), 1
    if not constants.size:
        raise DevsimError(
            f"profile {profile.name!r} has no time scale to choose a step from. Add such as 'dt: 1 us'."
        )
    dt = window.period / _STEPS_IN_A_PERIOD if window else constants.max() / RESOLUTION
    if window:
        dt = max(dt, _first_spike(profile, window) / _STEPS_TO_A_FIRST_SPIKE)
    dt = float(f"{dt:.2g}")
    for substeps in _TRIED_SUBSTEPS:
        if follows_solver(replace(profile, dt=dt, substeps=substeps)):
            return dt, substeps
    return dt, min(math.ceil(RESOLUTION * dt / shortest_time_constant(model, values) - 1e-9), _MAX_SUBSTEPS)


def step_advice(profile: Profile, values: Mapping[str, Any]) -> str | None:
    """Return what the user should know about a network's time step, unless a trial shows that it will do."""
    advice = coarse_step_advice(profile, values)
    return None if advice is None or follows_solver(profile) else advice


def check_oscillates(profile: Profile) -> None:
    """Refuse a device that would fire once and stay on, unless its profile's own `dt` shows that this is meant."""
    model = profile.model
    if profile.dt or not model.device or "latched" not in model.outputs or oscillator_of(model):
        return
    if window_of(profile):
        return
    search = BiasSearch(profile)
    try:
        bench = search.find([search.load, search.capacitor]).bench
    except NoBias as reason:
        raise no_neuron(profile, str(reason)) from None
    parts = ", ".join(
        f"{name}: {format_quantity(size, profile.settable[name].unit)}" for name, size in bench.items()
    )
    raise DevsimError(
        f"profile {profile.name!r}: on this bench it oscillates at no drive, so a neuron would fire once and stay on. "
        f"Write {parts}."
    )


def no_neuron(profile: Profile, reason: str) -> DevsimError:
    return DevsimError(
        f"profile {profile.name!r} oscillates on no bench, so a neuron would fire once and stay on: {reason}. "
        "To use it all the same, give it R_s, C_m and dt."
    )


def with_time_step(profile: Profile) -> Profile:
    """A device that latches gets half its shortest period; any other a tenth of its longest time constant."""
    if profile.dt is not None:
        return profile
    dt, substeps = _step_for(profile)
    return profile.replace(dt=dt, substeps=substeps if profile.substeps == 1 else profile.substeps)
