"""A profile without a measurement: its waveform, its I-V curve, or a synapse's response to pulses."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from devsim.analysis.bias_point import BiasSearch, NoBias
from devsim.analysis.iv_curve import curve_from
from devsim.analysis.simulate import simulate_from
from devsim.analysis.source import on_source
from devsim.compiler.roots import explicit, symbols_behind
from devsim.config.field import Field
from devsim.config.units import format_quantity
from devsim.display.characteristic import conditions, pulse_response
from devsim.display.explorer.curves import Curve, Outcome, Subject
from devsim.errors import DevsimError, DevsimWarning
from devsim.fitting.bench import lacking, with_parts
from devsim.fitting.objectives.response import bearing_on, observable, unit_of
from devsim.physics.bench import OSCILLATOR
from devsim.physics.expression import symbol
from devsim.physics.model import Model, Parameter
from devsim.physics.profile import Profile
from devsim.physics.roles import PULSE_COUNT, roles_of
from devsim.physics.source_meter import device_in
from devsim.physics.synapse import is_synapse, pulse_rules
from devsim.report.thinning import outline

_WAVEFORM, _LEVELS = ("drive", "duration"), ("range", "voltage", "current")
_SWEEP = (*_LEVELS, "loop", "time", "compliance")
_MOST_LINES = 6  # in a panel


def subject_alone(profile: Profile, settings: Field, named: Sequence[str]) -> Subject:
    """What the settings leave open is as for the profile's characteristic curve."""
    stated = dict(settings.mapping(("parameters", *_WAVEFORM, *_SWEEP)))
    stated.pop("parameters", None)
    stated = {key: entry for key, entry in stated.items() if entry.value is not None}
    profile = profile.changed(settings.get("parameters"))
    if not stated and set(lacking(profile, named)) & set(OSCILLATOR):
        with suppress(NoBias):  # only an oscillation shows what a load or a capacitor does
            search = BiasSearch(profile)
            profile = search.profile.replace(**search.find().bench)
    profile = with_parts(profile, named)
    if is_synapse(profile.model):
        for entry in stated.values():
            raise entry.error("a synapse is drawn against its count of pulses. Leave this out.")
        return PulseResponse(profile)
    in_time, swept = stated.keys() & _WAVEFORM, stated.keys() & _SWEEP
    if in_time and swept:
        raise settings.error(
            f"got {min(in_time)}, for a waveform, and {min(swept)}, for an I-V curve. Keep one of them."
        )
    if "drive" in stated:
        profile = on_source(profile, stated["drive"])
    is_waveform = "duration" in stated and ("drive" in stated or not profile.model.needs_drive)
    if not is_waveform and not swept & set(_LEVELS):
        with settings.blame():
            chosen = conditions(profile)
        if in_time and "duration" not in chosen:
            raise settings.error("a waveform needs both. Write such as drive='5 V', duration='1 ms'.")
        if swept and "duration" in chosen:
            raise settings.error("an I-V curve needs its values. Write such as range='0V:3V:201', loop=True.")
        stated = Field.of(chosen, settings.origin).mapping() | stated
    return (Waveform if "duration" in stated else Sweep)(profile, replace(settings, value=stated))


class _Alone:
    def __init__(self, profile: Profile, shaping: set[str]) -> None:
        self.profile, self.shaping = profile, shaping
        self.usual = [name for name in profile.parameters if name in shaping]
        self.drive: dict[str, tuple[Parameter, float]] = {}

    def run(self, values: Mapping[str, float]) -> Outcome:
        # Not through Profile.replace, which would read the model anew, and compile again for a part that is 0.
        profile = replace(self.profile, parameters={name: values[name] for name in self.profile.parameters})
        with warnings.catch_warnings(action="ignore", category=DevsimWarning):  # they come back as notes
            return self._run(profile, values)

    def _run(self, profile: Profile, values: Mapping[str, float]) -> Outcome:
        raise NotImplementedError


class Waveform(_Alone):
    def __init__(self, profile: Profile, settings: Field) -> None:
        profile = on_source(profile, drive := settings.get("drive"))
        model, self.settings = profile.model, settings
        super().__init__(profile, bearing_on(model, *observable(model).values()))
        seconds = settings.get("duration").quantity("s", positive=True)
        self.drive = {"duration": (Parameter("s", bounds={"above": 0}, doc="of the run"), seconds)}
        if model.needs_drive and (level := _constant(drive, model.input_unit)) is not None:
            self.drive = {"drive": (Parameter(model.input_unit, doc="constant drive"), level)} | self.drive
        self.drive = {name: each for name, each in self.drive.items() if name not in model.parameters}

    def _run(self, profile: Profile, values: Mapping[str, float]) -> Outcome:
        model = profile.model
        moved: dict[str, Any] = {name: values[name] for name in self.drive}
        if model.device and "drive" in moved:  # whose unit chooses the source
            moved["drive"] = f"{moved['drive']!r} {model.input_unit}"
        stated = self.settings.mapping() | Field.of(moved, self.settings.origin).mapping()
        run = simulate_from(profile, replace(self.settings, value=stated))
        curves = [
            Curve(("time", "s"), up, tuple(outline(run.traces["time"], run.traces[name]).T), label=label)
            for name, up, label in _signals(model)
        ]
        parts = [run.regime]
        if run.frequency:
            parts += [f"frequency {format_quantity(run.frequency, 'Hz')}"]
        parts += [f"{len(run.spike_times):,} spikes"]
        for name, device in list(run.devices.items())[1:_MOST_LINES]:
            phase = device["phase"]
            parts += [f"{name} " + (device["regime"] if phase is None else f"locked at phase {phase:.2f}")]
        return Outcome(curves, [", ".join(parts)], notes=list(run.warnings))


def _constant(drive: Field, unit: str) -> float | None:
    try:
        return drive.quantity(unit)
    except DevsimError:
        return None


def _signals(model: Model) -> list[tuple[str, tuple[str, str], str]]:
    """Return each line's name in the trace, the quantity and unit of its panel, and its label."""
    if model.circuit:
        nodes = [name for name in (*model.states, *model.unknowns) if name.startswith("v(")]
        if nodes:
            return [(name, ("voltage", "V"), name) for name in nodes[:_MOST_LINES]]
    taken = {model.input, *model.states, *model.unknowns}
    outputs = [name for name in observable(model) if name in model.outputs]
    found = [(f"output.{name}" if name in taken else name, (name, unit_of(name)), "") for name in outputs]
    states = list(model.derivatives or model.states)[:_MOST_LINES]
    return found or [(name, (name, model.states[name].unit), "") for name in states]


class Sweep(_Alone):
    def __init__(self, profile: Profile, settings: Field) -> None:
        with settings.blame():
            device = device_in(profile.model)
        assert device.terminals
        super().__init__(profile, bearing_on(device, symbol(device.terminals.current)))
        self.settings = settings

    def _run(self, profile: Profile, values: Mapping[str, float]) -> Outcome:
        found = curve_from(profile, self.settings)
        curve = Curve(
            ("voltage", "V"), ("current", "A"), (found.columns["voltage"], found.columns["current"])
        )
        jumps = [
            f"{name} {format_quantity(found.summary[name], 'V')}"
            for name in ("threshold", "hold")
            if found.summary[name] is not None
        ]
        return Outcome(curve.as_loop(), [", ".join(["I-V curve", *jumps])], notes=found.summary["warnings"])


class PulseResponse(_Alone):
    def __init__(self, profile: Profile) -> None:
        rules = pulse_rules(explicit(profile.model))[1]
        shaping = symbols_behind(*(rule for each in rules.values() for rule in each))
        super().__init__(profile, shaping | {roles_of(profile.model).get(PULSE_COUNT, "")})

    def _run(self, profile: Profile, values: Mapping[str, Any]) -> Outcome:
        table = pulse_response(profile)
        pulses, conductance = table.pulse.to_numpy(float), table.conductance.to_numpy()
        if not np.isfinite(conductance).all():
            raise DevsimError("the conductance is not finite at these values.")
        low, high = (format_quantity(end, "S") for end in (conductance.min(), conductance.max()))
        gaps = np.flatnonzero(pulses == 0)[1:]  # between the first cycle and a worn one
        points = np.insert(pulses, gaps, np.nan), np.insert(conductance, gaps, np.nan)
        curve = Curve(("pulses", "1"), ("conductance", "S"), points)
        return Outcome([curve], [f"conductance from {low} to {high}"])
