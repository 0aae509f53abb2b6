"""Choose how a network's input becomes a drive, for a profile that does not say."""

from __future__ import annotations

import functools
import itertools
from dataclasses import replace

import numpy as np

from devsim.analysis.drive_range import LADDER
from devsim.analysis.firing_range import clipped_drive, firing_range, probed_steps, range_advice
from devsim.analysis.fixed_steps import state_history
from devsim.compiler.roots import explicit
from devsim.errors import DevsimError
from devsim.physics.expression import Node, evaluate, substitute
from devsim.physics.profile import Profile

_SWINGS = {"V": 1.0, "1": 0.5}  # of a state, by its unit: what counts as a full response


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
            f"profile {profile.name!r}: no constant drive takes it from silence to firing within "
            f"{probed_steps(profile)} steps, so the input cannot be scaled to it. "
            "Write a longer 'dt', or set 'input_scale'."
        )
    onset, top = found
    offset = profile.input_offset
    if offset is None:
        # A narrow window far from zero needs a bias, so that an input of 1 is its lower edge.
        offset = float(clipped_drive(profile, onset - (top - onset) / 2 if top / onset < 3 else 0.0))
    return (top - offset) / 3, offset


@functools.lru_cache(maxsize=64)
def _swinging_drive(profile: Profile) -> float | None:
    """Return the weakest constant drive, positive if one will do, that moves a state by a full swing from rest."""
    assert profile.dt is not None
    model, drives = profile.model, np.outer([1, -1], LADDER[::4]).ravel()
    steps = state_history(profile, np.append(0.0, drives))
    swung = np.zeros(len(drives), bool)
    for states in itertools.islice(steps, probed_steps(profile) * profile.substeps):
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
    offset = float(clipped_drive(profile, 0.0)) if profile.input_offset is None else profile.input_offset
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
