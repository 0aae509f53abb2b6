"""Find values at which a model oscillates as measured, from a start at which it need not oscillate at all."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import least_squares

from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.fitting.objectives.cycles import Cycles
from devsim.fitting.objectives.objective import Objective, Values
from devsim.fitting.parameter_space import ParameterSpace
from devsim.fitting.requirements import Requirements
from devsim.fitting.similarity import Similarity

_CLOSE = 0.05  # a rough misfit that no other start need better
_WIDE = 2e-3  # a difference that runs at a loose tolerance can bear
_End = tuple[float, dict[str, float]]  # a misfit, and its values


def affordable_steps(objectives: Sequence[Objective], space: ParameterSpace, max_steps: int) -> int:
    """Each step runs the solver for every trace and parameter, so a model that is slow to solve gets fewer."""
    traces = [each for each in objectives if isinstance(each, Cycles)]
    work = [each.cycle(space.start | each.data.bench).work for each in traces]
    if not work:
        return max_steps
    allowed = max_steps * (5000 + 100 * max_steps) * max(len(work), 2)
    return int(np.clip(allowed / (sum(work) * (len(space.limits) + 1)), 1, max_steps))


def oscillating_start(
    objectives: Sequence[Objective], space: ParameterSpace, required: Requirements, max_steps: int
) -> ParameterSpace:
    """Descend from the start if it oscillates, and then from the best of many others, as `max_steps` allows."""
    search, effort = _RoughSearch(objectives, space, required, max_steps), min(max_steps, 100)
    widest = max(search.traces, key=lambda each: each.steady.amplitude)
    similar = Similarity(widest, space)
    ends = [
        search.descend(values, 8 + effort // 5) for values in search.ranked(similar.matched(space.start))[:1]
    ]
    if not ends or (ends[0][0] > _CLOSE and search.left > 0):
        found: list[dict[str, float]] = []
        for values in similar.oscillating(lambda: search.left > 0, effort):
            found += search.ranked(similar.matched(values))[:1]
            if search.left < 0.5 * search.budget:
                break
        for values in search.ranked(found)[: 1 + effort // 14]:
            if ends and (search.left < 0.2 * search.budget or _agree(ends)):
                break
            ends.append(search.descend(values, 5 + effort // 10))
    if not ends:
        drive = format_quantity(widest.trace.drive, widest.model.input_unit)
        raise DevsimError(
            f"no values were found at which the model oscillates at {drive}, as {widest.data.name} does. Check the "
            "drive and the load, and that the model can oscillate; or start from values at which it does, with --set."
        )
    ends.sort(key=lambda end: end[0])
    for _, values in [search.descend(ends[0][1], 5 + effort // 4), *ends]:
        if all(np.isfinite(each.cycle(values | each.data.bench).period) for each in search.traces):
            return space.at(values)
    raise DevsimError(
        "no values were found at which the model oscillates in all the traces at once. Check each one's drive and "
        "bench, or fit them one at a time."
    )


def _agree(ends: list[_End]) -> bool:
    """Is the best close enough, or fairly close and reached twice?"""
    best, second = [*sorted(end[0] for end in ends), np.inf][:2]
    return best < _CLOSE or (best < 3 * _CLOSE and second < 1.2 * best)


class _RoughSearch:
    def __init__(
        self, objectives: Sequence[Objective], space: ParameterSpace, required: Requirements, max_steps: int
    ) -> None:
        self.objectives, self.space = objectives, space
        self.traces = [each for each in objectives if isinstance(each, Cycles)]
        self.residuals_at = required.added_to(self._rough, 10.0)
        self.budget = (100_000 + 7000 * max_steps) * max(len(self.traces), 2)  # of work, as `Cycle` counts it
        self._before = self._spent()
        self._costs: dict[tuple[float, ...], float] = {}

    def _spent(self) -> float:
        return sum(each.work for each in self.traces)

    @property
    def left(self) -> float:
        return self.budget + self._before - self._spent()

    def _rough(self, values: Values) -> np.ndarray:
        parts = []
        for each in self.objectives:
            part = each.rough({**values, **each.data.bench})
            parts.append(part if isinstance(each, Cycles) else part / np.sqrt(len(part)))
        return np.nan_to_num(np.concatenate(parts), nan=1.0) / np.sqrt(len(parts))

    def cost(self, values: Values) -> float:
        if (key := tuple(values.values())) not in self._costs:
            self._costs[key] = float(np.linalg.norm(self.residuals_at(values)))
        return self._costs[key]

    def ranked(self, candidates: list[dict[str, float]]) -> list[dict[str, float]]:
        return sorted(candidates, key=self.cost)

    def descend(self, values: Values, steps: int) -> _End:
        """It ends early once it has used half of the work that was left."""
        here, reserve = self.space.at(values), max(self.left / 2, 0)
        bounds = here.bounds()
        first, latest = np.clip(1.0, *bounds), np.empty(0)

        def tethered(point: np.ndarray) -> np.ndarray:
            nonlocal latest
            latest = np.append(self.residuals_at(here.values(point)), 0.004 * (point - first))
            return latest

        def jacobian(point: np.ndarray) -> np.ndarray:
            base, moves = latest, np.diag(np.where(point + _WIDE < bounds[1], _WIDE, -_WIDE))
            if self.left < reserve:
                return np.zeros((len(base), len(point)))
            return np.array([(tethered(point + move) - base) / move.sum() for move in moves]).T

        best = least_squares(tethered, first, jacobian, bounds, ftol=5e-3, xtol=1e-4, max_nfev=steps)
        return self.cost(found := here.values(best.x)), found
