"""Build a model's solver, and run it: one device with its trace, or many with a summary each."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.physics.expression import Node, evaluator
from devsim.physics.model import SPIKE, Model
from devsim.solver import summary
from devsim.solver.drive import Drive, constant
from devsim.solver.equations import equations_of
from devsim.solver.firings import KEPT_FIRINGS, Firings
from devsim.solver.machine import Machine
from devsim.solver.system import ENERGY

MAX_STEPS = 30_000_000
MAX_ROWS = 1 << 19
FAILURES = {
    summary.CHATTER: "an event fires again and again. Make its 'then' end its condition, leave a gap between "
    "opposite thresholds, or write 'crosses'",
    summary.RUNAWAY: "the solution runs away or is undefined. Check the signs and ranges in the equations",
    summary.TOO_LONG: f"{MAX_STEPS:,} steps are spent. Write a shorter duration, or check for a runaway",
    summary.DIVERGING: "the fixed step diverges. Write a shorter dt",
    summary.NO_SOLUTION: "no value of the unknowns solves their equations. Check that one exists at this drive, "
    "or give them a 'start' nearer to it",
    summary.SWITCHING: "a 'where' switches to and fro ever faster. Give it hysteresis with a discrete state, or "
    "write it smoothly",
    summary.RESTLESS: "the circuit does not come to rest at zero drive, so it has no steady state to start from. "
    "Write its 'start' as values",
}
_MAX_CELLS = 1 << 22  # of a trace
_SETTLING = (1e-9, 1e-6, 1e-3, 1.0, 1e3)  # seconds, in turn, on the way to a steady state
_LISTED = 12  # states, in a message
_AS_FLOATS = np.dtype([(name, np.float64) for name in summary.SUMMARY.names or ()])
_NOTHING = np.empty(0)


@dataclass(frozen=True)
class Outcome:
    """Of several runs; every array has one entry for each. All in SI."""

    summaries: np.ndarray  # of dtype `summary.SUMMARY`
    last: dict[str, np.ndarray]  # the input, each state and each unknown at the end
    energy: np.ndarray  # the `power` output, integrated
    cycles: np.ndarray | None = None  # [summary.KEPT_CYCLES, runs, summary.CYCLE]
    tolerance: float = 0.0
    firings: Firings | None = None  # of the spike, and of each device in a circuit
    peaks: np.ndarray | None = (
        None  # [runs, probes] the highest value of each, over the solver's steps and events
    )
    readings: np.ndarray | None = None  # [runs, levels] of a staircase: the first probe at each level's end


@dataclass(frozen=True)
class Solution:
    """Of one run. All in SI."""

    outcome: Outcome
    time: np.ndarray  # an event's time stands twice: before it and after
    values: dict[str, np.ndarray]  # the input, each state and each unknown
    outputs: dict[str, np.ndarray]  # those that are numbers
    spike_times: np.ndarray


def stop_flag() -> np.ndarray:
    """Return what another thread fills with 1 to end a run early."""
    return np.zeros(1)


class Solver:
    def __init__(self, model: Model, probes: tuple[Node, ...] = ()) -> None:
        self.model, self._equations = model, equations_of(model, probes)
        self._variables = {**model.states, **model.unknowns}
        self._coefficients = evaluator(self._equations.coefficients)
        self._starts = evaluator([model.inline(each.start) for each in self._variables.values()])
        self._machine = Machine(self._equations)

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

        It holds no lock, so threads run side by side. `stop` is a `stop_flag`.
        """
        options: dict[str, Any] = {} if stop is None else {"stop": stop}
        options["firing_room"] = KEPT_FIRINGS if self.model.members else 0
        return self._solve(values, drive, gains, duration, tolerance, max_steps, **options)

    def staircases(
        self,
        values: Mapping[str, Any],
        levels: np.ndarray,
        width: float,
        tolerance: float,
        reads: bool = False,
    ) -> tuple[Outcome, np.ndarray]:
        """Run one device for each row of `levels`, holding each for `width` seconds. Also return the spikes in each.

        With `reads`, the outcome has `readings`.
        """
        rows, steps = levels.shape
        drive = Drive(np.column_stack([np.arange(steps) * width, np.zeros((steps, 2))]))
        stairs: dict[str, Any] = {
            "levels": np.ascontiguousarray(levels, float),
            "counts": np.zeros(levels.shape),
            "reads": int(reads),
            "readings": np.empty(levels.shape if reads else 0),
        }
        limits = steps * width, tolerance, 10_000 * steps + 100_000
        outcome = self._solve(
            values, drive, np.ones(rows), *limits, stairs=1, kept_cycles=0, counts_rises=0, **stairs
        )
        return outcome, stairs["counts"].astype(np.int32)

    def one(
        self,
        values: Mapping[str, Any],
        drive: Drive,
        duration: float,
        tolerance: float,
        max_steps: int = MAX_STEPS,
    ) -> Solution:
        names = (self.model.input, *self._equations.layout)
        width = 1 + len(names) + len(self._equations.outputs)
        rows = min(MAX_ROWS, 2 * max(_MAX_CELLS // width // 2, 4 * len(drive.segments)))
        trace, room = (
            np.empty((rows, width)),
            max(MAX_ROWS // max(len(self._equations.logged), 1), KEPT_FIRINGS),
        )
        while True:
            records: dict[str, Any] = {"trace": trace, "trace_room": rows, "firing_room": room}
            outcome = self._solve(values, drive, np.ones(1), duration, tolerance, max_steps, **records)
            found = outcome.summaries[0]
            if found["status"] != summary.FINISHED:
                raise DevsimError(self.failure(outcome, 0))
            assert outcome.firings
            if (most := int(outcome.firings.counts.max(initial=0))) <= room:
                break
            room = most
        time, *columns = trace[: found["rows"]].T.copy()
        traces = dict(zip(names, columns, strict=False))
        ordered = {name: traces[name] for name in (self.model.input, *self._variables)}
        outputs = dict(zip(self._equations.outputs, columns[len(names) :], strict=True))
        spikes = outcome.firings.latest(0, SPIKE, room)[1] if SPIKE in self.model.events else np.empty(0)
        return Solution(outcome, time, ordered, outputs, spikes)

    def stretch(
        self,
        values: Mapping[str, Any],
        drive: Drive,
        duration: float,
        tolerance: float,
        max_steps: int,
        starts: Mapping[str, Any] | None = None,
    ) -> Solution:
        """Run one device on from `starts`, as far as it gets: a failure is left in the outcome.

        The trace is never thinned, and has a row at the end of each of the drive's segments. No spike times are kept.
        """
        names = (self.model.input, *self._equations.layout)
        rows = 8 * max_steps
        while True:
            trace = np.empty((rows, 1 + len(names) + len(self._equations.outputs)))
            records: dict[str, Any] = {
                "trace": trace,
                "trace_room": rows,
                "kept_cycles": 0,
                "counts_rises": 0,
            }
            outcome = self._solve(
                values, drive, np.ones(1), duration, tolerance, max_steps, starts, **records
            )
            if (stride := int(outcome.summaries["stride"][0])) == 1:
                break
            rows *= 2 * stride
        time, *columns = trace[: outcome.summaries["rows"][0]].T.copy()
        traces = {name: column for name, column in zip(names, columns, strict=False) if name != ENERGY}
        outputs = dict(zip(self._equations.outputs, columns[len(names) :], strict=True))
        return Solution(outcome, time, traces, outputs, _NOTHING)

    def at_rest(self, values: Mapping[str, Any], devices: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Let each device settle at zero drive. Return its states and unknowns, and whether they came to rest."""
        states: dict[str, np.ndarray] = {}
        resting = np.ones(devices, bool)
        for seconds in _SETTLING:
            # Only the end counts, not the way there, on which switching the supplies on may set off a burst.
            limits = seconds, 1e-6, 100_000 + 200 * len(self._variables)
            outcome = self._solve(values, constant(0.0), np.ones(devices), *limits, states, kept_cycles=0)
            states, resting = outcome.last, resting & (outcome.summaries["status"] == summary.FINISHED)
            if not resting.any():
                break
        return {name: states[name] for name in self._variables}, resting

    def failure(self, outcome: Outcome, index: int) -> str:
        """Say why a run did not finish, and what to do."""
        found, model = outcome.summaries[index], self.model
        units = {name: state.unit for name, state in model.states.items()}
        problem = FAILURES[found["status"]].replace(
            "an event", f"the event {[*model.events, ''][found['event']]!r}"
        )
        if found["status"] == summary.NO_SOLUTION:
            units = {model.input: model.input_unit} | units
            problem = problem.replace("the unknowns", f"the unknowns ({_some(list(model.unknowns))})")
        states = [
            f"{name} = {format_quantity(outcome.last[name][index], unit)}" for name, unit in units.items()
        ]
        return f"at {format_quantity(found['reached'], 's')}, with {_some(states)}, {problem}."

    def _solve(
        self,
        values: Mapping[str, Any],
        drive: Drive,
        gains: np.ndarray,
        duration: float,
        tolerance: float,
        max_steps: int,
        given_starts: Mapping[str, np.ndarray] | None = None,
        **options: Any,
    ) -> Outcome:
        devices, layout, steady_from = len(gains), self._equations.layout, drive.steady_from(duration)
        starts = dict(zip(self._variables, self._starts(values), strict=True)) | {ENERGY: 0.0}
        resting = np.ones(devices, bool)
        if self.model.resting:
            given_starts, resting = solver_of(self.model.resting).at_rest(values, devices)
        starts |= given_starts or {}
        logged, room = self._equations.logged, options.pop("firing_room", 0)
        firings = Firings(logged, np.zeros((devices, len(logged))), np.empty((devices, len(logged), room)))
        kept = options.get("kept_cycles", summary.KEPT_CYCLES)
        task: dict[str, Any] = {
            "devices": devices,
            "duration": duration,
            "tolerance": tolerance,
            "max_steps": max_steps,
            "steady_from": steady_from or 0.0,
            "counts_rises": (steady_from is not None and not self.model.is_clocked)
            or SPIKE not in self.model.events,
            "sine": drive.sine[0],
            "angular_frequency": drive.sine[1],
            "segment_count": len(drive.segments),
            "segments": np.ascontiguousarray(drive.segments, float),
            "stop": stop_flag(),
            "states": _table([starts[name] for name in layout], devices),
            "constants": _table([gains, *self._coefficients(values)], devices),
            "summaries": np.zeros(devices, _AS_FLOATS),
            "kept_cycles": kept,
            "latest_cycles": np.empty((kept, devices, len(summary.CYCLE))),
            "firing_room": room,
            "firing_counts": firings.counts,
            "firing_times": firings.ring,
            "peaks": np.full((devices, self._equations.shape["probed"]), -np.inf),
            **dict.fromkeys(("stairs", "reads", "trace_room"), 0),
            **dict.fromkeys(("levels", "counts", "readings", "trace"), _NOTHING),
            **options,
        }
        self._machine.run(task)
        found = task["summaries"].astype(summary.SUMMARY)
        found["status"][~resting], found["reached"][~resting] = summary.RESTLESS, 0.0
        last = {self.model.input: gains * drive.at(found["reached"])}
        last |= {
            name: column for name, column in zip(layout, task["states"].T, strict=True) if name != ENERGY
        }
        cycles = task["latest_cycles"] if kept else None
        return Outcome(
            found,
            last,
            found["total_energy"],
            cycles,
            tolerance,
            firings if room else None,
            task["peaks"],
            task["readings"] if task["reads"] else None,
        )


def _some(texts: list[str]) -> str:
    return ", ".join(texts[:_LISTED]) + f" and {len(texts) - _LISTED} more" * (len(texts) > _LISTED)


def _table(columns: list[Any], rows: int) -> np.ndarray:
    table = np.empty((rows, len(columns)))
    for index, column in enumerate(columns):
        table[:, index] = column
    return table


@functools.lru_cache(maxsize=64)
def solver_of(model: Model, probes: tuple[Node, ...] = ()) -> Solver:
    return Solver(model, probes)
