"""What a model says of its parameters, where the equations do not."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from devsim.config.units import dimension_of
from devsim.physics.bench import OSCILLATOR
from devsim.physics.circuit import SOURCES
from devsim.physics.expression import symbols_in
from devsim.physics.model import Model, Parameter

LOAD, AMBIENT, PULSE_COUNT = "load", "ambient", "pulse_count"
LIMITS = ("lowest_conductance", "highest_conductance")
READING = ("read_voltage", "read_time")
WRITE_VOLTAGE, WRITE_TIME, ENDURANCE = "write_voltage", "write_time", "endurance"
DEFECTS = ("levels", "program_noise", "write_noise", "read_noise", "stuck_low", "stuck_high")
UNITS = {
    LOAD: "ohm",
    AMBIENT: "K",
    PULSE_COUNT: "1",
    **dict.fromkeys(LIMITS, "S"),
    **dict(zip(READING, ("V", "s"), strict=True)),
    WRITE_VOLTAGE: "V",
    WRITE_TIME: "s",
    ENDURANCE: "1",
    **dict.fromkeys(DEFECTS, "1"),
}
# In a model that declares no role, these names stand for theirs. Stored models rely on it.
_BY_NAME = dict(
    zip(
        ("R_s", "N", "G_min", "G_max", "V_read", "t_read", *DEFECTS),
        (LOAD, PULSE_COUNT, *LIMITS, *READING, *DEFECTS),
        strict=True,
    )
)


def suits(role: str, parameter: Parameter) -> bool:
    return bool(dimension_of(parameter.unit) == dimension_of(UNITS[role]))


def with_customary_roles(parameters: Mapping[str, Parameter]) -> dict[str, Parameter]:
    """For a model that declares none."""
    return {
        name: replace(each, role=_BY_NAME[name]) if name in _BY_NAME and suits(_BY_NAME[name], each) else each
        for name, each in parameters.items()
    }


def roles_of(model: Model) -> dict[str, str]:
    """Return the name of the parameter that has each role."""
    return {parameter.role: name for name, parameter in model.parameters.items() if parameter.role}


def specimen_parameters(model: Model) -> list[str]:
    """Return the parameters that tell one specimen from another, which a fit frees and a lone spread scatters.

    Those with a default in the model are not among them, nor are a circuit's sources or a bench's instruments.
    """
    if not model.circuit:
        own = model.device.parameters if model.device else model.parameters
        return [
            name
            for name, each in model.parameters.items()
            if each.default is None and (name in own or name in OSCILLATOR)
        ]
    found: set[str] = set()
    for part in model.circuit.parts.values():
        if part.device:
            found.update(symbols_in(*(part.values[name] for name in specimen_parameters(part.device))))
        elif part.kind not in SOURCES:
            found.update(symbols_in(part.value))
    widths = {f"{name}.spread" for name in found}
    return [name for name in model.parameters if name in found - widths]
