"""Move a model's parameters together, as their units allow.

Scale every volt, ampere and second in the parameters, and the solution is scaled alike. So values that oscillate
anyhow can be brought to a measured frequency and size, and only the shape is left to search for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from scipy.stats import qmc

from devsim.analysis.regime import OSCILLATING, judge
from devsim.config.units import dimension_of
from devsim.fitting.objectives.cycles import Cycles
from devsim.fitting.objectives.limit_cycle import work_of
from devsim.fitting.objectives.objective import Values
from devsim.fitting.objectives.response import unit_of
from devsim.fitting.parameter_space import ParameterSpace
from devsim.solver.drive import UNIT_DRIVE
from devsim.solver.solve import solver_of
from devsim.solver.summary import FINISHED, NO_SOLUTION, TOO_LONG

_BATCH, _PERIODS, _STEPS = 32, 24, 2500  # candidates at once; and of each one's run
_SECONDS = np.array([0.0, 0.0, 1.0])


def _powers(unit: str) -> tuple[np.ndarray, bool]:
    """Return a unit's powers of volts, amperes and seconds, and whether it has no kelvins or metres beside them."""
    powers = {base: float(power) for base, power in dimension_of(unit).powers}
    mass, current, time, length = (powers.pop(f"[{b}]", 0.0) for b in ("mass", "current", "time", "length"))
    return np.array([mass, current + mass, time + 3 * mass]), length == 2 * mass and not powers


def _is_atomic(unit: str) -> bool:
    """Is it a charge or an energy, perhaps per kelvin?"""
    return tuple(_powers(unit)[0]) in ((0, 1, 1), (1, 1, 1))


class Similarity:
    """The free parameters, as the units of one trace's model let them be moved together."""

    def __init__(self, objective: Cycles, space: ParameterSpace) -> None:
        self.objective, self.space, self.steady = objective, space, objective.steady
        specs, bench = objective.model.parameters, objective.data.bench
        bearing = [name for name in specs if name in objective.parameters()]
        self.free = [name for name in bearing if name in space.limits and name not in bench]
        self.units = {name: specs[name].unit for name in bearing}
        self.fixed = {n: value for n in bearing if n not in self.free and (value := (space.start | bench)[n])}
        self.powers = np.array([_powers(self.units[name])[0] for name in self.free]).reshape(-1, 3)
        # Beside a constant such as k_B or the electron's charge, an energy is a property of the material.
        constants = [name for name in self.fixed if _is_atomic(self.units[name])]
        self.fixed = {name: value for name, value in self.fixed.items() if name not in constants}
        if constants:
            self.powers[[_is_atomic(self.units[n]) and _powers(self.units[n])[1] for n in self.free]] = 0
        self.size = max(abs(self.steady.low), abs(self.steady.high))

    def _scaled(self, values: Values, logarithms: np.ndarray) -> dict[str, float]:
        moved = {name: values[name] * float(np.exp(x)) for name, x in zip(self.free, logarithms, strict=True)}
        return self.space.at({**values, **moved}).start

    def matched(self, values: Values) -> list[dict[str, float]]:
        """If these values oscillate, return copies that are scaled to the trace's period and size."""
        each = self.objective
        cycle = each.cycle({**values, **each.data.bench}, precise=False)
        if not np.isfinite(cycle.period):
            return []
        wanted = np.log(
            [self.steady.period / cycle.period, self.size / np.abs(cycle.shapes[each.main]).max()]
        )
        drive = [_powers(each.model.input_unit)[0]] * each.model.needs_drive
        # The drive cannot be scaled. Nor can what is not free, but that may matter little, so both ways are tried.
        found = [dict(values)]
        for kept in (drive, drive + [_powers(self.units[name])[0] for name in self.fixed])[
            : 1 + bool(self.fixed)
        ]:
            rows = np.array([_SECONDS, _powers(each.channel.unit)[0], *(100 * row for row in kept)])
            scales = np.linalg.lstsq(rows, np.append(wanted, np.zeros(len(kept))), rcond=None)[0]
            found.append(self._scaled(values, self.powers @ scales))
        return found[not self.fixed :]

    def _natural(self) -> dict[str, float]:
        """Return the start with the parameters of each unit moved together, to the size that the trace suggests."""
        each, start = self.objective, self.space.start
        known = [(_SECONDS, self.steady.period / 5, 10.0), (_powers(each.channel.unit)[0], self.size, 10.0)]
        known += [(_powers(each.model.input_unit)[0], abs(each.trace.drive), 1.0)] * bool(each.trace.drive)
        known += [(_powers(unit)[0], np.abs(signal).max(), 1.0) for unit, signal in self._others()]
        for weight, given in ((1.0, self.fixed), (0.01, {name: start[name] for name in self.free})):
            sized = [name for name, value in given.items() if value and _powers(self.units[name])[1]]
            known += [(_powers(self.units[name])[0], abs(given[name]), weight) for name in sized]
        rows, sizes, weights = map(np.array, zip(*known, strict=True))
        scales = np.linalg.lstsq(rows * weights[:, None], np.log(sizes) * weights, rcond=None)[0]

        plain = np.array([bool(_powers(self.units[name])[1] and start[name]) for name in self.free], bool)
        off = self.powers @ scales - np.log([abs(start[name]) or 1 for name in self.free])
        # What holds kelvins or metres has no natural size, and goes along with the others.
        along = np.linalg.lstsq(self.powers[plain], off[plain], rcond=None)[0] if plain.any() else np.zeros(3)
        moves = [
            off[plain & (self.powers == row).all(1)].mean() if is_plain and row.any() else row @ along
            for row, is_plain in zip(self.powers, plain, strict=True)
        ]
        return self._scaled(start, np.array(moves))

    def _others(self) -> list[tuple[str, np.ndarray]]:
        signals = self.objective.trace.signals
        return [(unit_of(name), signal) for name, signal in signals.items() if name != self.objective.main]

    def oscillating(self, may_go_on: Callable[[], bool], effort: int) -> Iterator[dict[str, float]]:
        """Yield values that oscillate at the trace's drive, from among many that are scattered about."""
        each, model = self.objective, self.objective.model
        if not self.free:
            return
        # In e-folds. A temperature is mostly an absolute one, and a plain number an exponent.
        widths = np.where(self.powers.any(1), 3.0, [0.1 if self.units[n] == "K" else 1.2 for n in self.free])
        pace = self.powers[:, 2] * self._keeps_time()
        points = qmc.Sobol(len(self.free), seed=0)
        duration, centres = _PERIODS * self.steady.period, [self._natural(), self.space.start]
        wanted = 6 + effort // 3
        for batch in range(8 + effort // 2):
            if not may_go_on():
                return
            steps = (
                (2 * points.random(_BATCH) - 1) * widths * np.linspace(0.25, 1 + batch / 24, _BATCH)[:, None]
            )
            tried = [self._scaled(centres[k % 4 == 3], row) for k, row in enumerate(steps)]
            tried = [values for values in tried if model.first_broken(values | each.data.bench) < 0]
            if not tried:
                continue
            table = {
                name: np.array([values[name] for values in tried]) for name in tried[0]
            } | each.data.bench
            gains = np.full(len(tried), each.trace.drive)
            outcome = solver_of(model).many(table, UNIT_DRIVE, gains, duration, 1e-5, max_steps=_STEPS)
            runs, judged = outcome.summaries, judge(model, table, outcome, duration, steady=True)
            each.work += work_of(
                model, runs["steps"].sum() + _STEPS * np.count_nonzero(runs["status"] == NO_SOLUTION)
            )
            steadily = (runs["status"] == FINISHED) & (judged["regime"] == OSCILLATING)
            too_fast = (runs["status"] == TOO_LONG) & (runs["cycles"] > 0)
            for k in np.flatnonzero(steadily | too_fast):
                yield self._scaled(tried[k], pace * np.log(self.steady.period / runs["last_period"][k]))
                if not (wanted := wanted - 1) or not may_go_on():
                    return

    def _keeps_time(self) -> bool:
        """Do the free parameters alone set the pace?"""
        return not any(_powers(self.units[name])[0][2] for name in self.fixed)
