"""Build a model's solver, and run it: one device with its trace, or many with a summary each."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np

from devsim.compiler.cache import load_generated
from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.physics.expression import evaluator
from devsim.physics.model import Model
from devsim.solver import summary
from devsim.solver.drive import Drive
from devsim.solver.equations import equations_of

MAX_STEPS = 30_000_000
MAX_ROWS = 1 << 19
FAILURES = {
    summary.CHATTER: "an event fires again and again. Make its 'then' end its condition, leave a gap between "
    "opposite thresholds, or write 'crosses'",
    summary.RUNAWAY: "the solution runs away or is undefined. Check the signs and ranges in the equations",
    summary.TOO_LONG: f"{MAX_STEPS:,} steps are spent. Write a shorter duration, or check for a runaway",
    summary.DIVERGING: "the fixed step diverges. Write a shorter dt",
}
_SHARED = ("steps.py", "events.py", "records.py", "integrator.py")


@dataclass(frozen=True)
class Outcome:
    """Of several runs; every array has one entry for each. All in SI."""

    summaries: np.ndarray  # of dtype `summary.SUMMARY`
    last: dict[str, np.ndarray]  # the input and each state at the end
    energy: np.ndarray  # the `power` output, integrated


@dataclass(frozen=True)
class Solution:
    """Of one run. All in SI."""

    outcome: Outcome
    time: np.ndarray  # an event's time stands twice: before it and after
    values: dict[str, np.ndarray]  # the input and each state
    spike_times: np.ndarray


class Solver:
    def __init__(self, model: Model) -> None:
        from devsim.solver import stack

        self.model, equations = model, equations_of(model)
        self._layout = equations.layout
        self._coefficients = evaluator(equations.coefficients)
        self._starts = evaluator([model.inline(state.start) for state in model.states.values()])
        shared = [resources.files("devsim.solver").joinpath(name).read_text("utf-8") for name in _SHARED]
        try:
            self._integrate = load_generated("\n".join([equations.source, *shared]), stack, summary).integrate
        except (OSError, RuntimeError) as error:  # Numba raises the second
            raise DevsimError(
                f"the solver's cache cannot be written ({error}). Set DEVSIM_CACHE to a writable folder."
            ) from None

    def many(
        self,
        values: Mapping[str, Any],
        drive: Drive,
        gains: np.ndarray,
        duration: float,
        tolerance: float,
        stop: np.ndarray | None = None,
        max_steps: int = MAX_STEPS,
    ) -> Outcome:
        """Run one device for each of the `gains` on the drive. Each parameter is a number or such an array.

        It holds no lock, so threads run side by side. Another thread ends it early by setting `stop[0]`.
        """
        run = self._run(drive, duration, tolerance, max_steps)
        return self._solve(values, drive, gains, run, rows=0, spikes=0, stop=stop)[0]

    def staircases(
        self, values: Mapping[str, Any], levels: np.ndarray, width: float, tolerance: float
    ) -> tuple[Outcome, np.ndarray]:
        """Run one device for each row of `levels`, holding each for `width` seconds. Also return the spikes in each."""
        rows, steps = levels.shape
        drive = Drive(np.column_stack([np.arange(steps) * width, np.zeros((steps, 2))]))
        stairs = np.ascontiguousarray(levels, float), np.zeros(levels.shape, np.int32)
        run = self._run(drive, steps * width, tolerance, 10_000 * steps + 100_000)
        return self._solve(values, drive, np.ones(rows), run, rows=0, spikes=0, stairs=stairs)[0], stairs[1]

    def one(
        self,
        values: Mapping[str, Any],
        drive: Drive,
        duration: float,
        tolerance: float,
        max_steps: int = MAX_STEPS,
    ) -> Solution:
        run, room = self._run(drive, duration, tolerance, max_steps), MAX_ROWS
        while True:
            outcome, trace, spikes = self._solve(values, drive, np.ones(1), run, MAX_ROWS, room)
            found = outcome.summaries[0]
            if found["status"] != summary.FINISHED:
                raise DevsimError(self.failure(outcome, 0))
            if found["spikes"] <= room:
                break
            room = found["spikes"]
        time, *columns = trace[: found["rows"]].T.copy()
        traces = dict(zip((self.model.input, *self._layout), columns, strict=True))
        ordered = {name: traces[name] for name in (self.model.input, *self.model.states)}
        return Solution(outcome, time, ordered, spikes[: found["spikes"]].copy())

    def failure(self, outcome: Outcome, index: int) -> str:
        """Say why a run did not finish, and what to do."""
        found, model = outcome.summaries[index], self.model
        states = [f"{n} = {format_quantity(outcome.last[n][index], s.unit)}" for n, s in model.states.items()]
        event = f"the event {[*model.events, ''][found['event']]!r}"
        problem = FAILURES[found["status"]].replace("an event", event)
        return f"at {format_quantity(found['reached'], 's')}, with {', '.join(states)}, {problem}."

    @staticmethod
    def _run(drive: Drive, duration: float, tolerance: float, max_steps: int) -> tuple[Any, ...]:
        segments, sine = np.ascontiguousarray(drive.segments, float), tuple(map(float, drive.sine))
        return segments, sine, drive.steady_from(duration) or 0.0, float(duration), tolerance, max_steps

    def _solve(
        self,
        values: Mapping[str, Any],
        drive: Drive,
        gains: np.ndarray,
        run: tuple[Any, ...],
        rows: int,
        spikes: int,
        stop: np.ndarray | None = None,
        stairs: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> tuple[Outcome, np.ndarray, np.ndarray]:
        starts = dict(zip(self.model.states, self._starts(values), strict=True))
        states = _table([starts.get(name, 0.0) for name in self._layout], len(gains))
        coefficients = _table(self._coefficients(values), len(gains))
        trace, times = np.empty((rows, len(self._layout) + 2)), np.empty(spikes)
        summaries = np.zeros(len(gains), summary.SUMMARY)
        stop = np.zeros(1, bool) if stop is None else stop
        stairs = stairs or (np.empty((len(gains), 0)), np.empty((len(gains), 0), np.int32))
        self._integrate(
            states, coefficients, np.array(gains, float), run, trace, times, stairs, summaries, stop
        )
        last = dict(zip(self._layout, states.T, strict=True))
        energy = last.pop("")
        return Outcome(summaries, {self.model.input: gains * drive.at(run[3])} | last, energy), trace, times


def _table(columns: list[Any], rows: int) -> np.ndarray:
    table = np.empty((rows, len(columns)))
    for index, column in enumerate(columns):
        table[:, index] = column
    return table


@functools.lru_cache(maxsize=64)
def solver_of(model: Model) -> Solver:
    return Solver(model)
