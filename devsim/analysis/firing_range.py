"""The constant drives at which a neuron fires within a network's steps."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from devsim.analysis.drive_range import LADDER, TOO_WEAK, WITHIN, find_range
from devsim.analysis.fixed_steps import firing
from devsim.config.units import format_quantity
from devsim.physics.model import SPIKE, Model
from devsim.physics.profile import Profile
from devsim.solver.drive import UNIT_DRIVE
from devsim.solver.solve import solver_of

_BUSY = 0.5  # spikes per step at the top of the working range
_FEW_EQUATIONS = 3
_PROBED_DRIVES = 65  # across a drive_range


def is_slow_to_step(model: Model) -> bool:
    """Large circuits, unknowns and a device's fast states take far longer in fixed steps than in the solver."""
    stiff = len(model.derivatives) > _FEW_EQUATIONS or (model.device and model.device.derivatives)
    return bool(model.unknowns or ((model.circuit or model.device) and stiff))


def solved_spikes(profile: Profile, drives: np.ndarray, duration: float) -> np.ndarray:
    """Return the number of spikes within `duration` seconds of each constant drive, by the accurate solver."""
    solver, max_steps = solver_of(profile.model), 20_000 * max(len(profile.model.members), 1)
    outcome = solver.many(profile.parameters, UNIT_DRIVE, drives.ravel(), duration, 1e-4, max_steps=max_steps)
    return outcome.summaries["spikes"].reshape(drives.shape)


def probed_steps(profile: Profile) -> int:
    """Return the steps to probe for. A drive that needs longer to cause a spike is of no use to a network."""
    return min(256, max(32, 1024 // profile.substeps))


def clipped_drive(profile: Profile, drives: Any) -> Any:
    """Return the drives (SI), clipped to the profile's `drive_range`."""
    return np.clip(drives, *profile.drive_range) if profile.drive_range else drives


def _spike_counts(profile: Profile, drives: np.ndarray, enough: float = math.inf) -> np.ndarray:
    assert profile.dt is not None
    drives = clipped_drive(profile, drives)
    if is_slow_to_step(profile.model):
        return solved_spikes(profile, drives, profile.dt * probed_steps(profile))
    return firing(profile, drives, probed_steps(profile), enough).steps


@functools.lru_cache(maxsize=64)
def firing_range(profile: Profile) -> tuple[float, float] | None:
    """Return the weakest constant drive that fires, and the one that fires busily or fastest, in SI.

    Both lie within `drive_range`. None if no drive there fires, or if the weakest does.
    """
    if SPIKE not in profile.model.events:
        return None
    signs, slow = np.array([1, -1]), is_slow_to_step(profile.model)
    ladder, rounds, points, samples = (LADDER[::8], 4, 5, 48) if slow else (LADDER, 1, 126, 256)

    def fires(rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.where(_spike_counts(profile, signs[rows, None] * sizes, enough=1) > 0, WITHIN, TOO_WEAK)

    found = find_range(fires, np.stack([ladder, ladder]), rounds, points)
    if not (usable := found.found & (found.first > LADDER[0])).any():
        return None
    onset = (signs * found.first)[usable][0]
    stronger = clipped_drive(profile, onset * (1 + np.geomspace(1e-3, 1e3, samples)))
    counts = _spike_counts(profile, stronger)
    return float(onset), float(
        stronger[np.argmax(counts >= min(counts.max(), _BUSY * probed_steps(profile)))]
    )


def _fires_in_range(profile: Profile) -> bool:
    """A quick trial, which may miss a narrow window."""
    assert profile.dt is not None and profile.drive_range
    drives = np.linspace(*profile.drive_range, _PROBED_DRIVES)
    return bool(_spike_counts(profile, drives[:: 8 if is_slow_to_step(profile.model) else 1], enough=1).any())


@functools.lru_cache(maxsize=64)
def range_advice(profile: Profile) -> str | None:
    """Return what the user should know, if `drive_range` keeps the neuron from firing."""
    if not profile.drive_range or _fires_in_range(profile) or firing_range(profile):
        return None
    if not (found := firing_range(replace(profile, drive_range=None))):
        return None
    return (
        f"profile {profile.name!r}: no constant drive within drive_range, {profile.range_text()}, makes it fire "
        f"within {probed_steps(profile)} steps. That takes {format_quantity(found[0], profile.model.input_unit, 3)}. "
        "Widen drive_range, or lower the threshold."
    )
