"""A device on the source meter that made a file."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from devsim.analysis.source_meter import SourceMeter
from devsim.compiler.adjoint import derivative
from devsim.errors import DevsimError
from devsim.fitting.features.sweeps import Sweep
from devsim.fitting.iv.stepper import Program, Stepper, stepper_of
from devsim.fitting.measurement import Measurement
from devsim.fitting.objectives.objective import Axis, FreeRun, Series, Values
from devsim.physics.bench import SOURCES, bench_parameters
from devsim.physics.expression import ZERO, Node, evaluator, substitute, symbol, symbols_in
from devsim.physics.model import Model
from devsim.physics.source_meter import behind_resistors, device_in

ASSUMED_STEP = 1.0  # seconds from reading to reading, for a device with memory in a file without time
_SETTLED = 1e3  # seconds, in which any other comes to rest
_FORGETS = 10.0  # per second; a state that relaxes more slowly at zero bias is a memory


class LoopBench:
    """`values` are the profile's, before the fit."""

    def __init__(self, model: Model, data: Measurement, values: Values) -> None:
        own = bench_parameters(model.device) if model.device else {}
        # The profile's load belongs to its oscillator. One that is given for this very file was in the loop.
        in_series = [name for name in ("R_sense", "R_s") if name in own and values.get(name)]
        self.resistors = tuple(name for name in in_series if name == "R_sense" or name in data.bench)
        self.model = behind_resistors(model, self.resistors)
        self.device = device_in(self.model)
        self.has_memory = _has_memory(device_in(model), values)
        self._values = values
        self._latest: tuple[Any, Any] = None, None  # a ranking and a report ask for the same free run

    def parameters(self, timed: bool) -> set[str]:
        """Return those that shape a sweep. A settled one does not show how quick the device is."""
        device = self.device
        assert device.terminals
        shaping = [symbol(device.terminals.current), *device.residuals]
        shaping += [state.start for state in device.states.values()]
        for event in (event for event in device.events.values() if event.actions):
            shaping += [event.condition, event.gate, *(new for _, new in event.actions)]
        found = set(symbols_in(*map(device.inline, shaping)))
        rates = [device.inline(rate) for rate in device.derivatives.values()]
        for name in set(symbols_in(*rates)) & device.parameters.keys() - found:
            if timed or self.has_memory or not _only_scales(device, rates, name, self._values):
                found.add(name)
        return found & device.parameters.keys()

    def time_of(self, sweep: Sweep) -> np.ndarray | None:
        if sweep.time is None and self.has_memory:
            return ASSUMED_STEP * np.arange(len(sweep.levels))
        return sweep.time

    def program(self, sweep: Sweep, rows: Any = slice(None)) -> Program:
        time = self.time_of(sweep)
        clock = (_SETTLED * np.arange(len(sweep.levels)) if time is None else time)[rows]
        steps = np.diff(clock)
        first = _SETTLED if time is None else 1e-4 * steps.min()
        return Program(np.append(first, steps), sweep.levels[rows], np.zeros(len(clock)), sweep.limits)

    def stepper(self, sweep: Sweep) -> Stepper:
        return stepper_of(self.device, sweep.source)

    def measure(self, values: Values, sweep: Sweep) -> tuple[np.ndarray, np.ndarray]:
        """Return the forced quantity and the response, from the accurate solver."""
        high, low = sweep.limits
        stand_in = 1e6 * float(np.nanmax(np.abs(sweep.response)))  # for a side without a limit
        limits = [None] if np.isinf(sweep.limits).all() else np.minimum([high, low], stand_in).tolist()
        meter, time = SourceMeter(self.model, sweep.source, *limits), self.time_of(sweep)
        found = (
            meter.settle(values, sweep.levels) if time is None else meter.follow(values, sweep.levels, time)
        )
        return (found.voltage, found.current) if sweep.source == "voltage" else (found.current, found.voltage)

    def free_run(self, values: Values, sweeps: list[Sweep]) -> tuple[FreeRun, list[float]]:
        """Also return the error of each cycle."""
        asked = (dict(values), [id(sweep) for sweep in sweeps])
        if asked != self._latest[0]:
            self._latest = asked, self._free_run(values, sweeps)
        return self._latest[1]

    def _free_run(self, values: Values, sweeps: list[Sweep]) -> tuple[FreeRun, list[float]]:
        try:
            runs, causes = [self.measure(values, sweep) for sweep in sweeps], []
        except DevsimError as error:
            runs = [(sweep.forced, np.nan * sweep.levels) for sweep in sweeps]
            causes = [f"The device cannot be taken through this sweep: {error}"]
        measured, predicted, errors = [], [], []
        for sweep, (forced, response) in zip(sweeps, runs, strict=True):
            shown = replace(sweep, forced=forced if sweep.falls_back else sweep.levels, response=response)
            measured += [(kind, sweep.voltage[row]) for kind, row in sweep.jumps(sweep.response)]
            predicted += [(kind, shown.voltage[row]) for kind, row in sweep.jumps(response)]
            errors += [
                FreeRun.of([series_of([sweep.rows(rows)], response[rows])]).error
                for rows in sweep.cycles()
                if sweep.counted[rows].any()
            ]
        run = FreeRun.of([series_of(sweeps, np.concatenate([response for _, response in runs]))])
        return replace(run, measured=_usual(measured), predicted=_usual(predicted), causes=causes), errors


def series_of(sweeps: list[Sweep], model: np.ndarray) -> Series:
    source = sweeps[0].source
    name = next(name for name in SOURCES if name != source)
    forced, response, counted = (
        np.concatenate([getattr(sweep, column) for sweep in sweeps])
        for column in ("forced", "response", "counted")
    )
    return Series(
        name, SOURCES[name], Axis(source, SOURCES[source], forced), response, model, counted, relative=True
    )


def cycle_figures(errors: list[float]) -> dict[str, tuple[float, str]]:
    return {f"error_of_cycle_{k}": (error, "1") for k, error in enumerate(errors, 1) if len(errors) > 1}


def _usual(jumps: list[tuple[str, float]]) -> dict[str, float | None]:
    """Return the mean voltage of each kind, at positive bias if it occurs there."""
    found: dict[str, float | None] = {}
    for kind in ("threshold", "hold"):
        voltages = [voltage for each, voltage in jumps if each == kind]
        voltages = [voltage for voltage in voltages if voltage > 0] or voltages
        found[kind] = float(np.mean(voltages)) if voltages else None
    return found


def _somewhere(device: Model, values: Values) -> dict[str, Any]:
    """Return a few states near the start, and a bias for each."""
    draw = functools.partial(np.random.default_rng(0).uniform, size=16)
    point: dict[str, Any] = {**values, device.input: draw(-2, 2)}
    for name, state in {**device.states, **device.unknowns}.items():
        start = evaluator([device.inline(state.start)])(values)[0]
        away = start * draw(1, 1.1) if start and state.unit != "1" else draw(0, 1)
        point[name] = start if state.values else away
    return point


def _unheated(device: Model, node: Node) -> Node:
    assert device.terminals
    return substitute(device.inline(node), {device.terminals.heat: ZERO})


def _has_memory(device: Model, values: Values) -> bool:
    point = _somewhere(device, values) | dict.fromkeys([device.input, *device.unknowns], 0.0)
    for name, rate in device.derivatives.items():
        # The others are at their start, where nothing holds this one up.
        alone = point | {
            other: evaluator([device.inline(state.start)])(values)[0]
            for other, state in device.states.items()
            if other != name
        }
        if np.nanmax(np.abs(evaluator([derivative(_unheated(device, rate), name)])(alone)[0])) < _FORGETS:
            return True
    return False


def _only_scales(device: Model, rates: list[Node], name: str, values: Values) -> bool:
    """Does the parameter only multiply rates, so that it leaves every steady state where it is?"""
    point, rates_at = _somewhere(device, values), evaluator([_unheated(device, rate) for rate in rates])
    same, other = rates_at(point), rates_at(point | {name: 2 * values[name]})
    with np.errstate(all="ignore"):
        ratios = [np.atleast_1d(np.divide(b, a)) for a, b in zip(same, other, strict=True)]
    ratios = [ratio[np.isfinite(ratio)] for ratio in ratios]
    steady = all(len(ratio) and np.allclose(ratio, ratio[0], rtol=1e-12, atol=0) for ratio in ratios)
    return steady and any(abs(ratio[0] - 1) > 0.1 for ratio in ratios)
