"""A device with one voltage that charges up to a threshold and then discharges or is reset.

Within a phase such a model is one equation in one unknown, so its course follows by quadrature. That is
quick, needs no compiling, and works even for values at which the device does not oscillate.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import exprel

from devsim.analysis.drive_range import LADDER, TOO_STRONG, TOO_WEAK, WITHIN, find_range
from devsim.compiler.adjoint import derivative
from devsim.compiler.roots import explicit, symbols_behind
from devsim.physics.expression import FALSE, TRUE, Node, evaluate, evaluator, substitute, symbols_in
from devsim.physics.model import SPIKE, Model, margin_of

OFF, ON = 0, 1
KNOTS = 65


def cell_times(grid: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Return the time across each cell of the last axis; exact where the rate is linear in the voltage."""
    with np.errstate(all="ignore"):
        return np.diff(grid) / (rates[..., :-1] * exprel(np.log(rates[..., 1:] / rates[..., :-1])))


class Flow:
    """The course of dv/dt = rate(v), with time 0 at the middle of `grid`, which is ordered as the voltage moves."""

    def __init__(self, grid: np.ndarray, rates: np.ndarray) -> None:
        middle, stalled = len(grid) // 2, np.flatnonzero(~(rates * (grid[1] - grid[0]) > 0))
        first, last = (
            stalled[stalled < middle].max(initial=-1) + 1,
            stalled[stalled > middle].min(initial=len(grid)),
        )
        slopes = np.diff(rates) / np.diff(grid)
        self.grid, self.rates = grid[first:last], rates[first:last] * (np.nan if middle in stalled else 1)
        self.slopes = slopes[np.clip(np.arange(first - 1, last), 0, len(slopes) - 1)]
        times = np.append(0, np.cumsum(cell_times(self.grid, self.rates)))
        self.times = times - times[middle - first]

    def at(self, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the voltage and its rate."""
        cell = np.searchsorted(self.times, time)
        knot, slope = np.maximum(cell - 1, 0), self.slopes[cell]
        since = time - self.times[knot]
        moved = self.rates[knot] * since * exprel(np.minimum(slope * since, 30))
        return self.grid[knot] + moved, self.rates[knot] + slope * moved


class RelaxationOscillator:
    """Every method takes the parameters and the input by name, in SI, and broadcasts."""

    def __init__(self, model: Model, state: str, modes: list[dict[str, Node]], ends: list[Node]) -> None:
        self.model, self.state, self.discharges = model, state, len(modes) == 2
        current, inline = model.outputs.get("current"), explicit(model).inline
        self.rate_of = [substitute(inline(model.derivatives[state]), mode) for mode in modes]
        self.current_of = [substitute(inline(current), mode) for mode in modes] if current else []
        self.end_of = ends  # the margin of each phase's closing event, or the level that a spike resets to
        self._rates, self._currents = ([evaluator([n]) for n in ns] for ns in (self.rate_of, self.current_of))
        self._ends = [evaluator([node, derivative(node, state)]) for node in ends]
        bent = any(state in symbols_in(derivative(rate, state)) for rate in self.rate_of)
        self._shares = np.linspace(0, 1, KNOTS if bent else 2)

    def rate(self, phase: int, v: Any, values: Mapping[str, Any]) -> np.ndarray:
        return self._rates[phase]({**values, self.state: v})[0] + np.zeros_like(v)

    def current(self, phase: int, v: Any, values: Mapping[str, Any]) -> np.ndarray:
        return self._currents[phase]({**values, self.state: v})[0] + np.zeros_like(v)

    def end(self, phase: int, values: Mapping[str, Any], near: float = 1.0) -> Any:
        """Return the voltage at which a phase ends: the threshold, or the lowest of a cycle."""
        if phase == ON and not self.discharges:
            return self._ends[ON]({**values, self.state: self.end(OFF, values, near)})[0]
        for _ in range(30):
            margin, slope = self._ends[phase]({**values, self.state: near})
            near = near - (step := np.divide(margin, slope))
            if not np.any(np.abs(step) > 1e-12 * np.abs(near)):
                break
        return near

    def window(self, values: Mapping[str, Any]) -> tuple[Any, Any]:
        """Return the positive drives between which it oscillates. If there are none, the second is no larger."""
        shape = np.broadcast_shapes(*map(np.shape, values.values()))
        columns = {name: np.broadcast_to(value, shape).reshape(-1, 1) for name, value in values.items()}

        def passes_its_ends(rows: np.ndarray, drives: np.ndarray) -> np.ndarray:
            known = {name: column[rows] for name, column in columns.items()} | {self.model.input: drives}
            top, bottom = self.end(OFF, known), self.end(ON, known)
            # A rate that is not monotonic can stall between the ends.
            course = [bottom + (top - bottom) * share for share in self._shares]
            fires = np.all([self.rate(OFF, v, known) > 0 for v in course], 0)
            releases = not self.discharges or np.all([self.rate(ON, v, known) < 0 for v in course], 0)
            return np.where(fires, np.where(releases, WITHIN, TOO_STRONG), TOO_WEAK)

        found = find_range(passes_its_ends, np.tile(LADDER, (math.prod(shape), 1)), rounds=7, points=127)
        onset = np.where(found.first > LADDER[0], found.weak, 0)
        return onset.reshape(shape), np.where(found.found, found.strong, onset).reshape(shape)

    def frequency(self, values: Mapping[str, Any]) -> np.ndarray:
        """For drives of shape [n, 1]. Outside the window it goes on below 0, which leads a search back."""
        top, bottom = self.end(OFF, values), self.end(ON, values)
        grid = bottom + (top - bottom) * np.linspace(0, 1, KNOTS) + 0 * values[self.model.input]
        courses = [grid, grid[:, ::-1]][: len(self.rate_of)]
        rates = [self.rate(phase, course, values) for phase, course in enumerate(courses)]
        period = sum(cell_times(course, rate).sum(1) for course, rate in zip(courses, rates, strict=True))
        slowest = np.min([(rate * sign).min(1) for rate, sign in zip(rates, (1, -1), strict=False)], 0)
        return np.where(slowest > 0, 1 / period, slowest / np.abs(grid[:, -1] - grid[:, 0]))

    def first_charge(self, values: Mapping[str, Any]) -> float:
        """Return the seconds from rest to the first spike."""
        rest = evaluate(self.model.inline(self.model.states[self.state].start), values)
        grid = np.linspace(rest, self.end(OFF, values), KNOTS)
        return float(cell_times(grid, self.rate(OFF, grid, values)).sum())

    def shortest_discharge(self, values: Mapping[str, Any]) -> float:
        """Return its seconds at the weakest drive that fires; infinite if the device latches there."""
        known = {**values, self.model.input: self.window(values)[OFF]}
        grid = np.linspace(self.end(OFF, known), self.end(ON, known), KNOTS)
        seconds = float(cell_times(grid, self.rate(ON, grid, known)).sum())
        return seconds if seconds > 0 else np.inf

    def parameters(self, *nodes: Node) -> set[str]:
        return symbols_behind(*nodes) & set(self.model.parameters)


def _falls_with(margin: Node, state: str) -> bool:
    slope = derivative(margin, state)
    return slope.is_constant and slope.value < 0


@functools.lru_cache(maxsize=64)
def oscillator_of(written: Model) -> RelaxationOscillator | None:
    """Return None for a model that is not of this form. Its unknowns are taken to have one solution each."""
    model = explicit(written)
    voltage, spike = model.inline(model.outputs.get("voltage", FALSE)), model.events.get(SPIKE)
    if spike is None or spike.trigger != "when" or [voltage.value] != list(model.derivatives):
        return None
    state = voltage.value
    off = {name: model.inline(other.start) for name, other in model.states.items() if name != state}
    after = {name: substitute(new, off) for name, new in model.after_event(spike).items()}
    threshold = substitute(model.spike_margin(), off)
    if not all(model.states[name].values for name in off) or state not in symbols_in(threshold):
        return None
    if substitute(model.inline(spike.gate), off) is not TRUE or _falls_with(threshold, state):
        return None
    others = [event for event in model.events.values() if event is not spike]
    if state in after:
        return (
            None if others or off else RelaxationOscillator(written, state, [off], [threshold, after[state]])
        )
    if len(others) != 1 or others[0].trigger != "when" or state in model.after_event(others[0]):
        return None
    release = substitute(model.inline(others[0].condition), on := off | after)
    if release.op not in ("lt", "le", "gt", "ge") or substitute(model.inline(others[0].gate), on) is not TRUE:
        return None
    back = on | {name: substitute(new, on) for name, new in model.after_event(others[0]).items()}
    if back != off or state not in symbols_in(release) or _falls_with(-margin_of(release), state):
        return None
    return RelaxationOscillator(written, state, [off, on], [threshold, margin_of(release)])
