"""Any model against its measured response to a drive, through the accurate solver."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from devsim.compiler.roots import explicit, symbols_behind, with_guesses
from devsim.errors import DevsimError
from devsim.fitting.measurement import Measurement
from devsim.fitting.objectives.channel import Channel, low_passed
from devsim.fitting.objectives.objective import Axis, Feature, Objective, Series, Values
from devsim.physics.expression import Node, evaluator, symbol
from devsim.physics.model import Model
from devsim.solver.drive import Drive
from devsim.solver.solve import solver_of

UNITS = {"voltage": "V", "current": "A"}
TRIAL_OFFSET = "trial offset"  # among the values, where no parameter can be so named: what if there were one?
_MAX_SAMPLES = 20_000
_TOLERANCE = 1e-9


def observable(model: Model) -> dict[str, Node]:
    """Return the outputs that a column can be set beside. Without any, a lone state in volts or amperes serves."""
    found = {name: model.inline(model.outputs[name]) for name in UNITS if name in model.outputs}
    for name, unit in UNITS.items() if not found else ():
        if len(states := [state for state in model.states if model.states[state].unit == unit]) == 1:
            found[name] = Node("symbol", value=states[0])
    return {name: node for name, node in found.items() if node.value != model.input}


def probes(model: Model) -> dict[str, Node]:
    """Return a circuit's node voltages and part currents, by their names in its trace."""
    named = {name: symbol(name) for name in (*model.states, *model.unknowns)} | dict(model.outputs)
    return {name: model.inline(node) for name, node in named.items() if name.startswith(("v(", "i("))}


def unit_of(signal: str) -> str:
    return UNITS.get(signal) or ("V" if signal.startswith("v(") else "A")


def bearing_on(model: Model, *outputs: Node) -> set[str]:
    """Return the parameters and the input, as far as the states or `outputs` depend on them."""
    nodes = [*model.derivatives.values(), *(state.start for state in model.states.values()), *outputs]
    for event in model.events.values():
        nodes += [event.condition, event.gate, event.delay] * bool(event.actions) + [
            n for _, n in event.actions
        ]
    return symbols_behind(*map(explicit(model).inline, nodes)) - set(model.states)


class Sampler:
    """Gives a model's outputs at the very times asked for: interpolating would blur the fit's derivatives."""

    def __init__(self, model: Model, outputs: Mapping[str, Node], drive: Drive, times: np.ndarray) -> None:
        self.model, self.names, self.times = model, list(outputs), times
        # An unknown jumps with the drive, so its trace is only the guess for its value at a sample.
        solved = with_guesses(model, {name: symbol(f"_{name}") for name in model.unknowns})
        self.drive, self._outputs = (
            drive.split_at(times),
            evaluator(list(map(solved.inline, outputs.values()))),
        )

    def __call__(self, values: Values) -> dict[str, np.ndarray]:
        solver, max_steps = solver_of(self.model), 100_000 + 10 * len(self.drive.segments)
        try:
            solution = solver.one(values, self.drive, self.times[-1], _TOLERANCE, max_steps)
        except DevsimError:
            return {name: np.full(len(self.times), np.nan) for name in self.names}
        states = {
            name: np.interp(self.times, solution.time, trace) for name, trace in solution.values.items()
        }
        states |= {f"_{name}": states[name] for name in self.model.unknowns}
        found = self._outputs({**values, **states, self.model.input: self.drive.at(self.times)})
        return {
            name: output + np.zeros(len(self.times)) for name, output in zip(self.names, found, strict=True)
        }


class Recorded(Objective):
    """A trace, whose first signal came through an instrument's channel."""

    channel: Channel

    def channel_at(self, values: Values) -> tuple[float, float]:
        """Return the channel's time constant and offset: as stated, or as suits these values best."""
        return self.channel.lag, self.channel.offset


class Response(Recorded):
    kind = "response"
    advice = "Measure another quantity too, or under a drive that works the device harder or for longer."

    def __init__(
        self,
        model: Model,
        data: Measurement,
        drive: Drive,
        time: np.ndarray,
        signals: dict[str, np.ndarray],
        sound: dict[str, np.ndarray],
        sign: int = 1,
    ) -> None:
        """`time` starts at 0 or later, as the drive does. `sound` are the samples that are no glitches."""
        super().__init__(model, data)
        if (stride := -(-len(time) // _MAX_SAMPLES)) > 1:
            data.warnings.append(f"The capture is long: one sample in {stride} is used.")
        self.time, self.signals = time[::stride], {name: values[::stride] for name, values in signals.items()}
        if len(drive.segments) > 2 * _MAX_SAMPLES:
            starts = np.append(0, self.time[self.time > 0])
            slopes = np.append(np.diff(drive.at(starts)) / np.maximum(np.diff(starts), 1e-300), 0)
            drive = replace(
                drive, segments=np.column_stack([starts, drive.at(starts), slopes]), sine=(0.0, 0.0)
            )
        self.valid = {
            name: sound[name][::stride] & (data.unclipped(name, values) if _is_noisy(values) else True)
            for name, values in self.signals.items()
        }
        self.outputs = {name: (observable(model) | probes(model))[name] for name in signals}
        self.main = next(iter(signals))
        self.channel = Channel(data.instrument, unit_of(self.main), np.ptp(self.time) / 4, sign)
        # A filter needs the signal between the samples too, and from before the first.
        self._even = np.linspace(0, self.time[-1], min(4 * len(self.time) + 1000, _MAX_SAMPLES))
        times = np.union1d(self._even, self.time) if self.channel.is_band_limited else self.time
        self.sampler, self.drive = Sampler(model, self.outputs, drive, times), drive.at(self.time)

    def _seen(self, values: Values) -> tuple[dict[str, np.ndarray], float, float]:
        """Return the model as the instrument would record it, and the channel's time constant and offset."""
        model, rows, lag = self.sampler(values), self.valid[self.main], 0.0
        measured = self.signals[self.main][rows]
        if self.channel.is_band_limited:
            even = np.interp(self._even, self.sampler.times, model[self.main])

            def through(lag: float) -> np.ndarray:
                return np.interp(self.time, self._even, low_passed(even, self._even[1], lag))

            lag = self.channel.best_lag(lambda lag: through(lag)[rows], measured)
            model = {name: np.interp(self.time, self.sampler.times, each) for name, each in model.items()}
            model[self.main] = through(lag)
        offset = self.channel.best_offset(model[self.main][rows], measured)
        return model | {self.main: model[self.main] + offset}, lag, offset

    def channel_at(self, values: Values) -> tuple[float, float]:
        return self._seen(values)[1:]

    def parameters(self) -> set[str]:
        return bearing_on(self.model, *self.outputs.values()) - {self.model.input}

    def compare(self, values: Values) -> tuple[list[Series], list[Feature]]:
        time, model = Axis("time", "s", self.time), self._seen(values)[0]
        return [
            Series(n, unit_of(n), time, found, model[n], self.valid[n]) for n, found in self.signals.items()
        ], []

    def misfit_advice(self, series: Series) -> str:
        short = " An oscillation needs three whole cycles." * bool(
            self.model.events and not np.ptp(self.drive)
        )
        return f"Check the drive and that the device starts at rest, or extend the model.{short}"


def _is_noisy(values: np.ndarray) -> bool:
    """Without noise, a signal that has settled looks just like one that is clipped."""
    turns = np.diff(np.sign(steps[steps != 0])) if len(steps := np.diff(values)) else steps
    return bool(np.count_nonzero(turns) > 0.1 * len(values))
