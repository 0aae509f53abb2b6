"""Tell from a file's columns and the model what kind of measurement it is."""

from __future__ import annotations

import re

import numpy as np

from devsim.analysis.relaxation import oscillator_of
from devsim.errors import DevsimError, quote
from devsim.fitting.bench import as_oscillator, on_its_source
from devsim.fitting.features.loops import is_sweep
from devsim.fitting.features.signal import noise_of
from devsim.fitting.features.trace import find_trace, refuse_noise
from devsim.fitting.measurement import Measurement
from devsim.fitting.objectives.cycles import Cycles
from devsim.fitting.objectives.frequency import Frequencies
from devsim.fitting.objectives.iv import CurrentVoltage, read_loops
from devsim.fitting.objectives.objective import Objective
from devsim.fitting.objectives.oscillation import Oscillation
from devsim.fitting.objectives.pulses import Pulses
from devsim.fitting.objectives.response import UNITS, Response, bearing_on, observable, probes
from devsim.fitting.objectives.thermal import Thermal
from devsim.physics.expression import Node
from devsim.physics.model import Model
from devsim.physics.profile import Profile
from devsim.physics.synapse import is_synapse
from devsim.solver.drive import Drive, constant, read_drive, waveform

KINDS = ("iv", "oscillation", "response", "frequency", "temperature", "pulses")


def objective_of(profile: Profile, data: Measurement, kind: str | None) -> Objective:
    model, values = on_its_source(profile, data).model, {**profile.parameters, **data.bench}
    oscillator = oscillator_of(as_oscillator(profile).model)
    _find_named_drive(model, data)
    kind = kind or _kind_of(model, data, is_switch=oscillator is not None)
    if kind == "pulses":
        return Pulses(model, data)
    if kind == "temperature":
        return Thermal(model, data, values)
    if kind == "frequency":
        return Frequencies(model, data, "drive" if data.has("drive") else _input_role(model))
    if kind != "iv":
        return _in_time(model, data, kind)
    if not oscillator or not oscillator.current_of:
        raise DevsimError(
            f"an I-V loop needs a switch with one voltage and a 'current' output, which model {model.name!r} is not. "
            "Fit 'vo2_switch', or give the file a time column."
        )
    return CurrentVoltage(oscillator, data, read_loops(data))


def _input_role(model: Model) -> str:
    return next((role for role, unit in UNITS.items() if unit == model.input_unit), "drive")


def _find_named_drive(model: Model, data: Measurement) -> None:
    for column in data.drive_columns(model.input):
        if column.unit_name in ("", model.input_unit):
            data.assume(column, "drive")
    for column in data.table.having("drive"):
        if column.unit_name not in ("", model.input_unit):
            raise DevsimError(
                f"the drive {quote(column.name)} is in {column.unit_name}, but the model takes {model.input_unit}."
            )


def _kind_of(model: Model, data: Measurement, is_switch: bool) -> str:
    if is_synapse(model):
        return "pulses"
    if data.has("frequency"):
        return "frequency"
    if data.has("temperature") and (data.has("resistance") or data.has("voltage", "current")):
        temperature = data.table.having("temperature")[0].values
        if np.nanmax(temperature) - np.nanmin(temperature) > 5:
            return "temperature"
    undriven = data.drive.value is None and not data.has("drive")
    if data.has("voltage", "current") and undriven:
        voltage = data.table.having("voltage")[0].values
        if not data.has("time") or (is_switch and is_sweep(voltage[np.isfinite(voltage)])):
            return "iv"
    return ""


def _name_bare_columns(model: Model, data: Measurement) -> None:
    """Two columns without roles, the first of them rising, are a trace if there is a drive to go with it."""
    columns, outputs = [c for c in data.table.columns if c.role != "index"], observable(model)
    driven = data.drive.value is not None or model.input not in bearing_on(model, *outputs.values())
    if len(columns) != 2 or not outputs or not driven:
        return
    if not columns[0].role and not columns[0].unit and not (np.diff(columns[0].values) < 0).any():
        data.assume(columns[0], "time", "in seconds, since it only rises")
    if data.has("time") and not columns[1].role and not columns[1].unit:
        role = next(iter(outputs))
        data.assume(columns[1], role, f"in {UNITS[role]}")


def _find_probes(model: Model, data: Measurement) -> dict[str, Node]:
    """A column named as in a circuit's trace, such as v(b), is of that very node or part."""
    outputs, known = observable(model), probes(model)
    for column in data.table.columns if known else ():
        heading = re.match(r"\s*[vi]\(\w+\)", column.name, re.IGNORECASE)
        names = [name for name in known if heading and name.lower() == heading[0].strip().lower()]
        if len(names) == 1 and column.role in UNITS:
            role = next((role for role, node in outputs.items() if node is known[names[0]]), names[0])
            outputs[role] = known[names[0]]
            data.assume(column, role)
    return outputs


def _in_time(model: Model, data: Measurement, kind: str) -> Objective:
    _name_bare_columns(model, data)
    data.column("time")
    outputs, role = _find_probes(model, data), _input_role(model)
    needs_drive = model.input in bearing_on(model, *outputs.values())
    if needs_drive and data.drive.value is None and not data.has("drive"):
        if not data.has(role) or not any(data.has(other) for other in outputs if other != role):
            raise DevsimError(
                "the drive is missing. Write such as --drive 5V, or --columns drive=COLUMN if it was recorded."
            )
        data.assume(data.column(role), "drive", "since no other is given" if role in outputs else "")
    if data.has("drive") and data.drive.value is not None:
        raise DevsimError("got both a drive and a column for it. Keep one.")
    across_load = data.has("load_voltage") and "voltage" in outputs
    roles = {name: "load_voltage" if across_load and name == "voltage" else name for name in outputs}
    roles = {name: role for name, role in roles.items() if data.has(role)}
    if not outputs:
        raise DevsimError(f"model {model.name!r} has no 'voltage' or 'current' output to compare. Add one.")
    if not roles:
        data.column(next(iter(outputs)))
    time, *columns = data.in_time(*roles.values(), *["drive"] * data.has("drive"))
    rows = data.instrument.rows_in_window(time)
    time, columns = time[rows], [column[rows] for column in columns]
    signals = dict(zip(roles, columns, strict=False))
    if data.has("drive"):
        time, drive = time - time[0], waveform(time, columns[-1])
        steady = np.std(columns[-1]) <= max(3 * noise_of(columns[-1]), 0.01 * abs(np.mean(columns[-1])))
        level = float(np.mean(columns[-1])) if steady else None
    else:
        drive = (
            read_drive(data.drive, model.input_unit, np.ptp(time) + abs(time[0]))
            if needs_drive
            else constant(0.0)
        )
        level = drive.at(0) if drive.is_constant else None
    if across_load:
        signals["voltage"] = (drive.at(np.maximum(time, 0)) if level is None else level) - signals["voltage"]
    refuse_noise(*next(iter(signals.items())))

    runs_freely = (level or not model.needs_drive) and not model.is_clocked
    if runs_freely and kind != "response" and (trace := find_trace(data, level or 0.0, time, signals)):
        oscillator = oscillator_of(model)
        if oscillator and "voltage" in signals and signals.keys() <= UNITS.keys():
            return Oscillation(oscillator, trace)
        if model.events or len(model.derivatives) > 1 or model.device:
            return Cycles(model, trace)
    if kind == "oscillation":
        raise DevsimError(
            "got fewer than three cycles, or a drive that is not constant. Record a longer trace."
        )
    return Response(model, data, *_from_rest(drive, time), signals)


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
