"""Tell from a file's columns and the model what kind of measurement it is."""

from __future__ import annotations

import re

import numpy as np

from devsim.analysis.relaxation import RelaxationOscillator, oscillator_of
from devsim.config.field import Field
from devsim.errors import DevsimError, quote
from devsim.fitting.bench import as_oscillator, on_its_source
from devsim.fitting.features.loops import is_staircase, is_sweep
from devsim.fitting.iv.bench import LoopBench
from devsim.fitting.iv.reading import read_sweeps
from devsim.fitting.measurement import Measurement
from devsim.fitting.objectives.frequency import Frequencies
from devsim.fitting.objectives.iv import CurrentVoltage, is_ohmic_when_off, read_loops
from devsim.fitting.objectives.loop import SweptDevice
from devsim.fitting.objectives.objective import Objective, Values
from devsim.fitting.objectives.pulses import Pulses
from devsim.fitting.objectives.response import UNITS, bearing_on, observable, probes
from devsim.fitting.objectives.thermal import Thermal
from devsim.fitting.objectives.traces import find_steady_source, trace_objective
from devsim.physics.expression import Node
from devsim.physics.model import Model
from devsim.physics.profile import Profile
from devsim.physics.source_meter import device_in
from devsim.physics.synapse import is_synapse
from devsim.solver.drive import drive_files

KINDS = ("iv", "oscillation", "response", "frequency", "temperature", "pulses")


def objective_of(profile: Profile, data: Measurement, kind: str | None) -> Objective:
    if kind in (None, "iv") and _is_loop_beside_traces(data):
        data.drive = Field(None, data.drive.origin, data.drive.key)
    if kind in (None, "oscillation"):
        find_steady_source(profile.model, data)
    model, values = on_its_source(profile, data).model, {**profile.parameters, **data.bench}
    oscillator = oscillator_of(as_oscillator(profile).model)
    _find_named_drive(model, data)
    kind = kind or _kind_of(model, data, can_be_swept=oscillator is not None or _has_curve(model))
    if kind == "pulses":
        return Pulses(model, data)
    if kind == "temperature":
        return Thermal(model, data, values)
    if kind == "frequency":
        return Frequencies(model, data, "drive" if data.has("drive") else _input_role(model))
    if kind != "iv":
        return _in_time(model, values, data, kind)
    return _of_loops(profile.model, data, values, oscillator)


def _is_loop_beside_traces(data: Measurement) -> bool:
    """A drive that is given once for all files is meant for the traces, since a loop records its own source."""
    drive = data.drive.value
    if drive is None or not data.has("voltage", "current"):
        return False
    if not data.has("time") and all(column.role for column in data.table.columns):
        return True
    is_constant = (
        isinstance(drive, str | int | float) and ":" not in str(drive) and not drive_files(data.drive)
    )
    columns = (data.table.having(role)[0].values for role in UNITS)
    readings = (values[np.isfinite(values)] for values in columns)
    return is_constant and any(is_staircase(values) and is_sweep(values) for values in readings)


def _has_curve(model: Model) -> bool:
    try:
        device_in(model)
    except DevsimError:
        return False
    return True


def _of_loops(
    model: Model, data: Measurement, values: Values, oscillator: RelaxationOscillator | None
) -> Objective:
    """A two-state switch is fitted by its branches, which is quicker, unless a load is in the loop.

    An off-branch that bends may span decades, and has to be compared in the logarithm.
    """
    sweeps = read_sweeps(data)
    is_switch = oscillator and oscillator.current_of
    if oscillator and is_switch and not _has_curve(model):
        return CurrentVoltage(oscillator, data, read_loops(data, sweeps))
    bench = LoopBench(model, data, values)
    if oscillator and is_switch and "R_s" not in bench.resistors and is_ohmic_when_off(oscillator):
        return CurrentVoltage(oscillator, data, read_loops(data, sweeps), (bench, sweeps))
    return SweptDevice(model, data, bench, sweeps)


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


def _kind_of(model: Model, data: Measurement, can_be_swept: bool) -> str:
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
        if not data.has("time") or (can_be_swept and is_sweep(voltage[np.isfinite(voltage)])):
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


def _in_time(model: Model, values: Values, data: Measurement, kind: str) -> Objective:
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
    recorded = columns[-1] if data.has("drive") else None
    signals = dict(zip(roles, columns, strict=False))
    return trace_objective(model, values, data, kind, time, signals, recorded, needs_drive, across_load)
