"""An oscillation trace of any other model: its cycles, each scaled to its own period, against the model's last."""

from __future__ import annotations

import numpy as np

from devsim.fitting.features.signal import cycle_crossings
from devsim.fitting.features.trace import Trace
from devsim.fitting.objectives.objective import Axis, Feature, Objective, Series, Values
from devsim.fitting.objectives.response import Sampler, bearing_on, observable, probes, unit_of
from devsim.physics.model import Model
from devsim.solver.drive import constant

_PERIODS, _POINTS = 16, 500  # simulated, and in each


class Cycles(Objective):
    kind = "oscillation"
    advice = "Add a trace at another drive, or fix what is known with --set."

    def __init__(self, model: Model, trace: Trace) -> None:
        super().__init__(model, trace.data)
        self.trace, (crossings, self.low, self.high) = trace, trace.cycles
        main = next(iter(trace.signals.values()))
        # Cycles are cut on the steeper edge, whose time noise moves least.
        steepness = np.abs(np.interp(crossings, trace.time[1:], np.diff(main)))
        self.edge = int(steepness[1::2].mean() > steepness[::2].mean())
        cuts = crossings[self.edge :: 2]
        self.periods, self.inside = np.diff(cuts), (trace.time >= cuts[0]) & (trace.time < cuts[-1])
        self.place = np.interp(trace.time, cuts, np.arange(len(cuts))) % 1
        self.outputs = {name: (observable(model) | probes(model))[name] for name in trace.signals}
        times = np.linspace(0.5, 1, _PERIODS * _POINTS // 2) * _PERIODS * self.periods.mean()
        self.sampler = Sampler(model, self.outputs, constant(trace.drive), times)
        self.figures = {"frequency": (1 / self.periods.mean(), "Hz"), "cycles": (len(self.periods), "1")}

    def parameters(self) -> set[str]:
        return bearing_on(self.model, *self.outputs.values()) - {self.model.input}

    def compare(self, values: Values) -> tuple[list[Series], list[Feature]]:
        trace, times, model = self.trace, self.sampler.times, self.sampler(values)
        main = next(iter(model.values()))
        swings = np.isfinite(main).all() and np.ptp(main[len(main) // 2 :]) > 0.02 * (self.high - self.low)
        cuts = cycle_crossings(times, main)[0][self.edge :: 2] if swings else np.empty(0)
        start, end = cuts[-2:] if len(cuts) > 1 else (np.nan, np.nan)
        at = start + self.place * (end - start)
        time, along = Axis("time", "s", trace.time), Axis("place in the cycle", "1", self.place)
        series = [
            Series(
                n,
                unit_of(n),
                time,
                found,
                np.interp(at, times, model[n]),
                self.inside & trace.valid[n],
                along=along,
            )
            for n, found in trace.signals.items()
        ]
        return series, [Feature.of("period", "s", self.periods, end - start, 1e-4 * self.periods.mean())]
