"""Recognise the linear neurons, with or without a synaptic current, in any model's equations."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from devsim.compiler.adjoint import derivative, plain
from devsim.compiler.algebra import collect, expand_powers, is_linear
from devsim.compiler.roots import explicit
from devsim.compiler.step import INPUT, INPUT_OFFSET, INPUT_SCALE, STEP, derive_step
from devsim.errors import DevsimError
from devsim.physics.expression import TRUE, Node, evaluate, substitute, symbol, symbols_in
from devsim.physics.model import SPIKE, Model
from devsim.physics.profile import Profile


class NotLinearError(DevsimError):
    """Its message says what sets the model apart."""


@dataclass(frozen=True)
class Stage:
    """dy/dt = leak y + gain u + bias, from y = start. Each value is one number, or one for each neuron."""

    leak: Any
    gain: Any
    bias: Any
    start: Any

    def mapped(self, factor: Any, offset: Any = 0.0) -> Stage:
        """Return the equation of factor y + offset."""
        bias = factor * self.bias - self.leak * offset
        return Stage(self.leak, factor * self.gain, bias, factor * self.start + offset)

    def fed(self, factor: Any, offset: Any = 0.0) -> Stage:
        """Return the same equation, for an input that is now factor u + offset."""
        gain = self.gain / factor
        return Stage(self.leak, gain, self.bias - gain * offset, self.start)


@dataclass(frozen=True)
class LinearNeuron:
    """The input feeds the first stage, and that the second. The last is the membrane, or the analogue output."""

    stages: tuple[Stage, ...]
    threshold: Any = None
    reset: Any = None
    lags: bool = False  # within a step, the membrane does not see just the new synaptic current

    def mapped(self, factor: Any, offset: Any = 0.0) -> LinearNeuron:
        """Return it with the membrane measured as factor v + offset."""
        levels = [None if v is None else factor * v + offset for v in (self.threshold, self.reset)]
        stages = (*self.stages[:-1], self.stages[-1].mapped(factor, offset))
        return LinearNeuron(stages, levels[0], levels[1], self.lags)

    def with_current(self, factor: Any, offset: Any = 0.0) -> LinearNeuron:
        """Return it with the synaptic current measured as factor I + offset."""
        current, membrane = self.stages
        stages = current.mapped(factor, offset), membrane.fed(factor, offset)
        return dataclasses.replace(self, stages=stages)

    def fed(self, factor: Any, offset: Any = 0.0) -> LinearNeuron:
        """Return it for an input that is now factor x + offset."""
        return dataclasses.replace(self, stages=(self.stages[0].fed(factor, offset), *self.stages[1:]))


def linear_neuron(
    profile: Profile,
    values: Mapping[str, Any],
    mapping: tuple[float, float],
    output: str | None = None,
    dt: float | None = None,
) -> LinearNeuron:
    """Return the neuron's equations for the network's input, which `mapping` (scale, offset) turns into a drive.

    With `dt` in seconds, they are those whose forward Euler step of that length equals the profile's own step.
    """
    model = explicit(profile.model)
    mode = {name: model.inline(state.start) for name, state in model.states.items() if state.values}
    rates = {name: substitute(model.inline(rate), mode) for name, rate in model.derivatives.items()}
    written = model.reading(output) if output else model.spike_margin()
    watched = substitute(written, mode)
    chain = _chain(model, rates, watched, f"output {output}" if output else "spike condition")
    slope, level = _row(watched, chain[-1:], values)

    if dt is None:
        drive = {model.input: mapping[1] + mapping[0] * symbol(INPUT)}
        rows = [_row(substitute(rates[name], drive), [*chain, INPUT], values) for name in chain]
    else:
        rows = _step_rows(profile, chain, mode, values, mapping, dt)
    starts = [evaluate(model.inline(model.states[name].start), values) for name in chain]
    neuron = _from_rows(rows, starts, dt)

    read = [written, *(model.inline(model.derivatives[name]) for name in chain)]
    if not output:
        read.append(model.inline(model.events[SPIKE].gate))
    changed = _after_spike(model, values, mode, symbols_in(*read))
    if output:
        if changed:
            raise NotLinearError(
                f"its spike resets {', '.join(changed)}, and NIR then gives out spikes alone"
            )
        return neuron.mapped(slope, level)
    if list(changed) != chain[-1:] or set(symbols_in(*changed.values())) & {*model.states, model.input}:
        raise NotLinearError(f"its spike does not just set {chain[-1]} to a fixed level")
    reset = evaluate(changed[chain[-1]], values)
    return dataclasses.replace(neuron, threshold=-level / slope, reset=reset).mapped(np.sign(slope))


def _chain(model: Model, rates: Mapping[str, Node], watched: Node, label: str) -> list[str]:
    """Return the states from the input to the one that `watched` reads. States that it never sees do not count."""
    moving, chain, expression = [*model.states, model.input], list[str](), watched
    while True:
        where = f"d{chain[0]}/dt" if chain else f"its {label}"
        if not is_linear(collect(expand_powers(expression), moving), moving):
            raise NotLinearError(f"{where} is not linear")
        sources = [name for name in moving if name in symbols_in(expression) and name not in chain[:1]]
        if chain and sources == [model.input]:
            return chain
        if len(sources) != 1 or sources[0] not in rates or sources[0] in chain or len(chain) == 2:
            raise NotLinearError(f"{where} follows {' and '.join(sources) or 'nothing else'}")
        chain.insert(0, sources[0])
        expression = rates[chain[0]]


def _row(expression: Node, names: Sequence[str], values: Mapping[str, Any]) -> list[Any]:
    """Return the factor of each name in a linear expression, and then its constant."""
    at_zero = {**values, **dict.fromkeys(names, 0.0)}
    return [evaluate(part, at_zero) for part in (*(derivative(expression, n) for n in names), expression)]


def _step_rows(
    profile: Profile,
    chain: list[str],
    mode: Mapping[str, Node],
    values: Mapping[str, Any],
    mapping: tuple[float, float],
    dt: float,
) -> list[list[Any]]:
    """Return `_row` for each state's change over one of the profile's steps without a spike, divided by `dt`."""
    assert profile.dt is not None
    model = profile.model
    silent = dataclasses.replace(model, events={}, written={**model.written, "events": {}})
    after = derive_step(silent, profile.integrator).after
    known = {**values, STEP: profile.dt / profile.substeps, INPUT_SCALE: mapping[0], INPUT_OFFSET: mapping[1]}
    size = len(chain)
    rows = [_row(substitute(plain([after[name]])[0], mode), [*chain, INPUT], known) for name in chain]
    entries = np.broadcast_arrays(*(entry for row in (*rows, *np.eye(size + 2)[size:]) for entry in row))
    substep = np.stack(entries, -1).reshape(*entries[0].shape, size + 2, size + 2)
    change = (np.linalg.matrix_power(substep, profile.substeps) - np.eye(size + 2)) / dt
    return [list(row) for row in np.moveaxis(change, (-2, -1), (0, 1))[:size]]


def _from_rows(rows: list[list[Any]], starts: list[Any], dt: float | None) -> LinearNeuron:
    if len(rows) == 1:
        leak, gain, bias = rows[0]
        return LinearNeuron((Stage(leak, gain, bias, starts[0]),))
    (decay, _, weight, offset), (coupling, leak, direct, bias) = rows
    if not np.all(weight):
        raise NotLinearError("its input has no effect")
    # What the input gives the membrane within its own step is credited to the current, so that no charge is lost.
    share = direct / weight
    gain = coupling - share * decay
    stages = Stage(decay, weight, offset, starts[0]), Stage(leak, gain, bias - share * offset, starts[1])
    return LinearNeuron(stages, lags=dt is not None and not np.allclose(share, gain * dt, rtol=1e-9, atol=0))


def _after_spike(
    model: Model, values: Mapping[str, Any], mode: Mapping[str, Node], used: Sequence[str]
) -> dict[str, Node]:
    """Return the new value of each state in `used` that a spike, and all that follows it at once, leaves changed."""
    before = {name: mode.get(name, symbol(name)) for name in model.states}
    state = dict(before)
    for name, event in model.events.items():
        assigned = model.after_event(event)
        if not set(assigned) & set(used):
            continue
        if name != SPIKE and (event.trigger, event.source) != ("after", SPIKE):
            raise NotLinearError(f"it has the event {name!r}")
        if np.any(evaluate(model.inline(event.delay), values)):
            raise NotLinearError(
                f"its event {name!r} comes later than the spike, as after a refractory period"
            )
        if event.trigger == "crosses" or substitute(model.inline(event.gate), mode) is not TRUE:
            raise NotLinearError(f"its event {name!r} waits for more than a threshold")
        state |= {key: substitute(new, state) for key, new in assigned.items()}
    return {name: new for name, new in state.items() if new is not before[name] and name in used}
