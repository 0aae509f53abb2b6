"""Potentiation and depression curves of a synapse."""

from __future__ import annotations

import itertools

import numpy as np

from devsim.compiler.roots import explicit, symbols_behind
from devsim.errors import DevsimError
from devsim.fitting.features.signal import prominent_peaks, smoothed
from devsim.fitting.features.trace import refuse_noise
from devsim.fitting.measurement import Measurement
from devsim.fitting.objectives.objective import Axis, Feature, Objective, Series, Values
from devsim.instruments.table import Column
from devsim.physics.expression import evaluator, number, substitute
from devsim.physics.model import Model
from devsim.physics.roles import LIMITS, PULSE_COUNT, roles_of
from devsim.physics.synapse import pulse_rules, starts

_BRANCHES = {1: "potentiation", -1: "depression"}


def _columns(data: Measurement) -> list[Column]:
    named = data.table.having("potentiation") + data.table.having("depression")
    known = next(
        (found for role in ("conductance", "resistance", "current") if (found := data.table.having(role))), []
    )
    if not named and not any(column.basis.startswith("as asked") for column in known):
        _refuse_varying_voltage(data)
    columns = (
        named or known or [c for c in data.table.columns if not c.role and not (np.diff(c.values) == 1).all()]
    )
    if not 1 <= len(columns) <= 2:
        raise DevsimError(
            f"{len(columns)} columns could hold the conductance. Write --columns potentiation=NAME,depression=NAME, "
            "or conductance=NAME for one that holds both."
        )
    return columns


def _refuse_varying_voltage(data: Measurement) -> None:
    """A current follows the conductance only if it is read at one voltage; the column may hold the writing one."""
    if not data.has("voltage", "current"):
        return
    voltage, current = (data.table.having(role)[0].values for role in ("voltage", "current"))
    voltage, current = voltage[np.isfinite(voltage)], current[np.isfinite(current)]
    sides = [side for side in (voltage[voltage > 0], voltage[voltage <= 0]) if len(side)]
    steady = all(np.ptp(side) <= 0.05 * np.abs(side).max() for side in sides)
    if not steady or (len(sides) == 2 and not ((current > 0).all() or (current < 0).all())):
        raise DevsimError(
            f"the voltage varies, from {voltage.min():.3g} to {voltage.max():.3g} V, so this is an I-V curve or a "
            "trace, and a synapse is fitted to its conductance after each of many like pulses. Write 'fit auto' for a "
            "device, or --columns potentiation=NAME if the column does hold such readings."
        )


def _kink(values: np.ndarray) -> int:
    """Return where two smooth curves join best. A branch that has saturated has no clear extreme."""
    x = np.arange(len(values))

    def misfit(at: int) -> float:
        sides = [np.maximum(sign * (x - at), 0) / len(x) for sign in (1, -1)]
        basis = np.column_stack([x**0, *(side**power for side in sides for power in (1, 2, 3, 4))])
        return float(np.sum((basis @ np.linalg.lstsq(basis, values, rcond=None)[0] - values) ** 2))

    step = len(x) // 100 + 1
    near = min(x[::step], key=misfit)
    return int(min(x[max(near - step, 0) : near + step + 1], key=misfit))


def _directions(values: np.ndarray) -> np.ndarray:
    """Return each pulse's sign, from where the curve turns."""
    smooth = smoothed(values, 100)
    rises = smooth[: max(2, len(smooth) // 20)].mean() < (smooth.max() + smooth.min()) / 2
    # Framed by its own ends, so that a curve that never turns has one peak, or none.
    peaks = [
        sign * np.concatenate([[edge], smooth, [edge]])
        for sign, edge in ((1, smooth.min()), (-1, smooth.max()))
    ]
    turns = np.sort(np.concatenate([prominent_peaks(framed, 0.6) - 1 for framed in peaks]))
    margin = np.diff([0, *turns, len(values)]).max() / 3
    turns = turns[(turns > margin) & (turns < len(values) - 1 - margin)]
    middles = np.diff(edges := np.array([0, *turns, len(values)])) // 2 + edges[:-1]
    turns = np.array([a + _kink(values[a:b]) for a, b in itertools.pairwise(middles)], int)
    return (1 if rises else -1) * (-1) ** np.searchsorted(turns, np.arange(len(values) - 1), "right")


class Pulses(Objective):
    kind = "pulses"
    advice = "A branch that is nearly linear shows no curvature. Pulse on until it saturates."

    def __init__(self, model: Model, data: Measurement) -> None:
        super().__init__(model, data)
        self.states, self.rules = pulse_rules(explicit(model))
        self.further_starts = starts(explicit(model), self.states[1:])
        self.low, self.high = (roles_of(model)[role] for role in LIMITS)
        self.count = roles_of(model).get(PULSE_COUNT, "")
        columns = _columns(data)
        self.normalised = columns[0].unit_name not in ("S", "ohm")
        index = data.table.having("index")
        self.trains = []  # of (measured, each pulse's sign); the first reading may come before the first pulse
        for column in columns:
            [values] = data.rows_of(column, ragged=True)
            if data.dropped:
                raise DevsimError(
                    "a dropped row would shift the count of pulses. Fill it in from its neighbours."
                )
            values = 1 / values if column.unit_name == "ohm" else values
            refuse_noise("conductance", values)
            signs = _directions(values)
            if len(columns) == 2 and len(set(signs)) > 1:
                signs[:] = 1 if values[-len(values) // 4 :].mean() > values[: len(values) // 4].mean() else -1
            counted_from_1 = bool(index) and index[0].values[0] == 1
            self.trains.append((values, np.append(signs[:1], signs) if counted_from_1 else signs))
            data.taken[column.name] = " and ".join(_BRANCHES[sign] for sign in dict.fromkeys(signs))
        runs = [np.diff([0, *np.flatnonzero(np.diff(signs)) + 1, len(signs)]) for _, signs in self.trains]
        self.counted = {self.count: float(np.concatenate(runs).max())} if self.count else {}
        self.signs = {int(sign) for _, signs in self.trains for sign in np.unique(signs)}
        if self.normalised:
            data.warnings.append(
                "The curves are not in siemens, so they give the shape alone; the range is inherited."
            )

    def parameters(self) -> set[str]:
        names = symbols_behind(*(rule for sign in self.signs for rule in self.rules[sign]))
        names &= set(self.model.parameters)
        return {name for name in names if not self.normalised or self.model.parameters[name].unit != "S"}

    def first_guess(self, values: Values) -> dict[str, float]:
        measured = np.concatenate([found for found, _ in self.trains])
        return (
            {}
            if self.normalised
            else {self.low: max(measured.min(), 1e-3 * measured.max()), self.high: measured.max()}
        )

    def compare(self, values: Values) -> tuple[list[Series], list[Feature]]:
        known = {name: number(value) for name, value in values.items()}
        steps = {
            sign: evaluator([substitute(rule, known) for rule in rules]) for sign, rules in self.rules.items()
        }
        curves = []
        for measured, signs in self.trains:
            path = [values[self.low if signs[0] > 0 else self.high]]
            held = [*path, *evaluator(self.further_starts)(values)]
            for sign in signs.tolist():
                held = steps[sign](dict(zip(self.states, held, strict=True)))
                path.append(held[0])
            curves.append(np.array(path[-len(measured) :]))
        if self.normalised and np.isfinite(model := np.concatenate(curves)).all() and np.ptp(model):
            line = np.polynomial.Polynomial.fit(
                model, np.concatenate([measured for measured, _ in self.trains]), 1
            )
            curves = [line(curve) for curve in curves]
        series = []
        for (measured, signs), curve in zip(self.trains, curves, strict=True):
            name = _BRANCHES[signs[0]] if len(set(signs)) == 1 else "conductance"
            pulses = Axis("pulses", "1", np.arange(len(signs) + 1)[-len(measured) :])
            # Each write's error stays until later pulses wash it out.
            memory = max(1, int(self.counted.get(self.count, len(signs))) // 20)
            series.append(
                Series(name, "1" if self.normalised else "S", pulses, measured, curve, memory=memory)
            )
        return series, []

    def misfit_advice(self, series: Series) -> str:
        return (
            f"If the curves saturate before the last pulse, free {self.count} as well." if self.count else ""
        )
