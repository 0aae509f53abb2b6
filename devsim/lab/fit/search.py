"""Find the values that fit all the evidence at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from devsim.errors import DevsimError
from devsim.lab.fit.evidence import Evidence, Landmark, Series, Values, widening
from devsim.lab.fit.requirements import Requirements
from devsim.lab.fit.signal import correlation_length, persistence
from devsim.lab.fit.space import Space

_CANDIDATES, _RESTARTS = 64, 5
_LEAST_NOISE = 1e-6  # of a signal; the solver is no better, and no interval may be of zero width


def compare(evidence: Evidence, values: Values) -> tuple[list[Series], list[Landmark]]:
    return evidence.compare({**values, **evidence.data.bench})


class Weighed:
    """Residuals in units of their noise, which is estimated from how the model fits at `values`."""

    def __init__(
        self, evidence: Sequence[Evidence], values: Values, leverage: np.ndarray | None = None
    ) -> None:
        self.evidence, self.sigmas, row = evidence, [], 0
        for each in evidence:
            series, landmarks = compare(each, values)
            for found in series:
                residuals = found.residuals()
                spent = leverage[row : row + len(residuals)].sum() if leverage is not None else 0.0
                length, row = correlation_length(residuals), row + len(residuals)
                freedom = max(len(residuals) - spent, 0.5)
                sigma = np.sqrt(residuals @ residuals / freedom * length) * widening(freedom / length)
                self.sigmas.append(max(sigma, _LEAST_NOISE * found.span))
            self.sigmas += [mark.sigma for mark in landmarks]
            row += len(landmarks)

    def __call__(self, values: Values) -> np.ndarray:
        parts: list[np.ndarray] = []
        for series, landmarks in (compare(each, values) for each in self.evidence):
            parts += [found.residuals() for found in series] + [
                np.array([m.model - m.measured]) for m in landmarks
            ]
        return np.concatenate([part / sigma for part, sigma in zip(parts, self.sigmas, strict=True)])


@dataclass(frozen=True)
class Optimum:
    space: Space  # which starts at the best values
    converged: bool


def search(evidence: Sequence[Evidence], space: Space, required: Requirements, most_steps: int) -> Optimum:
    space = _starting_values(evidence, space, required, most_steps)
    if not all(np.isfinite(s.residuals()).all() for each in evidence for s in compare(each, space.start)[0]):
        raise DevsimError(
            "no values were found at which the model behaves like the measurement. Check the drive and the load, and "
            "start from a profile that does, with --set."
        )
    return refine(evidence, space, required, most_steps)


def refine(evidence: Sequence[Evidence], space: Space, required: Requirements, most_steps: int) -> Optimum:
    """Each round weighs the series anew, by the noise that the last one left."""
    for _ in range(3):
        weighed = Weighed(evidence, space.start)
        values, converged = space.minimise(required.added_to(weighed, 1e4), 0.02, most_steps)
        space = space.at(values)
        for each in evidence:
            each.settle({**values, **each.data.bench})
        if not converged:
            break
    return Optimum(space, converged)


def _starting_values(
    evidence: Sequence[Evidence], space: Space, required: Requirements, most_steps: int
) -> Space:
    for each in evidence:
        guess = each.first_guess({**space.start, **each.data.bench})
        space = space.at(space.start | {name: value for name, value in guess.items() if name in space.limits})

    def rough(values: Values) -> np.ndarray:
        parts = [each.rough({**values, **each.data.bench}) for each in evidence]
        return np.concatenate([part / np.sqrt(len(part) * len(parts)) for part in parts])

    def cost(values: Values) -> float:
        return float(np.nan_to_num(np.linalg.norm(objective(values)), nan=np.inf))

    def descend(start: Space) -> Space:
        return space.at(start.minimise(objective, 1e-5, min(most_steps, 60))[0])

    objective = required.added_to(rough, 1.0)
    best, others = descend(space), None
    for _ in range(min(_RESTARTS, most_steps // 10)):
        residuals = rough(best.start)
        is_noise = len(residuals) > 50 and persistence(residuals) < 0.2 and cost(best.start) < 0.15
        if cost(best.start) < 0.01 or is_noise:
            break
        others = sorted(_scattered(space), key=lambda other: -cost(other.start)) if others is None else others
        if cost((other := descend(others.pop())).start) < 0.9 * cost(best.start):
            best = other
    return best


def _scattered(space: Space) -> list[Space]:
    """Return other starts, from near to a hundredfold away."""
    steps = 2 * qmc.Sobol(len(space.limits), seed=0).random(_CANDIDATES) - 1
    factors = 10 ** (steps * np.linspace(0.1, 2, _CANDIDATES)[:, None])
    return [
        space.at(
            space.start | {name: space.start[name] * f for name, f in zip(space.limits, row, strict=True)}
        )
        for row in factors
    ]
