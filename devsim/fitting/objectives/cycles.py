"""An oscillation trace of any model, by its frequency, amplitude, mean and shape.

Each measured cycle is scaled to its own period and set beside the one that the model settles into.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from devsim.fitting.features.signal import noise_of
from devsim.fitting.features.trace import Trace
from devsim.fitting.objectives.channel import low_passed_cycle
from devsim.fitting.objectives.limit_cycle import POINTS, Cycle, limit_cycle
from devsim.fitting.objectives.objective import Axis, Feature, Series, Values
from devsim.fitting.objectives.response import TRIAL_OFFSET, bearing_on, unit_of
from devsim.fitting.objectives.steady_run import SteadyOscillation
from devsim.physics.model import Model

_PERIODS, _MAX_PERIODS = 24, 200  # simulated: at first, and where the swings are slow to settle
_BINS = 16  # of a cycle, for a rough look at its shape
_GRID = np.arange(POINTS) / POINTS


@dataclass(frozen=True)
class _Seen:
    """A cycle as the instrument would record it."""

    signals: dict[str, np.ndarray]  # at the measured samples
    amplitude: float
    duty: float  # the share of it from the edge that it is cut on to the other
    lag: float
    offset: float


class Cycles(SteadyOscillation):
    advice = "Add a trace at another drive, or fix what is known with --set."

    def __init__(self, model: Model, trace: Trace) -> None:
        super().__init__(model, trace)
        self.periods, self.work = _PERIODS, 0.0
        self._jumps = _beside_a_jump(trace.signals[self.main]).sum().item() > len(self.steady.periods)
        self.valid = {
            name: self.steady.inside & trace.valid[name] & ~_beside_a_jump(signal)
            for name, signal in trace.signals.items()
        }

    def parameters(self) -> set[str]:
        return bearing_on(self.model, *self.outputs.values()) - {self.model.input}

    def cycle(self, values: Values, precise: bool = True) -> Cycle:
        cycle = limit_cycle(self.reader, values, self.trace.drive, self.steady.period, self.periods, precise)
        self.work += cycle.work
        return cycle

    def _seen(self, cycle: Cycle) -> _Seen:
        steady, shape, rows = self.steady, cycle.shapes[self.main], self.valid[self.main]
        measured = self.trace.signals[self.main][rows]

        def placed(lag: float) -> tuple[np.ndarray, np.ndarray]:
            passed = low_passed_cycle(shape, cycle.period, lag if np.isfinite(cycle.period) else 0.0)
            return passed, (steady.place + _edge(passed, steady.falling)) % 1

        def through(lag: float) -> np.ndarray:
            passed, places = placed(lag)
            return _between(passed, places[rows])

        passed, places = placed(lag := self.channel.best_lag(through, measured))
        signals = {
            name: _between(each, places) for name, each in (cycle.shapes | {self.main: passed}).items()
        }
        offset = self.channel.best_offset(signals[self.main][rows], measured)
        signals[self.main] += offset
        amplitude = np.ptp(passed) if lag and np.isfinite(cycle.period) else cycle.amplitude
        duty = (_edge(passed, not steady.falling) - _edge(passed, steady.falling)) % 1
        return _Seen(signals, amplitude, duty, lag, offset)

    def channel_at(self, values: Values) -> tuple[float, float]:
        if not self.channel.fitted:
            return super().channel_at(values)
        seen = self._seen(self.cycle(values))
        return seen.lag, seen.offset

    def rough(self, values: Values) -> np.ndarray:
        """Finite even where the model rests, and then the larger the sooner it comes to rest."""
        steady, cycle = self.steady, self.cycle(values, precise=False)
        seen = self._seen(cycle)
        slower = np.log(cycle.period / steady.period) if np.isfinite(cycle.period) else 1.0
        parts: list[Any] = [[3 * slower, np.arcsinh(np.log(seen.amplitude / steady.amplitude + 1e-12))]]
        parts += [[cycle.unsettled if np.isfinite(cycle.period) else -1.0]]
        parts += [[np.log((seen.duty + 0.01) / (steady.duties.mean() + 0.01)) / 2]] * self._jumps
        for name, measured in self.trace.signals.items():
            rows = self.valid[name]
            errors, bins = (seen.signals[name] - measured)[rows], (steady.place[rows] * _BINS).astype(int)
            swing, size = np.ptp(measured[rows]), np.abs(measured[rows]).max()
            shape = np.bincount(bins, errors - errors.mean(), _BINS) / np.maximum(
                np.bincount(bins, None, _BINS), 1
            )
            parts += [np.arcsinh([2 * errors.mean() / size]), np.arcsinh(shape / swing) / np.sqrt(_BINS)]
        return np.nan_to_num(np.concatenate(parts), nan=5.0, posinf=5.0, neginf=-5.0)

    def settle(self, values: Values) -> None:
        if abs(self.cycle(values).unsettled) > 0.02:
            self.periods = min(2 * self.periods, _MAX_PERIODS)

    def compare(self, values: Values) -> tuple[list[Series], list[Feature]]:
        trace, steady, cycle = self.trace, self.steady, self.cycle(values)
        seen = self._seen(cycle)
        if "offset" not in self.channel.fitted:
            seen.signals[self.main] += values.get(TRIAL_OFFSET, 0.0)
        time, along = Axis("time", "s", trace.time), Axis("place in the cycle", "1", steady.place)
        series = [
            Series(n, unit_of(n), time, found, seen.signals[n] + 0 * cycle.period, self.valid[n], along=along)
            for n, found in trace.signals.items()
        ]
        marks = [Feature("period", "s", steady.period, cycle.period, steady.period_error)]
        # The series holds the mean too, but counts for little where the shape is wrong.
        rows, size = self.valid[self.main], max(-steady.low, steady.high)
        measured, model = (float(each[self.main][rows].mean()) for each in (trace.signals, seen.signals))
        marks += [Feature("mean", self.channel.unit, measured, model, 0.01 * size)]
        # Or a ringing that dies away slowly would pass for a small oscillation.
        marks += [Feature("drift in amplitude", "1", 0.0, cycle.unsettled, 0.03)]
        if self._jumps:  # the samples that tell when are left out
            marks += [
                Feature.of("duty cycle", "1", steady.duties, seen.duty, 0.3 / steady.samples_in_a_cycle)
            ]
        if not steady.is_clipped:
            unit = self.channel.unit
            marks += [Feature("amplitude", unit, steady.amplitude, seen.amplitude, steady.amplitude_error)]
        return series, marks

    def misfit_advice(self, series: Series) -> str:
        return "Check the drive and the bench. If the instrument adds to it, write --offset fit or --bandwidth fit."


def _beside_a_jump(values: np.ndarray) -> np.ndarray:
    """Such samples could belong to either side."""
    steps = np.abs(np.diff(values))
    jumps = steps > max(0.15 * np.ptp(values), 6 * noise_of(values), 8 * np.median(steps))
    return np.append(jumps, False) | np.append(False, jumps)


def _edge(shape: np.ndarray, falling: bool) -> float:
    """Return the place at which a cycle passes its middle: on the way down from its top, or up from its bottom."""
    turned = -shape if falling else shape
    first, middle = int(turned.argmin()), (turned.max() + turned.min()) / 2
    onward = np.roll(turned, -first)
    after = int(np.argmax(onward > middle))
    if not after:
        return 0.0
    return float(first + after - (onward[after] - middle) / (onward[after] - onward[after - 1])) / POINTS


def _between(shape: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.interp(places, np.append(_GRID, 1), np.append(shape, shape[0]))
