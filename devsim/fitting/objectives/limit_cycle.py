"""The cycle that a model settles into under a constant drive, as a smooth function of its parameters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from devsim.compiler.roots import with_guesses
from devsim.errors import DevsimError
from devsim.fitting.objectives.objective import Values
from devsim.physics.expression import Node, evaluator, symbol
from devsim.physics.model import Model
from devsim.solver.drive import constant
from devsim.solver.solve import Solution, solver_of

POINTS = 512  # in a cycle
_FAINT = 1e-4  # of a signal: smaller ripples may be the solver's own
_STEPS_IN_A_PERIOD = 4000  # at most


class Course:
    """A run's outputs between the solver's steps, by cubics that never reach across an event."""

    def __init__(self, time: np.ndarray, signals: dict[str, np.ndarray]) -> None:
        self.time, self.signals = time, signals
        # An event's time stands twice.
        breaks, rows = np.diff(time) <= 1e-10 * time[-1], np.arange(len(time))
        self._breaks = np.flatnonzero(breaks)
        self._first = np.maximum.accumulate(np.where(np.append(True, breaks), rows, 0))
        self._last = np.minimum.accumulate(np.where(np.append(breaks, True), rows, rows[-1])[::-1])[::-1]

    def at(self, name: str, times: np.ndarray) -> np.ndarray:
        values, row = self.signals[name], np.maximum(np.searchsorted(self.time, times, "right") - 1, 0)
        first, last = self._first[row], self._last[row]
        rows = np.maximum(np.clip(row - 1, first, last - 3), 0) + np.arange(4)[:, None]
        rows = np.minimum(rows, len(values) - 1)
        t, y = self.time[rows], values[rows]
        for order in (1, 2, 3):  # Neville's scheme
            y = y[:-1] + (y[1:] - y[:-1]) * (times - t[:-order]) / (t[order:] - t[:-order])
        return np.where(last - first >= 3, y[0], np.interp(times, self.time, values))

    def over(self, name: str, start: float, end: float) -> np.ndarray:
        """Return POINTS values between these times. A jump's cell is shared out, so that they move smoothly with it."""
        grid = start + (end - start) * (np.arange(POINTS) + 0.5) / POINTS
        found, values = self.at(name, grid), self.signals[name]
        rows = self._breaks[(self.time[self._breaks] > start) & (self.time[self._breaks] < end)]
        cells, shares = np.divmod((self.time[rows] - start) / (end - start) * POINTS, 1)
        np.add.at(
            found, cells.astype(int) % POINTS, (values[rows + 1] - values[rows]) * ((shares > 0.5) - shares)
        )
        return found

    def around(self, name: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return times and values, [rows, points], closely spaced from the step before each row to that after."""
        before, after = (self.time[np.clip(rows + k, 0, len(self.time) - 1)] for k in (-1, 1))
        times = np.linspace(before, after, 65, axis=1)
        return times, self.at(name, times.ravel()).reshape(times.shape)


class Outputs:
    """Reads a model's outputs off its runs."""

    def __init__(self, model: Model, outputs: Mapping[str, Node]) -> None:
        self.model, self.names = model, list(outputs)
        solved = with_guesses(model, {name: symbol(f"_{name}") for name in model.unknowns})
        self._evaluate = evaluator(list(map(solved.inline, outputs.values())))

    def course(self, values: Values, solution: Solution) -> Course:
        if all(name in solution.outputs for name in self.names):
            return Course(solution.time, {name: solution.outputs[name] for name in self.names})
        guesses = {f"_{name}": solution.values[name] for name in self.model.unknowns}
        found = self._evaluate({**values, **solution.values, **guesses})
        return Course(
            solution.time, {n: y + 0 * solution.time for n, y in zip(self.names, found, strict=True)}
        )


@dataclass(frozen=True)
class Cycle:
    """In SI. Where the model rests or fails, the period is NaN."""

    period: float
    amplitude: float  # of the first signal; where the swings die away, far below what can be seen
    shapes: dict[str, np.ndarray]  # POINTS values over the period
    unsettled: float = 0.0  # the e-folds by which the amplitude had still to change when the run ended
    work: float = 0.0


def work_of(model: Model, steps: float) -> float:
    """Return what a run cost, in steps of a small model. Unlike seconds, that is the same on every machine."""
    size = max(1, len(model.derivatives) / 3)
    return float(800 + steps * size * (3.5 if model.unknowns else 1))


def limit_cycle(
    outputs: Outputs, values: Values, drive: float, period: float, periods: int, precise: bool
) -> Cycle:
    """Run from rest for that many of the expected periods. Only a `precise` run bears close differences."""
    duration, source = periods * period, constant(drive)
    if precise:
        source = source.split_at(duration - np.linspace(0, 4 * period, 384)[1:])
    model, max_steps = outputs.model, _STEPS_IN_A_PERIOD * periods // (1 if precise else 3)
    try:
        solution = solver_of(model).one(values, source, duration, 1e-8 if precise else 1e-6, max_steps)
    except DevsimError:
        shapes = {name: np.full(POINTS, np.nan) for name in outputs.names}
        return Cycle(np.nan, np.nan, shapes, work=work_of(model, max_steps / 2))
    work = work_of(model, solution.outcome.summaries["steps"][0])
    course, name = outputs.course(values, solution), outputs.names[0]
    time, main = course.time, course.signals[name]
    late = main[np.searchsorted(time, 0.4 * duration) :]
    faint = _FAINT * np.abs(late).max()
    if np.ptp(main[np.searchsorted(time, 0.75 * duration) :]) > faint:
        for since in (0.75, 0.4, 0.1):
            if cycle := _last_cycle(course, name, since * duration):
                return replace(cycle, work=work)
    # The sooner it came to rest, the farther it is from oscillating, which gives a search its direction.
    moving = np.flatnonzero(np.abs(main - main[-1]) > faint)
    share = time[moving[-1]] / duration if len(moving) else 0.0
    resting = {name: np.full(POINTS, signal[-1]) for name, signal in course.signals.items()}
    return Cycle(np.nan, faint * (0.01 + share) ** 2, resting, work=work)


def _last_cycle(course: Course, name: str, since: float) -> Cycle | None:
    time, main = course.time, course.signals[name]
    late = main[np.searchsorted(time, since) :]
    level, swing = (late.max() + late.min()) / 2, np.ptp(late)
    rises = _rises(main, level, swing / 8)
    if np.count_nonzero(time[rises] >= since) < 2 or time[-1] - time[rises[-1]] > 2 * np.ptp(
        time[rises[-2:]]
    ):
        return None
    times, near = course.around(name, rises[-2:])
    after = np.maximum((near >= level).argmax(1), 1)
    (t0, t1), (y0, y1) = (np.array([each[[0, 1], after - 1], each[[0, 1], after]]) for each in (times, near))
    start, end = t0 + (t1 - t0) * np.clip(np.nan_to_num((level - y0) / (y1 - y0)), 0, 1)
    # Where the signal jumps through the level, the event has the exact time.
    jumps = time[rises[-2:]] - time[rises[-2:] - 1] <= 1e-10 * time[-1]
    start, end = np.where(jumps, time[rises[-2:]], (start, end))
    shapes = {each: course.over(each, start, end) for each in course.signals}

    gap = (len(rises) - 2) // 3
    swings = _swings(course, name, [rises[k : k + 2] for k in len(rises) - 2 - gap * np.array([2, 1, 0])])
    settled = _settled(swings)
    for shape in shapes.values():
        shape += (shape - shape.mean()) * (settled / swings[-1] - 1)
    return Cycle(end - start, settled, shapes, float(np.log(settled / swings[-1])))


def _rises(values: np.ndarray, level: float, band: float) -> np.ndarray:
    """Return the first row at or above the level in each swing that comes from `band` below it."""
    decided = np.flatnonzero((values >= level) | (values < level - band))
    above = values[decided] >= level
    return decided[1:][above[1:] & ~above[:-1]]


def _swings(course: Course, name: str, cycles: list[np.ndarray]) -> np.ndarray:
    main = course.signals[name]
    rows = np.array([[a + main[a:b].argmin(), a + main[a:b].argmax()] for a, b in cycles])
    near = course.around(name, rows.ravel())[1].reshape(len(cycles), 2, -1)
    return np.maximum(near[:, 1].max(1), main[rows[:, 1]]) - np.minimum(near[:, 0].min(1), main[rows[:, 0]])


def _settled(swings: np.ndarray) -> float:
    """Return where three equally spaced swings are heading.

    Near the onset of an oscillation they settle slowly, and one over their square does so geometrically.
    """
    inverse = (swings[-1] / swings) ** 2
    first, second = np.diff(inverse)
    ratio = np.clip(second / first, 0, 0.95) if first else 0.0
    return float(swings[-1] / np.sqrt(max(1 + second * ratio / (1 - ratio), 0.25)))
