"""Is the time step fit for the device? Refuse one that diverges, and put a figure on a coarse one."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from devsim.analysis.firing_range import firing_range, is_slow_to_step
from devsim.analysis.fixed_steps import firing
from devsim.analysis.relaxation import oscillator_of
from devsim.compiler.adjoint import gradient
from devsim.compiler.algebra import expand_powers
from devsim.compiler.roots import explicit
from devsim.compiler.step import exact_factor
from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.physics.expression import ZERO, Node, evaluate, evaluator, rebuild, substitute, symbols_in
from devsim.physics.model import SPIKE, Model
from devsim.physics.profile import MAX_SUBSTEPS, Profile

RESOLUTION = 10  # steps per time constant, below which the user is told


@functools.lru_cache(maxsize=64)
def _linearised(model: Model) -> tuple[dict[tuple[int, int], Node], list[Node]]:
    """Return the Jacobian's entries at rest, and the factors that are stepped exactly. The mode is left open."""
    solved, places = explicit(model), {name: k for k, name in enumerate(model.derivatives)}
    rates = [expand_powers(solved.inline(rate)) for rate in model.derivatives.values()]
    jacobian = {
        (row, places[name]): slope
        for row, rate in enumerate(rates)
        for name, slope in gradient(rate, places).items()
    }
    factors = [exact_factor(model, name, rate) for name, rate in zip(places, rates, strict=True)]
    rest = {name: solved.inline(state.start) for name, state in model.states.items() if not state.values}
    rest[model.input] = ZERO
    nodes = rebuild(
        [*jacobian.values(), *factors], lambda node, _: rest.get(node.value) if node.op == "symbol" else None
    )
    return dict(zip(jacobian, nodes, strict=False)), nodes[len(jacobian) :]


def decay_rates(model: Model) -> list[Node]:
    """Return each state's own rate at rest in every mode, in 1/s, as expressions of the parameters."""
    jacobian, factors = _linearised(model)
    return [
        -substitute(jacobian.get((k, k), ZERO), mode) for mode in model.modes() for k in range(len(factors))
    ]


def _matrices(model: Model, values: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return Jacobians [cases, n, n] and exact factors [cases, n], over all neurons and, within each, all modes."""
    (jacobian, factors), modes = _linearised(model), model.modes()
    known = {name: np.expand_dims(value, -1) for name, value in values.items()}
    known |= {name: np.array([mode[name].value for mode in modes]) for name in modes[0]}
    found = np.broadcast_arrays(*evaluator([*jacobian.values(), *factors])(known), np.zeros(len(modes)))
    table = np.stack(found[:-1], -1).reshape(-1, len(found) - 1)
    table = np.where(np.isfinite(table), table, 0.0)
    matrices = np.zeros((len(table), len(factors), len(factors)))
    for k, (row, column) in enumerate(jacobian):
        matrices[:, row, column] = table[:, k]
    return matrices, table[:, len(jacobian) :]


def time_constants(model: Model, values: Mapping[str, Any]) -> np.ndarray:
    """Return them in seconds, at rest and in every mode; none for a pure integrator."""
    rates = (
        np.abs(np.linalg.eigvals(_matrices(model, values)[0])).ravel() if model.derivatives else np.empty(0)
    )
    return 1 / rates[rates > 1e-12 * rates.max(initial=0)]


def shortest_time_constant(model: Model, values: Mapping[str, Any]) -> float:
    """Return it in seconds. A switch's discharge counts too: between close thresholds it can be far shorter."""
    shortest, oscillator = float(time_constants(model, values).min(initial=math.inf)), oscillator_of(model)
    if oscillator and oscillator.discharges and not any(np.ndim(value) for value in values.values()):
        return min(shortest, oscillator.shortest_discharge(values))
    return shortest


def retention(profile: Profile, values: Mapping[str, float]) -> float:
    """Return the share of its past that the state behind the spike, or else the first, keeps over one `dt`, at rest."""
    assert profile.dt is not None
    model = profile.model
    watched = symbols_in(explicit(model).spike_margin()) if SPIKE in model.events else model.derivatives
    rates = [
        rate for name, rate in zip(model.derivatives, decay_rates(model), strict=False) if name in watched
    ]
    if not rates:
        return 0.0
    decay = float(evaluate(rates[0], values)) * profile.dt
    kept = (
        (1 - decay / profile.substeps) ** profile.substeps
        if profile.integrator == "euler"
        else math.exp(-decay)
    )
    return min(max(kept, 0.0), 1.0)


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
    jacobian, factors = _matrices(profile.model, values)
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
