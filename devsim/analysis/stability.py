"""Is the time step fit for the device? Refuse one that diverges, and put a figure on a coarse one."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from devsim.analysis.firing_range import firing_range, is_slow_to_step
from devsim.analysis.fixed_steps import firing
from devsim.analysis.time_constants import (
    jacobians,
    shortest_time_constant,
)
from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.physics.expression import evaluate
from devsim.physics.profile import MAX_SUBSTEPS, Profile

RESOLUTION = 10  # steps per time constant, below which the user is told


def _seconds(value: float) -> str:
    return format_quantity(value, "s", 3)


def _remedy(profile: Profile, tau: float) -> str:
    assert profile.dt is not None
    substeps = math.ceil(RESOLUTION * profile.dt / tau)
    shorter = f"a dt of at most {_seconds(0.995 * tau / RESOLUTION)}"
    return f"Write 'substeps: {substeps}' or {shorter}" if substeps <= MAX_SUBSTEPS else f"Write {shorter}"


def diverging(profile: Profile, values: Mapping[str, Any]) -> np.ndarray:
    """Return, for each device in a flat array, whether the step amplifies what the equations damp."""
    assert profile.dt is not None
    if not profile.model.derivatives:
        return np.zeros(1, bool)
    step = profile.dt / profile.substeps
    jacobian, factors = jacobians(profile.model, values)
    identity = np.eye(jacobian.shape[-1])
    growth = identity + step * jacobian
    if profile.integrator == "exponential":
        growth = np.broadcast_to(identity, jacobian.shape).copy()
        z = np.minimum(factors * step, 50)
        spans = step * np.divide(np.expm1(z), z, out=np.ones_like(z), where=z != 0)
        for row in range(len(identity)):
            growth[:, row] += spans[:, row, None] * np.einsum("cj,cjk->ck", jacobian[:, row], growth)
    damped = np.linalg.eigvals(jacobian).real.max(-1) * step <= 1e-12
    growing = np.abs(np.linalg.eigvals(growth)).max(-1) > 1 + 1e-9
    return (damped & growing).reshape(-1, len(profile.model.modes())).any(1)


def check_stable(profile: Profile, values: Mapping[str, Any]) -> None:
    """Refuse a step that diverges. `values` may hold per-neuron arrays."""
    assert profile.dt is not None
    if diverging(profile, values).any():
        step = profile.dt / profile.substeps
        tau = shortest_time_constant(profile.model, values)
        other = ", or 'integrator: exponential'" if profile.integrator == "euler" else ""
        raise DevsimError(
            f"profile {profile.name!r}: dt: {profile.integrator} steps of {_seconds(step)} diverge on a device "
            f"whose shortest time constant is {_seconds(tau)}. {_remedy(profile, tau)}{other}."
        )


def coarse_step_advice(profile: Profile, values: Mapping[str, Any]) -> str | None:
    """Return what the user should know about the time step, or None if it resolves the device."""
    assert profile.dt is not None
    step = profile.dt / profile.substeps
    tau = shortest_time_constant(profile.model, values)
    if step * RESOLUTION > tau * (1 + 1e-9):
        errors = None
        if all(np.ndim(value) == 0 for value in values.values()) and not is_slow_to_step(profile.model):
            changed = {
                name: float(value) for name, value in values.items() if value != profile.parameters[name]
            }
            errors = rate_errors(profile.replace(**changed) if changed else profile, tau)
        effect = f", so firing rates are off by {errors[0]:+.0%} to {errors[1]:+.0%}" if errors else ""
        return (
            f"profile {profile.name!r}: a step of {_seconds(step)} is coarse for the device's shortest time "
            f"constant of {_seconds(tau)}{effect}. {_remedy(profile, tau)} to follow the circuit more closely."
        )
    for name, event in profile.model.events.items():
        steps = np.ravel(evaluate(profile.model.inline(event.delay), values)) / step
        steps = steps[steps > 0]
        if (error := np.abs(np.maximum(np.rint(steps), 1) / steps - 1).max(initial=0)) > 0.02:
            return (
                f"profile {profile.name!r}: the delay of event {name!r} is off by {error:.0%} in whole steps of "
                f"{_seconds(step)}. Write a 'dt' or 'substeps' whose step divides the delay."
            )
    return None


def first_intervals(
    profile: Profile, drives: np.ndarray, step: float, integrator: str, limit: int
) -> np.ndarray:
    """Return the seconds between the first two spikes at each drive; NaN without two in `limit` steps."""
    return firing(profile, drives, limit, enough=2, step=(step, integrator)).interval


@functools.lru_cache(maxsize=64)
def rate_errors(profile: Profile, tau: float) -> tuple[float, float] | None:
    """Return the lowest and highest relative error of the firing rate, against steps of `tau` / 300."""
    assert profile.dt is not None
    if (found := firing_range(profile)) is None:
        return None
    onset, top = found
    drives = np.linspace(onset * 1.0125, max(top, onset * 1.1, key=abs), 32)
    coarse = first_intervals(profile, drives, profile.dt / profile.substeps, profile.integrator, 2000)
    errors = first_intervals(profile, drives, tau / 300, "exponential", 12_000) / coarse - 1
    return (float(np.nanmin(errors)), float(np.nanmax(errors))) if np.isfinite(errors).any() else None
