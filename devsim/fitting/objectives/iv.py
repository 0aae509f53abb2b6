"""Current-voltage loops of a two-state switch, by their branches and switching voltages."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from devsim.analysis.relaxation import OFF, ON, RelaxationOscillator
from devsim.compiler.adjoint import derivative
from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.fitting.features.loops import Loop, find_loops
from devsim.fitting.features.signal import noise_of
from devsim.fitting.features.sweeps import Sweep
from devsim.fitting.iv.bench import LoopBench, cycle_figures
from devsim.fitting.measurement import Measurement
from devsim.fitting.objectives.objective import Axis, Feature, FreeRun, Objective, Series, Values
from devsim.physics.expression import symbols_in

_LOW_BIAS, _NEAR_THRESHOLD = 0.12, 0.93  # of the threshold


def read_loops(data: Measurement, sweeps: list[Sweep]) -> list[Loop]:
    found: list[Loop | None] = []
    for sweep in sweeps:
        whole = replace(sweep, response=sweep.steadied)
        whole = whole.rows(np.isfinite(whole.response))
        found += find_loops(whole.voltage, whole.current, data.table.current_limit)
    if not (loops := [loop for loop in found if loop]):
        raise DevsimError(
            "the current never jumps, so no threshold is in this sweep. Sweep to a higher voltage."
        )
    if len(loops) < len(found):
        data.warnings.append(
            f"{len(found) - len(loops)} of {len(found)} sweeps do not switch, and are left out."
        )
    if any(loop.negative for loop in loops):
        data.warnings.append("Sweeps to negative voltages are turned over, as if the device were symmetric.")
    return loops


def is_ohmic_when_off(oscillator: RelaxationOscillator) -> bool:
    return oscillator.state not in symbols_in(derivative(oscillator.current_of[OFF], oscillator.state))


class CurrentVoltage(Objective):
    kind = "iv"
    advice = "Sweep up and down with a higher current limit; a capacitance needs an oscillation trace."

    def __init__(
        self,
        oscillator: RelaxationOscillator,
        data: Measurement,
        loops: list[Loop],
        swept: tuple[LoopBench, list[Sweep]] | None = None,
    ) -> None:
        """`swept` is for the free run. A model that has no I-V curve of its own has none."""
        super().__init__(oscillator.model, data)
        self.oscillator, self.loops, self.swept = oscillator, loops, swept

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(loop, name) for loop in loops])

        self.voltage, self.current, self.on, self.limited = map(
            joined, ("voltage", "current", "on", "limited")
        )
        self.thresholds = np.array([loop.threshold for loop in loops])
        self.holds = np.array([loop.hold for loop in loops if loop.hold is not None])
        self.step = float(np.median([loop.step for loop in loops]))
        rising = np.concatenate([np.arange(len(loop.on)) <= loop.last_off for loop in loops])
        self.low_bias = rising & np.concatenate([_share_of_threshold(loop, 3) <= _LOW_BIAS for loop in loops])
        near = rising & np.concatenate(
            [loop.voltage >= _NEAR_THRESHOLD * loop.voltage[loop.last_off] for loop in loops]
        )
        noise = noise_of(self.current[rising])
        (self.cold, doubt), (self.hot, more_doubt) = (
            self._conductance(rows, noise) for rows in (self.low_bias, near)
        )
        self.bends = abs(self.hot - self.cold) > 4 * np.hypot(doubt, more_doubt) + 0.01 * abs(self.cold)
        # A straight off-branch cannot follow a bent one, and stands for the resistance at low bias.
        self.low_bias_only = self.bends and is_ohmic_when_off(oscillator)
        self.figures = {"cycles": (len(loops), "1")}
        for name, conductance in (("R_off_low_bias", self.cold), ("R_off_near_threshold", self.hot)):
            self.figures |= {name: (1 / conductance, "ohm")} if conductance > 0 else {}
        if self.limited.any():
            self.figures["current_limit"] = (float(np.median(self.current[self.limited])), "A")
        if not oscillator.discharges:
            self.causes.append("The device has an on-state, but the model has none. Fit a switch instead.")

    def _conductance(self, rows: np.ndarray, noise: float) -> tuple[float, float]:
        size = np.sqrt(np.sum(self.voltage[rows] ** 2))
        return float(self.voltage[rows] @ self.current[rows] / size**2), float(noise / size)

    def parameters(self) -> set[str]:
        oscillator = self.oscillator
        return oscillator.parameters(
            *oscillator.current_of, *oscillator.end_of[: 1 + (oscillator.discharges and len(self.holds) > 0)]
        )

    def cycles(self) -> list[Objective]:
        return [CurrentVoltage(self.oscillator, self.data, [loop]) for loop in self.loops]

    def free_run(self, values: Values) -> FreeRun:
        if not self.swept:
            return super().free_run(values)
        bench, sweeps = self.swept
        run, errors = bench.free_run(values, sweeps)
        self.figures |= cycle_figures(errors)
        return run

    def compare(self, values: Values) -> tuple[list[Series], list[Feature]]:
        oscillator, known, series, marks = self.oscillator, {**values, self.model.input: 0.0}, [], []

        def branch(phase: int, name: str, rows: np.ndarray, fitted: np.ndarray | None) -> Series:
            v, valid = self.voltage[rows], ~self.limited[rows]
            model = oscillator.current(phase, v, known)
            return Series(
                name,
                "A",
                Axis("voltage", "V", v),
                self.current[rows],
                model,
                valid,
                fitted,
                may_be_noise=True,
            )

        series.append(
            branch(OFF, "off current", ~self.on, self.low_bias[~self.on] if self.low_bias_only else None)
        )
        if oscillator.discharges and (self.on & ~self.limited).sum() > 1:
            series.append(branch(ON, "on current", self.on, None))
        elif oscillator.discharges:
            # At the limit throughout, all that is known is that the device conducts at least this well.
            # Any better, and the limit would pull its voltage below the hold.
            lowest, limit = self.voltage[self.on].min() - self.step / 4, np.median(self.current[self.on])
            ratio = oscillator.current(ON, lowest, known) / limit
            marks.append(Feature("on current over its limit", "1", 1.0, float(ratio), 1.0))
        floor = max(self.step / np.sqrt(12), 1e-6 * self.thresholds.max())
        for phase, name, found in ((OFF, "threshold", self.thresholds), (ON, "hold", self.holds)):
            if len(found) and (phase == OFF or oscillator.discharges):
                marks.append(Feature.of(name, "V", found, oscillator.end(phase, known, found.mean()), floor))
        return series, marks

    def misfit_advice(self, series: Series) -> str:
        if series.name == "on current":
            return "If the on-branch is straight but misses the origin, free its offset (V_offset) as well."
        if not self.low_bias_only or min(self.cold, self.hot) <= 0:
            return ""
        cold, hot = (format_quantity(1 / conductance, "ohm", 3) for conductance in (self.cold, self.hot))
        return (
            f"The off resistance {'falls' if self.hot > self.cold else 'rises'} with bias, from {cold} to {hot} near "
            "the threshold, which a two-state switch describes poorly. The profile holds the value at low bias."
        )


def _share_of_threshold(loop: Loop, fewest: int) -> np.ndarray:
    """Return each voltage over the threshold; 0 for the `fewest` first, which count as low bias in any case."""
    return np.where(np.arange(len(loop.voltage)) < fewest, 0, loop.voltage / loop.threshold)
