"""Values from which a fit to I-V loops can converge, found without a good guess.

Many devices are drawn on the scales of the data. The best are improved while a load line through each reading holds
them near the measured curve: there a jump, even a thermal runaway, is a smooth residual. The best of those then run
free, and are compared by means over several steps, which change smoothly as a jump moves.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.optimize import least_squares

from devsim.fitting.features.sweeps import Sweep
from devsim.fitting.iv.scales import Coordinates, is_timed
from devsim.fitting.objectives.loop import SweptDevice
from devsim.fitting.parameter_space import ParameterSpace
from devsim.fitting.requirements import Requirements

Residuals = Callable[[np.ndarray], np.ndarray]  # from [points, coordinates] to [points, residuals]
_ROWS = 70  # of a sweep; twice that where it has two polarities
_SWEEPS = 3  # of all files together
_FAILED = 5.0  # the residual of a reading that a device does not get to
_SOFT = 0.3  # a larger residual counts less than its square
_MISPLACED = 0.8  # a residual that only the wrong branch explains
_STEP, _TOLERANCE = 1e-3, 1e-6
_NOISE, _FAIR = 0.003, 0.2  # costs, which are about the rms of the residuals
_FULL_EFFORT = 200  # steps of a fit
_DRAWS, _STARTS, _MIXED = 200, 10, 3  # in each round, at that effort


_cost = operator.itemgetter(0)


class _Thinned:
    """A sweep's first cycles, with fewer readings."""

    def __init__(self, objective: SweptDevice, sweep: Sweep) -> None:
        self.bench, self.own, self.stepper = (
            objective.bench,
            objective.data.bench,
            objective.bench.stepper(sweep),
        )
        sweep = sweep.rows(slice(sweep.cycles()[: 1 + self.bench.has_memory][-1].stop))
        usable = np.flatnonzero(sweep.counted | sweep.limited)
        turns = np.flatnonzero(np.diff(np.sign(np.diff(sweep.levels)))) + 1
        sharp = [row + k for _, row in sweep.jumps(sweep.steadied) for k in (-1, 0, 1, 2)]
        count = _ROWS * min(len(sweep.excursions()), 2)
        even = np.linspace(0, len(sweep.levels) - 1, count).round().astype(int)
        rows = np.union1d(even, np.intersect1d([*sharp, *turns[: 8 * (len(turns) <= 8)]], usable)).astype(int)
        self.free_program, self.sweep = self.bench.program(sweep, rows), sweep.rows(rows)
        sweep = self.sweep
        self.seen = sweep.counted | sweep.limited
        self.hidden = sweep.limited & (not sweep.falls_back)
        self.ratio = np.log(np.abs(sweep.steadied / sweep.levels))
        self.true_ratio = np.log(np.abs(sweep.steadied / sweep.forced))
        loads = np.exp(
            -np.interp(np.arange(len(rows)), np.flatnonzero(self.seen), self.true_ratio[self.seen])
        )
        self.held_program = replace(
            self.free_program,
            levels=np.where(self.hidden, 1, 2) * sweep.forced,
            loads=np.where(self.hidden, 0.0, loads),
        )

    def held(self, values: dict[str, Any]) -> np.ndarray:
        forced, response, *_ = self.stepper.run(values | self.own, self.held_program, _TOLERANCE)
        ratio = np.log(np.abs(response / np.where(self.hidden, self.sweep.forced, forced)))
        return _softened((ratio - self.true_ratio)[:, self.seen])

    def free(self, values: dict[str, Any]) -> np.ndarray:
        forced, _, mean, *_ = self.stepper.run(values | self.own, self.free_program, _TOLERANCE)
        levels, smooth = self.sweep.levels, self.seen[1:] & self.seen[:-1]
        means = (mean[:, 1:] - (self.ratio[1:] + self.ratio[:-1]) / 2)[
            :, smooth & (levels[1:] * levels[:-1] > 0)
        ]
        means = np.nan_to_num(means, nan=_FAILED)
        parts = [ndimage.gaussian_filter1d(means, width, axis=1) for width in (1, 5)]
        if self.sweep.falls_back:
            parts.append(np.log(np.abs(forced / self.sweep.forced))[:, self.sweep.limited])
        return _softened(np.hstack(parts))

    def lenient(self, values: dict[str, Any]) -> np.ndarray:
        """A reading on the wrong branch hardly pulls at all."""
        found = self.stepper.run(values | self.own, self.free_program, _TOLERANCE)
        errors = np.log(np.abs(found.response / self.sweep.steadied))[:, self.seen]
        errors = np.nan_to_num(errors, nan=_FAILED)
        return np.hstack([0.1 * np.tanh(errors / 0.1) / np.sqrt(errors.shape[1]), 0.05 * self.free(values)])

    def misplaces_a_jump(self, values: dict[str, Any]) -> bool:
        response = self.stepper.run(values | self.own, self.free_program, _TOLERANCE).response
        return not np.abs(np.log(np.abs(response / self.sweep.steadied)))[:, self.seen].max() < _MISPLACED


def _softened(residuals: np.ndarray) -> np.ndarray:
    """Their squares add up to the mean of a loss that grows only in proportion for large ones."""
    finite = np.clip(np.nan_to_num(residuals, nan=_FAILED), -50, 50)
    return finite / np.sqrt((1 + np.hypot(1, finite / _SOFT)) / 2 * finite.shape[1])


class _Search:
    def __init__(
        self, parts: list[_Thinned], coordinates: Coordinates, required: Requirements, steps: int
    ) -> None:
        self.parts, self.coordinates, self.required, self.steps = parts, coordinates, required, steps
        self.held, self.free = self._residuals(_Thinned.held), self._residuals(_Thinned.free)

    def _residuals(self, of: Callable[[_Thinned, dict[str, Any]], np.ndarray]) -> Residuals:
        def residuals(points: np.ndarray) -> np.ndarray:
            values = self.coordinates.values(points)
            found = [of(part, values) / np.sqrt(len(self.parts)) for part in self.parts]
            broken = np.minimum(self.required.margins(values) - 2 * self.required.gap, 0)
            return np.hstack([*found, np.nan_to_num(broken.T) + np.zeros((len(points), 1))])

        return residuals

    def descend(self, residuals: Residuals, start: np.ndarray, steps: int) -> tuple[float, np.ndarray]:
        low, high = self.coordinates.bounds
        start = np.clip(start, low + 2 * _STEP, high - 2 * _STEP)

        def jacobian(moved: np.ndarray) -> np.ndarray:
            point = start + moved - 1
            moves = np.where(point + _STEP < high, _STEP, -_STEP)
            found = residuals(np.vstack([point, point + np.diag(moves)]))
            slopes = (found[1:] - found[0]) / moves[:, None]
            # The pull keeps a step short along what the data leaves open.
            return np.vstack([slopes.T, 1e-4 * np.eye(len(point))])

        result = least_squares(
            lambda moved: np.append(residuals((start + moved - 1)[None])[0], 1e-4 * (moved - 1)),
            np.ones(len(start)),
            jacobian,
            (low - start + 1, high - start + 1),
            ftol=5e-3,
            xtol=1e-5,
            gtol=None,
            max_nfev=min(steps, self.steps) + 1,
        )
        return float(np.linalg.norm(result.fun[: -len(start)])), start + result.x - 1

    def round(self, points: np.ndarray, count: int, residuals: Residuals) -> tuple[float, np.ndarray, bool]:
        """Improve the first point and the best of the others, and spend more on fewer.

        Return the best free run's cost and point, and whether several starts agreed.
        """
        order = 1 + np.argsort(np.linalg.norm(residuals(points[1:]), axis=1))
        found = [(0.0, point) for point in points[[0, *order[: count - 1]]]]
        for steps, kept in ((8, count), (30, -(-count // 3))):
            found = sorted((self.descend(residuals, point, steps) for _, point in found[:kept]), key=_cost)
        # Those that have come to the same cost have most likely come to the same curve.
        alike = sum(cost < 1.1 * found[0][0] for cost, _ in found)
        last = [found[0], *found[max(alike, 1) :][:1]]
        return *min((self.descend(self.free, point, 20) for _, point in last), key=_cost), alike > 2

    def best(self, rounds: int, effort: float, slow: bool) -> tuple[float, np.ndarray]:
        """It ends early once several starts have come to the same fit, or one has left no more than noise."""
        rng, best = np.random.default_rng(0), (np.inf, self.coordinates.start)
        for turn in range(rounds):
            points = self.coordinates.drawn(rng, max(round(_DRAWS * effort), 30), slow)
            if not turn:
                points[0] = self.coordinates.start
            count = max(round(_STARTS * effort), 2)
            cost, point, agreed = self.round(points, count, self.free if turn % 3 == 2 else self.held)
            again = abs(cost / best[0] - 1) < 0.05
            best = min(best, (cost, point), key=_cost)
            if best[0] < _NOISE or again or (agreed and cost < _FAIR):
                break
        return self._with_jumps_placed(best, rng, rounds - 1, slow)

    def _with_jumps_placed(
        self, best: tuple[float, np.ndarray], rng: np.random.Generator, rounds: int, slow: bool
    ) -> tuple[float, np.ndarray]:
        """The branches are right by now, but the parameters that place a jump may have to come from afar."""
        for turn in range(rounds + 1):
            values = self.coordinates.values(best[1][None])
            if best[0] > _FAIR or not any(part.misplaces_a_jump(values) for part in self.parts):
                return best
            if turn < rounds:
                points = self.coordinates.drawn(rng, _DRAWS, slow)
                points = np.where(rng.random(points.shape) < 0.25, points, best[1])
                costs = np.linalg.norm(self.free(points), axis=1)
                nearest = points[
                    np.argsort(np.where(abs(costs / best[0] - 1) < 0.01, np.inf, costs))[:_MIXED]
                ]
                best = min(best, *(self.descend(self.free, point, 12) for point in nearest), key=_cost)
        # The model cannot jump there, and shall not bend its branches for it.
        point = self.descend(self._residuals(_Thinned.lenient), best[1], 20)[1]
        return float(np.linalg.norm(self.free(point[None]))), point

    def restored(self, cost: float, point: np.ndarray) -> np.ndarray:
        """Give each parameter that makes no difference the value that it started with."""
        for place, start in enumerate(self.coordinates.start):
            trial = np.where(np.arange(len(point)) == place, start, point)
            if np.linalg.norm(self.free(trial[None])) < 1.002 * cost:
                point = trial
        return point


def loop_start(
    objectives: Sequence[SweptDevice], space: ParameterSpace, required: Requirements, max_steps: int
) -> ParameterSpace:
    """`max_steps` bounds each descent, and their number too."""
    names = [name for name in space.limits if any(name in each.parameters() for each in objectives)]
    effort = min(np.sqrt(max_steps / _FULL_EFFORT), 1.0)
    rounds = int(np.clip(max_steps // 50, 1, 40))
    each_file = max(_SWEEPS // len(objectives), 1) if len(objectives) > 1 else 1
    parts = [_Thinned(each, sweep) for each in objectives for sweep in each.sweeps[:each_file]]
    bench, sweep = objectives[0].bench, parts[0].sweep

    def searched(
        start: ParameterSpace, free: list[str], rounds: int, effort: float, slow: bool
    ) -> tuple[float, ParameterSpace]:
        if not free:
            return np.inf, start
        coordinates = Coordinates(start, free, sweep, parts[0].free_program.seconds.sum())
        search = _Search(parts, coordinates, required, max_steps)
        cost, point = search.best(rounds, effort, slow)
        values = coordinates.values(search.restored(cost, point)[None])
        return cost, space.at({name: float(np.ravel(value)[0]) for name, value in values.items()})

    if bench.has_memory:
        return searched(space, names, rounds, effort, slow=True)[1]
    # A device that is quick to start with stays so, unless the loop plainly shows it lagging.
    shaping = [name for name in names if name in bench.parameters(timed=False)]
    cost, found = searched(space, shaping, rounds, effort, slow=False)
    if sweep.time is not None and cost > _NOISE and any(is_timed(space, name) for name in names):
        slow_cost, slow = searched(space, names, max(rounds // 2, 1), effort, slow=True)
        found = slow if slow_cost < 0.5 * cost else found
    return found
