"""Small NumPy experiments on a profile's step: where it fires, and how fast."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from devsim.analysis.drive_range import LADDER, TOO_WEAK, WITHIN, find_range
from devsim.analysis.steady_start import settled_states
from devsim.compiler.adjoint import plain
from devsim.compiler.step import INPUT, INPUT_OFFSET, INPUT_SCALE, STEP, Step, derive_step
from devsim.errors import DevsimError
from devsim.physics.expression import evaluator
from devsim.physics.model import Model
from devsim.physics.profile import Profile

_BUSY = 0.5  # spikes per step at the top of the working range


@functools.lru_cache(maxsize=16)
def _stepper(model: Model, integrator: str) -> tuple[Step, Callable[[Mapping[str, Any]], list[Any]]]:
    derived = derive_step(model, integrator)
    return derived, evaluator(plain([*derived.after.values(), derived.spike]))


def spike_trains(profile: Profile, drives: np.ndarray, step: float, integrator: str) -> Iterator[np.ndarray]:
    """Yield, step after step of `step` seconds, which of the constant `drives` (SI) caused a spike."""
    derived, advance = _stepper(profile.model, integrator)
    values = {**profile.parameters, INPUT: drives, INPUT_SCALE: 1.0, INPUT_OFFSET: 0.0, STEP: step}
    states = evaluator(list(derived.start.values()))(values)
    settled = settled_states(profile.model, profile.parameters)
    states = [settled.get(name, start) for name, start in zip(derived.start, states, strict=True)]
    while True:
        *states, spike = advance(values | dict(zip(derived.after, states, strict=True)))
        yield np.broadcast_to(spike == 1, drives.shape)


def _horizon(profile: Profile) -> int:
    """Return the steps to probe for. A drive that needs longer to cause a spike is of no use to a network."""
    return min(256, max(32, 1024 // profile.substeps))


def _spike_counts(profile: Profile, drives: np.ndarray) -> np.ndarray:
    assert profile.dt is not None
    trains = spike_trains(profile, drives, profile.dt / profile.substeps, profile.integrator)
    return np.sum(
        [np.any([next(trains) for _ in range(profile.substeps)], 0) for _ in range(_horizon(profile))], 0
    )


@functools.lru_cache(maxsize=64)
def firing_range(profile: Profile) -> tuple[float, float] | None:
    """Return the weakest constant drive that fires, and the one that fires busily or fastest, in SI.

    None if no drive fires, or if the device fires with none.
    """
    signs = np.array([1, -1])

    def fires(rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.where(_spike_counts(profile, signs[rows, None] * sizes) > 0, WITHIN, TOO_WEAK)

    found = find_range(fires, np.stack([LADDER, LADDER]), rounds=1, points=126)
    if not (usable := found.found & (found.first > LADDER[0])).any():
        return None
    onset = (signs * found.first)[usable][0]
    stronger = onset * (1 + np.geomspace(1e-3, 1e3, 256))
    counts = _spike_counts(profile, stronger)
    return float(onset), float(stronger[np.argmax(counts >= min(counts.max(), _BUSY * _horizon(profile)))])


def input_mapping(profile: Profile) -> tuple[float, float]:
    """Return (input_scale, input_offset) in SI, choosing what the profile leaves out.

    An input of 3 then reaches the top of the firing range, and an input of 0 never fires.
    """
    if profile.input_scale is not None:
        return profile.input_scale, profile.input_offset or 0.0
    found = firing_range(profile)
    if found is None:
        raise DevsimError(
            f"profile {profile.name!r}: no constant drive takes it from silence to firing within {_horizon(profile)} "
            "steps, so the input cannot be scaled to it. Write a longer 'dt', or set 'input_scale'."
        )
    onset, top = found
    offset = profile.input_offset
    if offset is None:
        # A narrow window far from zero needs a bias, so that an input of 1 is its lower edge.
        offset = onset - (top - onset) / 2 if top / onset < 3 else 0.0
    return (top - offset) / 3, offset
