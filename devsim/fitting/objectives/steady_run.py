"""What every fit of a steady oscillation shares: its free run, which is told nothing but the drive."""

from __future__ import annotations

import numpy as np

from devsim.analysis.regime import OSCILLATING, judge
from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.fitting.features.signal import cycle_crossings
from devsim.fitting.features.trace import Trace
from devsim.fitting.objectives.channel import Channel, low_passed
from devsim.fitting.objectives.limit_cycle import Course, Outputs
from devsim.fitting.objectives.objective import Axis, FreeRun, Series, Values
from devsim.fitting.objectives.response import Recorded, observable, probes, unit_of
from devsim.physics.model import Model
from devsim.solver.drive import constant
from devsim.solver.solve import solver_of

_FIGURES = {"frequency": ("Hz", 0.03), "amplitude": ("", 0.05)}  # with the share by which each may be missed
_MAX_PERIODS, _MAX_STEPS, _MAX_POINTS = 1500, 500_000, 400_000


class SteadyOscillation(Recorded):
    kind = "oscillation"

    def __init__(self, model: Model, trace: Trace) -> None:
        super().__init__(model, trace.data)
        self.trace, self.steady, self.main = trace, trace.steady, next(iter(trace.signals))
        self.outputs = {name: (observable(model) | probes(model))[name] for name in trace.signals}
        self.reader = Outputs(model, self.outputs)
        self.channel = Channel(self.data.instrument, unit_of(self.main), self.steady.period, trace.sign)
        self.figures = {
            "frequency": (1 / self.steady.period, "Hz"),
            "cycles": (len(self.steady.periods), "1"),
        }

    def free_run(self, values: Values) -> FreeRun:
        trace, steady = self.trace, self.steady
        measured: dict[str, float | None] = {
            "frequency": 1 / steady.period,
            "amplitude": None if steady.is_clipped else steady.amplitude,
            "mean": steady.mean,
        }
        predicted: dict[str, float | None]
        try:
            drawn, found = self._simulated(values)
        except DevsimError as failure:
            drawn = {name: np.full(len(trace.time), np.nan) for name in trace.signals}
            predicted, error, causes = dict.fromkeys(measured), np.inf, [f"A free run fails: {failure}"]
        else:
            misses = {name: found[name] / true - 1 for name in _FIGURES if (true := measured[name])}
            predicted, error, causes = (
                dict(found),
                max(map(abs, misses.values())),
                self._causes(found, misses),
            )
        time, along = Axis("time", "s", trace.time), Axis("place in the cycle", "1", steady.place)
        series = [
            Series(n, unit_of(n), time, signal, drawn[n], steady.inside & trace.valid[n], along=along)
            for n, signal in trace.signals.items()
        ]
        return FreeRun(series, float(error), measured, predicted, causes)

    def _causes(self, found: dict[str, float], misses: dict[str, float]) -> list[str]:
        if not found["frequency"]:
            return ["In a free run at this drive, the model does not oscillate."]
        steady, causes = self.steady, []
        scatter = {
            "frequency": steady.period_error / steady.period,
            "amplitude": steady.amplitude_error / steady.amplitude,
        }
        for name, miss in misses.items():
            unit, allowed = _FIGURES[name]
            if abs(miss) > np.hypot(allowed, 3 * scatter[name]):
                model, true = (
                    format_quantity(found[name] / k, unit or self.channel.unit) for k in (1, 1 + miss)
                )
                causes.append(
                    f"In a free run, the model's {name} is {model}, against {true} measured: {miss:+.0%}."
                )
        return causes

    def _simulated(self, values: Values) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        """Return the model at the file's times, and its figures as `simulate` gives them once it has settled."""
        trace, steady, (lag, offset) = self.trace, self.steady, self.channel_at(values)
        duration = max(2 * np.ptp(trace.time) + 8 * steady.period, 40 * steady.period)
        while True:
            solution = solver_of(self.model).one(values, constant(trace.drive), duration, 1e-8, _MAX_STEPS)
            judged = {
                n: x.item() for n, x in judge(self.model, values, solution.outcome, duration, True).items()
            }
            is_last = 4 * duration > _MAX_PERIODS * steady.period or 5 * len(solution.time) > _MAX_STEPS
            if is_last or not _still_changing(judged, solution.outcome.summaries[0]):
                break
            duration *= 4
        course = self.reader.course(values, solution)
        since = duration - min(np.ptp(trace.time) + 8 * steady.period, duration / 2)
        points = int(min(500 * (duration - since) / steady.period, _MAX_POINTS))
        time, step = np.linspace(since, duration, points, retstep=True)
        main = low_passed(course.at(self.main, time), step, lag) + offset
        cuts = (
            cycle_crossings(time, main)[0][steady.falling :: 2]
            if judged["regime"] == OSCILLATING
            else time[:0]
        )
        cuts = cuts[cuts > since + min(10 * lag, 2 * steady.period)]
        found = {name: float(judged[name]) for name in _FIGURES}
        whole = (time >= cuts[0]) & (time < cuts[-1]) if len(cuts) > 1 else time >= time[points // 2]
        if found["frequency"] and (lag or self.main != "voltage" or self.model.circuit):
            found["amplitude"] = _swing(Course(time, {self.main: main}) if lag else course, self.main, cuts)
            found["frequency"] = 1 / float(np.diff(cuts).mean()) if len(cuts) > 1 else found["frequency"]
        # The one shift in time: the first measured cycle begins where one of the model's does.
        starts = cuts[cuts >= since + steady.cuts[0] - trace.time[0]]
        at = np.clip(
            trace.time + (starts[0] - steady.cuts[0] if len(starts) else since - trace.time[0]), 0, duration
        )
        drawn = {name: course.at(name, at) for name in trace.signals}
        drawn[self.main] = np.interp(at, time, main) if lag else drawn[self.main] + offset
        return drawn, found | {"mean": float(main[whole].mean())}


def _still_changing(judged: dict[str, float], summary: np.ndarray) -> bool:
    if judged["regime"] != OSCILLATING:
        return bool(judged["doubt"])
    drift = abs(summary["last_swing"] / summary["first_swing"] - 1)
    return bool(summary["cycles"] < 2 or (judged["spikes_per_period"] == 1 and drift > 2e-3))


def _swing(course: Course, name: str, cuts: np.ndarray) -> float:
    cycles = np.split(course.signals[name], np.searchsorted(course.time, cuts))
    return float(np.mean([np.ptp(cycle) for cycle in cycles[1:-1] or cycles[-1:] if len(cycle)]))
