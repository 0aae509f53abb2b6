"""Take a device through values of voltage or current, as a source meter does.

A `SourceMeter` compiles once. Its methods take the parameters' values, so a fit can call them over and over.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.physics.bench import SOURCES
from devsim.physics.model import Model
from devsim.physics.source_meter import (
    CAPACITANCE,
    COMPLIANCE,
    CONDUCTANCE,
    ORIGIN,
    REVERSE_COMPLIANCE,
    device_in,
    on_cable,
    on_meter,
)
from devsim.solver import summary
from devsim.solver.drive import Drive, constant, waveform
from devsim.solver.solve import FAILURES, Solution, solver_of

DWELLS = (1.0, 1e3, 1e6)  # seconds at each value; the next is taken once the device is found still moving
_STILL, _NEAR = 1e-5, 1e-3  # relative changes: of a device at rest, and of one that has all but settled
_TOLERANCE = 1e-9  # a looser one saves little, and its ripple can set off a device's events
_LEVELS_AT_ONCE = 512
_STEPS_AT_ONCE = 20_000  # a single value that takes more has no steady state
_STEPS_IN_TIME = 1_000_000
_CYCLING = (summary.CHATTER, summary.SWITCHING, summary.TOO_LONG)


@dataclass(frozen=True)
class Readings:
    """In SI, with a row for each value."""

    source: np.ndarray  # what was asked for
    voltage: np.ndarray  # across the device
    current: np.ndarray
    oscillating: np.ndarray  # there is no steady state: the reading is a mean, or NaN
    settling_time: np.ndarray  # until the reading stays within 0.1 %
    states: np.ndarray  # [rows, SourceMeter.variables]

    def __getitem__(self, rows: Any) -> Readings:
        return Readings(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def joined(parts: list[Readings]) -> Readings:
        return Readings(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Readings)))


class SourceMeter:
    """`model` is a profile's, and `source` is "voltage" or "current". `compliance` limits the other, in SI.

    `reverse` is its size at negative levels, if that differs.
    """

    def __init__(
        self, model: Model, source: str, compliance: float | None = None, reverse: float | None = None
    ) -> None:
        self._model, self.device, self.source = model, device_in(model), source
        self.compliance, self._reverse = compliance, reverse or compliance
        wired = on_meter(self.device, source, compliance is not None)
        self.variables = (*wired.states, *wired.unknowns)
        self._solver = solver_of(wired)
        self._is_instant = not self.device.derivatives and not any(
            event.trigger == "after" for event in self.device.events.values()
        )

    def settle(
        self,
        values: Mapping[str, float],
        levels: np.ndarray,
        after: Readings | None = None,
        means: bool = True,
    ) -> Readings:
        """Hold each of `levels` until the device is at rest. Begin at its start, or at the last row of `after`.

        Without `means`, the reading of an ideal switch that has no steady state is left NaN, which is quicker.
        """
        path, asked = through_zero(levels)
        values, parts, done, dwells = self._with_own(values, levels), [], 0, list(DWELLS)
        folded = -1  # the latest level at which a branch ended
        while done < len(path):
            ahead, dwell = path[done : done + _LEVELS_AT_ONCE], dwells[0]
            origin = after.source[-1] if after else 0.0
            starts = self._last_states(after) if after else None
            stairs = Drive(np.column_stack([np.arange(len(ahead)) * dwell, ahead - origin, 0 * ahead]))
            run = self._solver.stretch(
                {**values, ORIGIN: origin}, stairs, len(ahead) * dwell, _TOLERANCE, _STEPS_AT_ONCE, starts
            )
            found = run.outcome.summaries[0]
            held = min(int(found["reached"] // dwell), len(ahead))
            if held:
                part, moving = self._ends_of_dwells(run, ahead[:held], dwell)
                if moving.any() and len(dwells) > 1:
                    part, dwells = part[: int(np.argmax(moving))], dwells[1:]
            elif found["status"] in _CYCLING:
                part = self._cycling(run, ahead[0])
            elif done > folded and (beyond := self._past_fold(values, after, ahead[0])):
                after, folded = beyond, done
                continue
            else:
                raise self._failure(run, ahead[0])
            if len(part.source):
                parts.append(after := part)
                done += len(part.source)
        readings = Readings.joined(parts)[asked]
        if means and self._is_instant:
            self._fill_in_means(values, readings)
        return readings

    def follow(self, values: Mapping[str, float], levels: np.ndarray, time: np.ndarray) -> Readings:
        """Go from each of `levels` to the next in a straight line, and read at each of the rising `time`s."""
        if self._is_instant:
            return self.settle(values, levels)
        elapsed, steps = time - time[0], _STEPS_IN_TIME + 4 * len(time)
        drive = waveform(elapsed, levels)
        run = self._solver.stretch(self._with_own(values, levels), drive, elapsed[-1], _TOLERANCE, steps)
        if (found := run.outcome.summaries[0])["status"] != summary.FINISHED:
            raise self._failure(run, drive.at(found["reached"]))
        return self._rows(run, np.searchsorted(run.time, elapsed, "right") - 1, levels)

    def is_limited(self, readings: Readings) -> np.ndarray:
        """Return the rows in which the compliance keeps the source from its value."""
        if self.compliance is None:
            return np.zeros(len(readings.source), bool)
        forced, free = (readings.voltage, readings.current)[:: 1 if self.source == "voltage" else -1]
        short = ~np.isclose(forced, readings.source, rtol=1e-9, atol=0)
        return short & (readings.oscillating | (abs(free) >= (1 - 1e-6) * self._limit_at(readings.source)))

    def _limit_at(self, levels: Any) -> Any:
        return np.where(levels < 0, self._reverse or np.inf, self.compliance or np.inf)

    def _with_own(self, values: Mapping[str, float], levels: np.ndarray) -> dict[str, float]:
        limit, largest = self.compliance or 1.0, float(abs(levels).max()) or 1.0
        slope = limit / largest if self.source == "voltage" else largest / limit
        return {
            **values,
            ORIGIN: 0.0,
            COMPLIANCE: limit,
            REVERSE_COMPLIANCE: self._reverse or 1.0,
            CONDUCTANCE: slope,
        }

    def _rows(self, run: Solution, rows: np.ndarray, levels: np.ndarray) -> Readings:
        states = np.array([run.values[name][rows] for name in self.variables]).reshape(-1, len(rows)).T
        voltage, current = (run.outputs[name][rows] for name in SOURCES)
        if not (defined := np.isfinite(voltage + current)).all():
            at = format_quantity(levels[np.argmin(defined)], SOURCES[self.source])
            raise DevsimError(
                f"at {at}, the current is undefined or overflows. Check the equations and the range."
            )
        return Readings(levels, voltage, current, np.zeros(len(rows), bool), np.zeros(len(rows)), states)

    def _ends_of_dwells(self, run: Solution, levels: np.ndarray, dwell: float) -> tuple[Readings, np.ndarray]:
        """Return the readings, and whether the device was still moving at each."""
        ends = np.arange(1, len(levels) + 1) * dwell
        last = np.searchsorted(run.time, ends)
        first = np.append(0, last[:-1] + 1)
        readings = self._rows(run, last, levels)
        if self._is_instant:
            return readings, readings.oscillating
        earlier = np.maximum(np.searchsorted(run.time, ends - 0.1 * dwell) - 1, first)
        moving = np.zeros(len(levels), bool)
        for name in self.device.derivatives:
            state = run.values[name]
            moving |= abs(state[last] - state[earlier]) > _STILL * abs(state).max()
        far = np.zeros(last[-1] + 1, bool)
        for output in run.outputs.values():
            final = np.repeat(output[last], last - first + 1)
            far |= abs(output[: len(far)] - final) > _NEAR * abs(final) + 1e-12 * abs(final).max()
        latest = np.maximum.reduceat(np.where(far, run.time[: len(far)], 0.0), first)
        return replace(readings, settling_time=np.maximum(latest - (ends - dwell), 0.0)), moving

    def _cycling(self, run: Solution, level: float) -> Readings:
        """Return the mean over the latest cycles, or NaN where they take no time at all."""
        spent = run.outcome.summaries["status"][0] == summary.TOO_LONG
        late = slice(len(run.time) // 2 if spent else -800, None)
        voltage, current = (_mean(run.time[late], run.outputs[name][late]) for name in SOURCES)
        if np.isnan(current) and (self.source == "current" or self.compliance):
            current = level if self.source == "current" else np.sign(level) * self._limit_at(level)
        states = np.array([[run.outcome.last[name][0] for name in self.variables]])
        source, voltages, currents = np.array([[level], [voltage], [current]])
        return Readings(source, voltages, currents, np.ones(1, bool), np.zeros(1), states)

    def _past_fold(
        self, values: Mapping[str, float], after: Readings | None, level: float
    ) -> Readings | None:
        """Unknowns cannot jump where their branch ends. Follow the curve by its current, to the next branch."""
        if self.source != "voltage" or not self.device.unknowns:
            return None
        meter = SourceMeter(self._model, "current")
        limit, outward = self._limit_at(level), not after or abs(level) > abs(after.source[-1])
        current = after.current[-1] if after and after.source[-1] else np.sign(level) * 1e-12
        if after:
            known = {self.device.input: after.voltage[-1], **self._last_states(after)}
            states = np.array([[known[name] for name in meter.variables]])
            after = replace(after[-1:], source=after.current[-1:], states=states)
        half_decade = np.logspace(0, 0.5 if outward else -0.5, 21)[1:]
        for _ in range(24):
            try:
                after = meter.settle(values, np.clip(current * half_decade, -limit, limit), after)
            except DevsimError:
                return None
            current, above = after.source[-1], abs(after.voltage) > abs(level)
            past = above | (abs(after.source) >= limit) if outward else ~above
            if past.any():
                row = after[[np.argmax(past)]]
                kept = [meter.variables.index(name) for name in self.variables]
                return replace(row, source=row.voltage, states=row.states[:, kept])
        return None

    def _last_states(self, readings: Readings) -> dict[str, float]:
        return dict(zip(self.variables, readings.states[-1], strict=True))

    def _fill_in_means(self, values: Mapping[str, float], readings: Readings) -> None:
        """A switch without delay oscillates on the capacitance of its leads, whose size drops out of the mean."""
        rows = np.flatnonzero(np.isnan(readings.voltage) & (abs(readings.current) > 0))
        if not len(rows):
            return
        solver = solver_of(on_cable(self.device))
        for row in rows:
            current, states = readings.current[row], self._last_states(readings[[row]])
            del states[self.device.input]
            # On this capacitance, the current charges a volt in a second.
            given = {**values, CAPACITANCE: abs(current)}
            run = solver.stretch(given, constant(current), 1e9, 1e-7, 1000, states)
            jumped = np.diff([run.values[name] for name in self.device.states]).any(axis=0)
            # Whole cycles: from one event to the last that leaves the same states.
            events = np.flatnonzero(jumped) + 1
            modes = np.array([run.values[name][events] for name in self.device.states])
            if len(alike := events[(modes == modes[:, -1:]).all(axis=0)]) > 2:
                cycles = slice(alike[1], alike[-1] + 1)
                if span := np.ptp(run.time[cycles]):
                    readings.voltage[row] = _integral(run.time[cycles], run.outputs["voltage"][cycles]) / span

    def _failure(self, run: Solution, level: float) -> DevsimError:
        status = run.outcome.summaries["status"][0]
        problem = FAILURES[status]
        if status == summary.NO_SOLUTION and self.source == "current" and not self.compliance:
            problem = "no voltage is found that drives this current. Give a compliance, or a smaller range"
        elif status == summary.TOO_LONG:
            problem = "the device changes too often to be followed for so long. Give a shorter time, or none"
        elif status == summary.CHATTER:
            problem = (
                "the device has no steady state, and switches to and fro. Leave the time out to see where"
            )
        return DevsimError(f"at {format_quantity(level, SOURCES[self.source])}, {problem}.")


def through_zero(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the levels with a 0 at each change of sign, which a source must pass, and the places of the given ones."""
    flips = np.sign(levels[1:]) * np.sign(levels[:-1]) < 0
    path = np.insert(np.asarray(levels, float), np.flatnonzero(flips) + 1, 0.0)
    return path, np.arange(len(levels)) + np.append(0, np.cumsum(flips))


def _integral(time: np.ndarray, values: np.ndarray) -> float:
    return float(np.diff(time) @ (values[1:] + values[:-1]) / 2)


def _mean(time: np.ndarray, values: np.ndarray) -> float:
    """Under a Hann window, so that the broken cycles at its ends do not count."""
    if not len(time) or time[-1] == time[0]:
        return np.nan
    window = np.sin(np.pi * (time - time[0]) / (time[-1] - time[0])) ** 2
    return _integral(time, window * values) / weight if (weight := _integral(time, window)) else np.nan
