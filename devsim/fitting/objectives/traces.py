"""Tell how a trace is fitted: by segments, by cycles or point by point, and which part of it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from devsim.analysis.relaxation import RelaxationOscillator, oscillator_of
from devsim.compiler.adjoint import derivative
from devsim.config.units import format_quantity
from devsim.errors import DevsimError
from devsim.fitting.features.trace import (
    Trace,
    find_trace,
    mended,
    oscillating_plateau,
    refuse_noise,
    steady_level,
)
from devsim.fitting.measurement import Measurement
from devsim.fitting.objectives.cycles import Cycles
from devsim.fitting.objectives.objective import Objective, Values
from devsim.fitting.objectives.oscillation import Oscillation
from devsim.fitting.objectives.response import UNITS, Response, unit_of
from devsim.physics.expression import evaluate
from devsim.physics.model import SPIKE, Model
from devsim.solver.drive import Drive, constant, read_drive, waveform


def find_steady_source(model: Model, data: Measurement) -> None:
    """Of a voltage and a current in time, one that stays flat while the other oscillates is the drive."""
    columns = [data.table.having(role) for role in ("time", *UNITS)]
    if data.drive.value is not None or data.drive_columns(model.input) or any(len(c) != 1 for c in columns):
        return
    table = np.array([found[0].values for found in columns])
    table = table[:, np.isfinite(table).all(0)]
    if table.shape[1] < 24 or (np.diff(table[0]) < 0).any():
        return
    start, end = data.instrument.window or (-np.inf, np.inf)
    time, *signals = table[:, (table[0] >= start) & (table[0] <= end)]
    for k, unit in enumerate(UNITS.values()):
        suits = model.needs_drive and (model.device or model.input_unit == unit) and len(time) >= 24
        if suits and oscillating_plateau(time, signals[k], signals[1 - k]):
            data.assume(columns[1 + k][0], "drive", "since it stays flat while the other oscillates")
            return


def trace_objective(
    model: Model,
    values: Values,
    data: Measurement,
    kind: str,
    time: np.ndarray,
    signals: dict[str, np.ndarray],
    recorded: np.ndarray | None,
    needs_drive: bool,
    across_load: bool,
) -> Objective:
    """`recorded` is the drive, if the file has it. With `across_load`, the voltage is that across the load."""
    rows, main = data.instrument.rows_in_window(time), next(iter(signals))
    if recorded is not None:
        drive, zero, level = waveform(time, recorded), time[0], steady_level(recorded[rows])
    else:
        duration, zero = np.ptp(time) + abs(time[0]), 0.0
        drive = read_drive(data.drive, model.input_unit, duration) if needs_drive else constant(0.0)
        level = float(drive.at(0)) if drive.is_constant else None
    time, sound = time[rows], {}
    drives = drive.at(np.maximum(time - zero, 0))
    for name in signals:
        signals[name], sound[name] = mended(data, name, time, signals[name][rows])
    if offset := data.instrument.offset:
        signals[main] = signals[main] - offset.quantity(unit_of(main))
    if across_load:
        signals["voltage"] = (drives if level is None else level) - signals["voltage"]
    refuse_noise(main, signals[main])
    sign = -1 if across_load and main == "voltage" else 1

    if (
        kind != "response"
        and not model.is_clocked
        and (model.events or len(model.derivatives) > 1 or model.device)
    ):
        flat = slice(None)
        if level is None and (plateau := oscillating_plateau(time, drives, signals[main])):
            flat, level = plateau, float(drives[plateau].mean())
        if level is not None and (level or not model.needs_drive):
            cut = ({name: each[flat] for name, each in table.items()} for table in (signals, sound))
            if trace := find_trace(data, level, time[flat], *cut):
                if flat.stop:
                    start, end = (format_quantity(t, "s") for t in time[flat][[0, -1]])
                    data.warnings.append(
                        f"The drive is a pulse. Its plateau of {format_quantity(level, model.input_unit)} is fitted, "
                        f"from {start} to {end}. To choose another part, write --window."
                    )
                found = _oscillation(model, values, replace(trace, sign=sign))
                found.figures["drive"] = (level, model.input_unit)
                return found
    if kind == "oscillation":
        raise DevsimError(
            "got fewer than three cycles, or a drive that is not constant. Record a longer trace."
        )
    return Response(model, data, *_from_rest(drive, time - zero), signals, sound, sign)


def _oscillation(model: Model, values: Values, trace: Trace) -> Objective:
    oscillator = oscillator_of(model)
    if oscillator and "voltage" in trace.signals and trace.signals.keys() <= UNITS.keys():
        may_turn = trace.drive >= 0 or not model.device or _is_symmetric(oscillator, values)
        if may_turn and not trace.data.instrument.is_band_limited:
            return Oscillation(oscillator, trace.turned() if trace.drive < 0 else trace)
    backwards = trace.drive < 0 and trace.steady.mean < 0 and _fires_only_upwards(model, values)
    return Cycles(model, trace.turned() if backwards else trace)


def _is_symmetric(oscillator: RelaxationOscillator, values: Values) -> bool:
    """Is it the same for both polarities, whatever its values? Only then do segments serve for either."""
    rng, model = np.random.default_rng(0), oscillator.model
    trial = {name: value * rng.uniform(0.9, 1.1) for name, value in values.items()}
    v = float(oscillator.end(0, trial)) * np.array([0.3, 0.9, 1.2])
    plus, minus = (trial | {oscillator.state: sign * v, model.input: sign * 1e-3} for sign in (1, -1))
    pairs = [(evaluate(rate, plus), -evaluate(rate, minus)) for rate in oscillator.rate_of]
    pairs += [(evaluate(end, plus), evaluate(end, minus)) for end in oscillator.end_of]
    return all(np.allclose(a, b, rtol=1e-6, atol=0) for a, b in pairs)


def _fires_only_upwards(model: Model, values: Values) -> bool:
    """As a neuron does that is written for one polarity, and is reset at a threshold above 0."""
    spike, voltage = model.events.get(SPIKE), model.outputs.get("voltage")
    if model.device or model.circuit or not spike or not spike.actions or not voltage:
        return False
    if (state := model.inline(voltage).value) not in model.derivatives or spike.trigger == "after":
        return False
    variables = {**model.states, **model.unknowns}
    rest = {name: evaluate(model.inline(each.start), values) for name, each in variables.items()}
    below = {**values, **rest, model.input: 0.0, state: -1e3}
    margin = model.spike_margin()
    return bool(evaluate(derivative(margin, state), below) > 0 > evaluate(margin, below | {state: 0.0}))


def _from_rest(drive: Drive, time: np.ndarray) -> tuple[Drive, np.ndarray]:
    """A stated drive comes on at the file's time 0. Samples from before the trigger see none."""
    if time[0] >= 0:
        return drive, time
    if drive.sine[0]:
        raise DevsimError(
            "a sine starts at time 0, but the file starts before it. Record the drive, or cut those rows."
        )
    before = [0.0, drive.segments[0, 1] if drive.steady_from(np.inf) else 0.0, 0.0]
    return Drive(np.vstack([before, drive.segments - [time[0], 0, 0]])), time - time[0]
