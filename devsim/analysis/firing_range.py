"""Small experiments on a profile: where it fires, and how fast."""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from devsim.analysis.drive_range import LADDER, TOO_WEAK, WITHIN, find_range
from devsim.analysis.fixed_steps import firing, state_history
from devsim.compiler.roots import explicit
from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.physics.expression import Node, evaluate, substitute
from devsim.physics.model import SPIKE, Model
from devsim.physics.profile import Profile
from devsim.solver.drive import UNIT_DRIVE
from devsim.solver.solve import solver_of

_BUSY = 0.5  # spikes per step at the top of the working range
_FEW_EQUATIONS = 3
_SWINGS = {"V": 1.0, "1": 0.5}  # of a state, by its unit: what counts as a full response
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


def _horizon(profile: Profile) -> int:
    """Return the steps to probe for. A drive that needs longer to cause a spike is of no use to a network."""
    return min(256, max(32, 1024 // profile.substeps))


def deliverable(profile: Profile, drives: Any) -> Any:
    """Return the drives (SI), clipped to the profile's `drive_range`."""
    return np.clip(drives, *profile.drive_range) if profile.drive_range else drives


def _spike_counts(profile: Profile, drives: np.ndarray, enough: float = math.inf) -> np.ndarray:
    assert profile.dt is not None
    drives = deliverable(profile, drives)
    if is_slow_to_step(profile.model):
        return solved_spikes(profile, drives, profile.dt * _horizon(profile))
    return firing(profile, drives, _horizon(profile), enough).steps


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
    stronger = deliverable(profile, onset * (1 + np.geomspace(1e-3, 1e3, samples)))
    counts = _spike_counts(profile, stronger)
    return float(onset), float(stronger[np.argmax(counts >= min(counts.max(), _BUSY * _horizon(profile)))])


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
        f"within {_horizon(profile)} steps. That takes {format_quantity(found[0], profile.model.input_unit, 3)}. "
        "Widen drive_range, or lower the threshold."
    )


def input_mapping(profile: Profile) -> tuple[float, float]:
    """Return (input_scale, input_offset) in SI, choosing what the profile leaves out.

    An input of 3 then reaches the top of the firing range, and an input of 0 never fires.
    """
    if profile.input_scale is not None:
        return profile.input_scale, profile.input_offset or 0.0
    found = firing_range(profile)
    if found is None and (advice := range_advice(profile)):
        raise DevsimError(advice)
    if found is None and profile.drive_range and firing_range(replace(profile, drive_range=None)):
        raise DevsimError(
            f"profile {profile.name!r}: it fires even at the weakest drive within drive_range, {profile.range_text()}, "
            "so the input cannot be scaled to it. Widen drive_range, or set 'input_scale'."
        )
    if found is None:
        raise DevsimError(
            f"profile {profile.name!r}: no constant drive takes it from silence to firing within {_horizon(profile)} "
            "steps, so the input cannot be scaled to it. Write a longer 'dt', or set 'input_scale'."
        )
    onset, top = found
    offset = profile.input_offset
    if offset is None:
        # A narrow window far from zero needs a bias, so that an input of 1 is its lower edge.
        offset = float(deliverable(profile, onset - (top - onset) / 2 if top / onset < 3 else 0.0))
    return (top - offset) / 3, offset


@functools.lru_cache(maxsize=64)
def _swinging_drive(profile: Profile) -> float | None:
    """Return the weakest constant drive, positive if one will do, that moves a state by a full swing from rest."""
    assert profile.dt is not None
    model, drives = profile.model, np.outer([1, -1], LADDER[::4]).ravel()
    steps = state_history(profile, np.append(0.0, drives))
    swung = np.zeros(len(drives), bool)
    for states in itertools.islice(steps, _horizon(profile) * profile.substeps):
        for state, values in zip(model.states.values(), states, strict=False):
            undriven, *_ = values = np.broadcast_to(values, len(drives) + 1)
            swung |= abs(values[1:] - undriven) >= _SWINGS.get(state.unit, np.inf)
    return float(f"{drives[swung][0]:.2g}") if swung.any() else None


def swing_time(profile: Profile) -> float | None:
    """Return the seconds that a full swing takes at the first speed, for a device such as a memristor that has no leak.

    The drive is the strongest that the profile names, or else one that puts a volt across the device.
    """
    model = explicit(profile.model)
    starts = {name: model.inline(state.start) for name, state in model.states.items()}

    def at_start(expression: Node, drives: np.ndarray) -> np.ndarray:
        value = evaluate(
            substitute(model.inline(expression), starts), {**profile.parameters, model.input: drives}
        )
        return np.nan_to_num(np.abs(np.broadcast_to(value, drives.shape)), posinf=0)

    signs = np.array([1.0, -1.0])
    if profile.drive_range:
        drives = np.array(profile.drive_range)
    elif profile.input_scale:
        drives = (profile.input_offset or 0.0) + signs * profile.input_scale
    elif model.input_unit in _SWINGS or "voltage" not in model.outputs:
        drives = signs * (model.input_unit in _SWINGS)
    else:
        drives = np.outer(LADDER[at_start(model.outputs["voltage"], LADDER) >= _SWINGS["V"]][:1], signs)
    speeds = [
        at_start(rate, drives).max(initial=0) / _SWINGS.get(model.states[name].unit, np.inf)
        for name, rate in model.derivatives.items()
    ]
    return 1 / max(speeds) if any(speeds) else None


def analogue_mapping(profile: Profile) -> tuple[float, float]:
    """`input_mapping`, for a layer that need not fire.

    If it does not, an input of 3 reaches the end of `drive_range`, or else an input of 1 gives a full swing.
    """
    if profile.input_scale is not None or firing_range(profile):
        return input_mapping(profile)
    offset = float(deliverable(profile, 0.0)) if profile.input_offset is None else profile.input_offset
    if profile.drive_range:
        low, high = profile.drive_range
        return ((high if high > offset else low) - offset) / 3, offset
    scale = _swinging_drive(profile) or (1.0 if profile.model.input_unit in _SWINGS else None)
    if scale is None:
        raise DevsimError(
            f"profile {profile.name!r} has no threshold to scale the input to. Set 'input_scale', the drive in "
            f"{profile.model.input_unit} for an input of 1, or 'drive_range'."
        )
    return scale, offset
