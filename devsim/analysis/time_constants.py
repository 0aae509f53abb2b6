"""A model's time constants, from its equations linearised at rest."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from devsim.analysis.relaxation import oscillator_of
from devsim.compiler.adjoint import gradient
from devsim.compiler.algebra import expand_powers
from devsim.compiler.roots import explicit
from devsim.compiler.step import exact_factor
from devsim.physics.expression import ZERO, Node, evaluate, evaluator, rebuild, substitute, symbols_in
from devsim.physics.model import SPIKE, Model
from devsim.physics.profile import Profile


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


def jacobians(model: Model, values: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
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
        np.abs(np.linalg.eigvals(jacobians(model, values)[0])).ravel() if model.derivatives else np.empty(0)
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
