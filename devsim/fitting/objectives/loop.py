"""Current-voltage loops of any device, which is swept as the source meter swept it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from devsim.fitting.features.sweeps import Sweep
from devsim.fitting.iv.bench import ASSUMED_STEP, LoopBench, cycle_figures, series_of
from devsim.fitting.measurement import Measurement
from devsim.fitting.objectives.objective import Feature, FreeRun, Objective, Series, Values
from devsim.physics.bench import SOURCES
from devsim.physics.model import Model

_WINDOW = 3  # steps on each side of a measured jump, within which the model's is located
_SLIGHT = 0.03  # a smaller jump of ln G is none
_AT_LIMIT = 0.05  # share by which a device may fall short of the compliance unnoticed
_OTHER_BRANCH = 0.3  # share of the compliance
_FEWEST_STEPS = 300  # for a device whose states move between readings


class SweptDevice(Objective):
    kind = "iv"
    advice = "Sweep further, with a higher current limit, or at another speed; a quick device's time needs a trace."
    difference_step = 5e-4  # a jump is located only to a small share of a step

    def __init__(self, model: Model, data: Measurement, bench: LoopBench, sweeps: list[Sweep]) -> None:
        super().__init__(model, data)
        self.bench, self.sweeps = bench, sweeps
        self._jumps = [sweep.jumps(sweep.steadied) for sweep in sweeps]
        self._out_of_reach: set[str] = set()
        self._given_up: np.ndarray | bool = False  # readings at the limit that it puts on another branch
        # Cycles of one program need one run.
        self._runs = [next(k for k, other in enumerate(sweeps) if _alike(other, sweep)) for sweep in sweeps]
        self.figures = {"cycles": (sum(len(sweep.cycles()) for sweep in sweeps), "1")}
        if np.isfinite(limit := min(sweeps[0].limits)):
            by_voltage = sweeps[0].source == "voltage"
            self.figures["current_limit" if by_voltage else "voltage_limit"] = (
                limit,
                "A" if by_voltage else "V",
            )
        note = (
            f"The file has no time, and the device has memory: its rates are those for {ASSUMED_STEP:g} s from one "
            "reading to the next. Add a time column for the true ones."
        )
        if bench.has_memory and sweeps[0].time is None and note not in data.warnings:
            data.warnings.append(note)

    def parameters(self) -> set[str]:
        return self.bench.parameters(timed=self.sweeps[0].time is not None)

    def cycles(self) -> list[Objective]:
        """A device with memory carries one cycle into the next, so only those side by side stand alone."""
        whole = self.bench.has_memory
        parts = [
            sweep.rows(rows) for sweep in self.sweeps for rows in ([slice(None)] if whole else sweep.cycles())
        ]
        return [SweptDevice(self.model, self.data, self.bench, [p]) for p in parts if p.counted.sum() > 8]

    def free_run(self, values: Values) -> FreeRun:
        run, errors = self.bench.free_run(values, self.sweeps)
        self.figures |= cycle_figures(errors)
        stepped = [self._run(values, sweep)[1] for sweep in self.sweeps]
        expected = FreeRun.of([series_of(self.sweeps, np.concatenate(stepped))]).error
        if run.causes or run.error < 1.5 * expected + 0.02:
            return run
        cause = (
            f"The fitted device's steady curve is {expected:.1%} off, but its free run {run.error:.1%}: it does not "
            "stay on that curve, as when it oscillates. See it with 'devsim iv'."
        )
        return replace(run, causes=[cause])

    def compare(self, values: Values) -> tuple[list[Series], list[Feature]]:
        runs = {k: self._run(values, self.sweeps[k]) for k in set(self._runs)}
        models, shown, reached = [], [], []
        places: dict[str, list[tuple[float, float, float]]] = {}
        for sweep, jumps, k in zip(self.sweeps, self._jumps, self._runs, strict=True):
            forced, response, jumped, moment = runs[k]
            # By the conductance, so that what the device got at the limit counts too.
            models.append(response * sweep.forced / (forced if sweep.falls_back else self.sweeps[k].levels))
            hidden = sweep.limited & (not sweep.falls_back)
            shown.append(replace(sweep, response=sweep.steadied, counted=sweep.counted & ~hidden))
            reached.append(response[hidden] / sweep.steadied[hidden])
            for kind, row in jumps:
                name = kind if sweep.levels[row] > 0 else f"{kind} at negative bias"
                places.setdefault(name, []).append(_located(sweep, row, jumped, moment))
        series = series_of(shown, np.concatenate(models))
        # A model of the wrong sign, or of no current at all, is far off but still an answer.
        model = series.measured * np.maximum(series.model / series.measured, 1e-12)
        marks = [self._feature(name, *np.array(found).T) for name, found in places.items()]
        if (shares := np.concatenate(reached)).size:
            short = np.log(np.maximum(shares, 1e-12))
            short = np.where(self._given_up, 0.0, short)
            misfit = float(np.linalg.norm(short / np.sqrt(1 + np.abs(short) / (4 * _AT_LIMIT))))
            marks.append(Feature(f"{series.name} over its limit", "1", 1.0, shares.min(), _AT_LIMIT, misfit))
        return [replace(series, model=model, robust=True)], marks

    def _run(self, values: Values, sweep: Sweep) -> np.ndarray:
        program = self.bench.program(sweep)
        parts = 1 if self.bench.time_of(sweep) is None else -(-_FEWEST_STEPS // len(sweep.levels))
        found = self.bench.stepper(sweep).run(values, program.divided(parts))
        jumped, moment = (np.append(np.zeros(parts), each[0, 1:]).reshape(-1, parts) for each in found[3:])
        moment = (moment + jumped * np.arange(parts)) / parts
        return np.array([found.forced[0, ::parts], found.response[0, ::parts], jumped.sum(1), moment.sum(1)])

    def _feature(self, name: str, measured: np.ndarray, model: np.ndarray, steps: np.ndarray) -> Feature:
        source, step = self.sweeps[0].source, float(np.median(steps))
        name = name if source == "voltage" else f"{name} current"
        mark = Feature.of(name, SOURCES[source], measured, float(model.mean()), step / np.sqrt(12))
        miss = mark.model - mark.measured
        if name in self._out_of_reach:
            return replace(mark, misfit=0.0)
        # It jumped between two readings. A soft wall keeps the model from the hard ones at each of them.
        beyond = max(abs(miss) / step - 0.48, 0) if np.ptp(measured) < 0.1 * step else 0.0
        return replace(mark, misfit=miss + np.sign(miss) * step * np.log1p(30 * beyond))

    def settle(self, values: Values) -> None:
        """A jump that the model cannot make where it was measured shall not bend the rest of the curve."""
        self._out_of_reach = {
            mark.name for mark in self.compare(values)[1] if abs(mark.model - mark.measured) > 4 * mark.sigma
        }
        shares = [
            (self._run(values, self.sweeps[k])[1] / sweep.steadied)[sweep.limited & (not sweep.falls_back)]
            for sweep, k in zip(self.sweeps, self._runs, strict=True)
        ]
        self._given_up = np.concatenate(shares) < _OTHER_BRANCH


def _alike(one: Sweep, other: Sweep) -> bool:
    if len(one.levels) != len(other.levels) or not np.allclose(one.limits, other.limits, rtol=1e-3, atol=0):
        return False
    clocks = [np.zeros(1) if each.time is None else each.time - each.time[0] for each in (one, other)]
    near = np.allclose(one.levels, other.levels, rtol=1e-3, atol=1e-5 * np.abs(one.levels).max())
    return near and np.allclose(clocks[0], clocks[1], rtol=1e-3, atol=0)


def _located(sweep: Sweep, row: int, jumped: np.ndarray, moment: np.ndarray) -> tuple[float, float, float]:
    """Return the level of the measured jump after `row`, that of the model's, and the step.

    Unlike a reading, the model's level changes smoothly. Where it does not jump nearby, the readings judge alone.
    """
    before, after = sweep.levels[[row, row + 1]]
    step, middle = after - before or sweep.levels[row] - sweep.levels[row - 1], (before + after) / 2
    rows = np.arange(max(row + 1 - _WINDOW, 1), min(row + 2 + _WINDOW, len(jumped)))
    late = np.sum(moment[rows] + jumped[rows] * (rows - row - 1.5))
    size = jumped[rows].sum()
    return middle, middle + step * late * size / (size**2 + _SLIGHT**2), max(abs(step), 1e-6 * abs(middle))
