"""Find the values that fit all the measurements at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from devsim.errors import DevsimError
from devsim.fitting.features.signal import correlation_length, persistence
from devsim.fitting.iv.starts import loop_start
from devsim.fitting.objectives.cycles import Cycles
from devsim.fitting.objectives.loop import SweptDevice
from devsim.fitting.objectives.objective import Feature, Objective, Series, Values, widening
from devsim.fitting.oscillating_start import affordable_steps, oscillating_start
from devsim.fitting.parameter_space import ParameterSpace
from devsim.fitting.requirements import Requirements

_CANDIDATES, _RESTARTS = 64, 5
_LEAST_NOISE = 1e-6  # of a signal; the solver is no better, and no interval may be of zero width


def compare(objective: Objective, values: Values) -> tuple[list[Series], list[Feature]]:
    return objective.compare({**values, **objective.data.bench})


def _robust(residuals: np.ndarray, knee: float) -> np.ndarray:
    return residuals if np.isinf(knee) else residuals / np.sqrt((1 + np.hypot(1, residuals / knee)) / 2)


class WeightedResiduals:
    """Residuals in units of their noise, which is estimated from how the model fits at `values`."""

    def __init__(
        self, objectives: Sequence[Objective], values: Values, leverage: np.ndarray | None = None
    ) -> None:
        self.objectives, self.sigmas, row = objectives, [], 0
        self.knees: list[float] = []  # of each series: a residual beyond it counts less than by its square
        for each in objectives:
            series, features = compare(each, values)
            for found in series:
                self.knees.append(found.knee)
                residuals = _robust(found.residuals(), self.knees[-1])
                spent = leverage[row : row + len(residuals)].sum() if leverage is not None else 0.0
                length, row = correlation_length(residuals), row + len(residuals)
                freedom = max(len(residuals) - spent, 0.5)
                sigma = np.sqrt(residuals @ residuals / freedom * length) * widening(freedom / length)
                self.sigmas.append(max(sigma, _LEAST_NOISE * found.span))
            self.sigmas += [mark.sigma for mark in features]
            row += len(features)

    def __call__(self, values: Values) -> np.ndarray:
        parts: list[np.ndarray] = []
        knees = iter(self.knees)
        for series, features in (compare(each, values) for each in self.objectives):
            parts += [_robust(found.residuals(), next(knees)) for found in series]
            parts += [np.array([mark.residual]) for mark in features]
        return np.concatenate([part / sigma for part, sigma in zip(parts, self.sigmas, strict=True)])


@dataclass(frozen=True)
class Optimum:
    space: ParameterSpace  # which starts at the best values
    converged: bool


def search(
    objectives: Sequence[Objective], space: ParameterSpace, required: Requirements, max_steps: int
) -> Optimum:
    space = _starting_values(objectives, space, required, max_steps)
    if not all(
        np.isfinite(s.residuals()).all() for each in objectives for s in compare(each, space.start)[0]
    ):
        raise DevsimError(
            "no values were found at which the model behaves like the measurement. Check the drive and the load, and "
            "start from a profile that does, with --set."
        )
    for each in objectives:
        if isinstance(each, SweptDevice):
            each.settle({**space.start, **each.data.bench})
    return refine(objectives, space, required, max_steps)


def refine(
    objectives: Sequence[Objective], space: ParameterSpace, required: Requirements, max_steps: int
) -> Optimum:
    """Each round weighs the series anew, by the noise that the last one left."""
    swept = all(isinstance(each, SweptDevice) for each in objectives)  # which start near, and cost more
    cycles = any(isinstance(each, Cycles) for each in objectives)
    for _ in range(2 if swept else 3):
        steps = affordable_steps(objectives, space, max_steps)
        weighed = WeightedResiduals(objectives, space.start)
        values, converged = space.minimise(
            required.added_to(weighed, 1e4), 0.02, steps, 1e-4 if swept else 1e-5 if cycles else 1e-8
        )
        space = space.at(values)
        for each in objectives:
            each.settle({**values, **each.data.bench})
        if not converged:
            break
    return Optimum(space, converged)


def _starting_values(
    objectives: Sequence[Objective], space: ParameterSpace, required: Requirements, max_steps: int
) -> ParameterSpace:
    for each in objectives:
        guess = each.first_guess({**space.start, **each.data.bench})
        space = space.at(space.start | {name: value for name, value in guess.items() if name in space.limits})
    if loops := [each for each in objectives if isinstance(each, SweptDevice)]:
        space = loop_start(loops, space, required, max_steps)
        if len(loops) == len(objectives):
            return space

    if any(isinstance(each, Cycles) for each in objectives):
        return oscillating_start(objectives, space, required, max_steps)

    def rough(values: Values) -> np.ndarray:
        parts = [each.rough({**values, **each.data.bench}) for each in objectives]
        return np.concatenate([part / np.sqrt(len(part) * len(parts)) for part in parts])

    def cost(values: Values) -> float:
        return float(np.nan_to_num(np.linalg.norm(residuals_at(values)), nan=np.inf))

    def descend(start: ParameterSpace) -> ParameterSpace:
        return space.at(start.minimise(residuals_at, 1e-5, min(max_steps, 60))[0])

    residuals_at = required.added_to(rough, 1.0)
    best, others = descend(space), None
    for _ in range(min(_RESTARTS, max_steps // 10)):
        residuals = rough(best.start)
        is_noise = len(residuals) > 50 and persistence(residuals) < 0.2 and cost(best.start) < 0.15
        if cost(best.start) < 0.01 or is_noise:
            break
        others = sorted(_scattered(space), key=lambda other: -cost(other.start)) if others is None else others
        if cost((other := descend(others.pop())).start) < 0.9 * cost(best.start):
            best = other
    return best


def _scattered(space: ParameterSpace) -> list[ParameterSpace]:
    """Return other starts, from near to a hundredfold away."""
    steps = 2 * qmc.Sobol(len(space.limits), seed=0).random(_CANDIDATES) - 1
    factors = 10 ** (steps * np.linspace(0.1, 2, _CANDIDATES)[:, None])
    return [
        space.at(
            space.start | {name: space.start[name] * f for name, f in zip(space.limits, row, strict=True)}
        )
        for row in factors
    ]
