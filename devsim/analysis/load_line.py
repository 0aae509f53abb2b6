"""The steady currents and voltages that a profile's bench can give its device."""

from __future__ import annotations

from dataclasses import dataclass

from devsim.compiler.adjoint import derivative
from devsim.physics.bench import bench_parameters
from devsim.physics.expression import Node, evaluate, rebuild, symbol, symbols_in
from devsim.physics.profile import Profile

_CURRENT = symbol("#current")


@dataclass(frozen=True)
class LoadLine:
    """drive = per_volt * voltage + per_ampere * current, at the device's terminals."""

    unit: str  # of the drive
    per_volt: float
    per_ampere: float

    def drive_through(self, voltage: float, current: float) -> float:
        return self.per_volt * voltage + self.per_ampere * current


def load_line(profile: Profile) -> LoadLine | None:
    """Return None for a whole model whose circuit is not linear."""
    model, values = profile.model, profile.parameters
    if model.device:
        bench = {name: values.get(name, 0.0) for name in bench_parameters(model.device)}
        load, sense, probe = (bench.get(name, 0.0) for name in ("R_s", "R_sense", "G_probe"))
        if model.input_unit == "A":
            return LoadLine("A", probe, 1 + probe * sense)
        return LoadLine("V", 1 + load * probe, load + sense * (1 + load * probe))
    across, through = model.inline(model.outputs["voltage"]), model.inline(model.outputs["current"])
    if across.value not in model.derivatives or model.input_unit not in ("V", "A"):
        return None
    charging: Node = model.inline(model.derivatives[across.value])
    (charging,) = rebuild([charging], lambda node, _: _CURRENT if node is through else None)
    names = (model.input, across.value, _CURRENT.value)
    slopes = [derivative(charging, name) for name in names]
    if {*symbols_in(*slopes)} - {*values} or {*symbols_in(charging)} - {*values, *names}:
        return None
    by_drive, by_voltage, by_current = (float(evaluate(slope, values)) for slope in slopes)
    if not by_drive or not by_current or evaluate(charging, {**values, **dict.fromkeys(names, 0.0)}):
        return None
    return LoadLine(model.input_unit, -by_voltage / by_drive, -by_current / by_drive)
