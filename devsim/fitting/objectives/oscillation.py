"""An oscillation trace of a device that has phases."""

from __future__ import annotations

import numpy as np

from devsim.analysis.relaxation import OFF, ON, Flow, RelaxationOscillator
from devsim.config.units import format_quantity
from devsim.fitting.features.segments import Segments
from devsim.fitting.features.trace import Trace
from devsim.fitting.objectives.objective import Axis, Feature, Series, Values
from devsim.fitting.objectives.response import TRIAL_OFFSET
from devsim.fitting.objectives.steady_run import SteadyOscillation


class Oscillation(SteadyOscillation):
    advice = "Add a trace at another drive or load, or a current channel, or an I-V loop."

    def __init__(self, oscillator: RelaxationOscillator, trace: Trace) -> None:
        super().__init__(oscillator.model, trace)
        self.oscillator = oscillator
        self._strays = False  # segments, each shifted to suit, have led to a free run that misses
        voltage = trace.signals["voltage"]
        self.segments = found = Segments(
            trace.time, voltage, trace.valid["voltage"], trace.cycles, oscillator.discharges
        )
        self._corners = np.array(
            [found.high, found.low]
        )  # as measured; a fitted offset puts the model's there
        self.figures["cycles"] = (len(found.anchors) // 2, "1")
        if oscillator.discharges and not found.resolved:
            self.data.warnings.append(
                f"The discharge is undersampled, at a sample every {format_quantity(found.interval, 's')}, so only its "
                "rough length is used. Sample at least five times in each discharge."
            )
        if found.resolved and not oscillator.discharges and found.fall_time > 0.03 * found.period:
            self.causes.append(
                "The measured discharge takes time, but the model's is instant. Fit a switch instead."
            )

    def parameters(self) -> set[str]:
        oscillator = self.oscillator
        currents = oscillator.current_of if "current" in self.trace.signals else []
        return oscillator.parameters(*oscillator.rate_of, *oscillator.end_of, *currents)

    def _known(self, values: Values) -> dict[str, float]:
        return {**values, self.model.input: self.trace.drive}

    def _ends(self, values: Values) -> np.ndarray:
        """Return the model's peak and trough."""
        nearby = enumerate((self.segments.high, self.segments.low))
        return np.array([self.oscillator.end(phase, self._known(values), near) for phase, near in nearby])

    def _offset(self, values: Values) -> float:
        if "offset" in self.channel.fitted:
            return float(np.mean(self._corners - self._ends(values)))
        return self.channel.offset + values.get(TRIAL_OFFSET, 0.0)

    def channel_at(self, values: Values) -> tuple[float, float]:
        return 0.0, self._offset(values)

    def _flows(self, values: Values) -> list[Flow]:
        known, offset = self._known(values), self._offset(values)
        grids = enumerate(self.segments.grids())
        return [Flow(grid, self.oscillator.rate(phase, grid - offset, known)) for phase, grid in grids]

    def _frequency(self, values: Values) -> float:
        known = {**values, self.model.input: np.full((1, 1), self.trace.drive)}
        return float(self.oscillator.frequency(known)[0])

    def _free_figures(self, values: Values) -> list[Feature]:
        steady = self.steady
        scatter = np.hypot(steady.period_error / steady.period, 1e-3) / steady.period
        swing = -np.diff(self._ends(values))[0]
        return [
            Feature("frequency", "Hz", 1 / steady.period, self._frequency(values), scatter),
            Feature("amplitude", "V", steady.amplitude, swing, steady.amplitude_error),
        ][: 2 - steady.is_clipped]

    def _unseen_discharge(self, values: Values) -> list[Feature]:
        """How many samples happen to land in the discharge tells its length, to a factor of a few."""
        found = self.segments
        if not self.oscillator.discharges or found.resolved:
            return []
        grid = found.low + (found.high - found.low) * np.linspace(0.8, 0.2, 9)
        length = max(found.fall_time, found.interval / len(found.anchors))
        rate = -self.oscillator.rate(ON, grid - self._offset(values), self._known(values)).mean()
        return [
            Feature(
                "discharge speed", "1", 0.0, np.arcsinh(3 * rate * length / np.ptp(grid)) - np.arcsinh(3), 1.0
            )
        ]

    def rough(self, values: Values) -> np.ndarray:
        found, known, parts = self.segments, self._known(values), []
        offset = self._offset(values)
        for phase, (grid, rates) in enumerate(zip(found.grids(), found.rates, strict=True)):
            size = np.abs(rates).mean()
            parts += [
                np.arcsinh(self.oscillator.rate(phase, grid[8:-8:12] - offset, known) / size)
                - np.arcsinh(rates[8:-8:12] / size)
            ]
        ends = self._ends(values) + offset - [found.high, found.low]
        parts += [np.arcsinh(ends / (found.high - found.low))]
        if "current" in self.trace.signals:
            for phase in range(found.oscillator):
                rows = found.used & (found.segment % 2 == phase)
                size = np.abs(self.trace.signals["current"]).max()
                model = self.oscillator.current(phase, found.voltage[rows] - offset, known).mean()
                parts += [np.arcsinh([(model - self.trace.signals["current"][rows].mean()) / size])]
        return np.concatenate([*parts, [0.1 * mark.model for mark in self._unseen_discharge(values)]])

    def settle(self, values: Values) -> None:
        found, flows = self.segments, self._flows(values)
        found.divide(flows)
        frequency = self._free_figures(values)[0]
        self._strays |= (
            abs(frequency.model - frequency.measured) > 0.03 * frequency.measured + 3 * frequency.sigma
        )
        corners = found.course(flows).corners
        if np.isfinite(corners).all():
            peaks = corners[::2]
            self._corners = np.array([peaks.mean(), corners[1::2].mean()])
            self.figures["threshold_jitter"] = (float(peaks.std(ddof=1) / abs(peaks.mean())), "1")

    def compare(self, values: Values) -> tuple[list[Series], list[Feature]]:
        found, known, trace = self.segments, self._known(values), self.trace
        course, offset = found.course(self._flows(values)), self._offset(values)
        time = Axis("time", "s", trace.time)
        # From the middle of its own segment, so that all cycles fall on one another.
        since = (trace.time - found.anchors[found.segment]) / found.period
        along = Axis(
            "place in the cycle",
            "1",
            since + found.segment % 2 * np.diff(found.anchors)[::2].mean() / found.period,
        )
        series = [Series("voltage", "V", time, found.voltage, course.voltage, found.used, along=along)]
        if "current" in trace.signals:
            currents = [
                self.oscillator.current(phase, course.voltage - offset, known)
                for phase in range(found.oscillator)
            ]
            # The current jumps at a corner, so the samples beside one could belong to either side.
            inside = np.convolve(np.diff(found.segment, prepend=0), np.ones(4), "same") == 0
            model, valid = (
                np.where(found.segment % 2, currents[-1], currents[0]),
                found.used & trace.valid["current"],
            )
            series += [
                Series("current", "A", time, trace.signals["current"], model, valid & inside, along=along)
            ]
        swing = found.high - found.low
        floor = swing * (
            1e-6 if found.oscillator == 2 else max(found.interval, found.fall_time) / found.period
        )
        ends = self._ends(values) + offset
        if "offset" in self.channel.fitted:  # only their distance is left to tell anything
            ends += np.mean([course.corners[phase::2].mean() for phase in (OFF, ON)] - ends)
        marks = [
            Feature.of(name, "V", course.corners[phase::2], end, floor)
            for phase, name, end in zip((OFF, ON), ("peak", "trough"), ends, strict=True)
        ]
        marks += self._free_figures(values) if self._strays else []
        return series, marks + self._unseen_discharge(values)

    def misfit_advice(self, series: Series) -> str:
        rates = self.segments.rates
        slopes = [abs(rate[-1] - rate[0]) for rate in rates]
        if len(slopes) == 2 and slopes[OFF] > 1.5 * slopes[ON]:
            return "Its rise is the quick phase. If it was taken across the load, write --columns load_voltage=NAME."
        return "Check the drive, the load and the probe, and that this is a relaxation oscillation."
