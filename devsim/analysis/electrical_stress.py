"""What a drive asks of the bench and of the device, as expressions of a model's states and input."""

from __future__ import annotations

import functools

from devsim.compiler.adjoint import derivative
from devsim.physics.circuit import SOURCES
from devsim.physics.expression import ZERO, Node, apply, rebuild, substitute, symbol, symbols_in, where
from devsim.physics.model import SPIKE, Model


@functools.lru_cache(maxsize=64)
def driver_current(model: Model) -> Node | None:
    """Return the size of the current that the driver delivers or takes back, in A; None if the model does not say."""
    drive = symbol(model.input)
    if model.input_unit == "A":
        return apply("abs", drive)
    if model.circuit:  # its power includes that of its supplies
        driven = [
            f"i({part.name})"
            for part in model.circuit.of_kind(*SOURCES)
            if model.input in symbols_in(part.value, *part.values.values())
        ]
        if driven and all(name in model.outputs for name in driven):
            sizes = (apply("abs", model.reading(name)) for name in driven)
            return functools.reduce(functools.partial(apply, "max"), sizes)
        return None
    if model.input_unit != "V":
        return None
    power = model.inline(model.outputs.get("power", ZERO))
    if model.input in symbols_in(power):
        # What is drawn at 0 V comes from another supply. A driver at 0 V still takes current, which is the limit.
        own = (power - substitute(power, {model.input: ZERO})) / drive
        return apply("abs", where(apply("eq", drive, 0), derivative(power, model.input), own))
    if "current" in model.outputs and model.inline(model.outputs.get("voltage", ZERO)) is drive:
        return apply("abs", model.inline(model.outputs["current"]))
    return None


@functools.lru_cache(maxsize=64)
def reversed_margin(model: Model) -> Node | None:
    """Return the spike's margin with the device's voltage turned round; None if it reads no voltage."""
    if SPIKE not in model.events:
        return None
    margin = model.spike_margin()
    for voltage in _voltages(model):
        [turned] = rebuild([margin], lambda node, _, voltage=voltage: -node if node is voltage else None)  # type: ignore[misc]
        if turned is not margin:
            return turned
    return None


def _voltages(model: Model) -> list[Node]:
    """Return what may stand for the device's voltage in the spike condition, the surest first."""
    variables = {name: each.unit for name, each in {**model.states, **model.unknowns}.items()}
    found = [model.reading(model.device.input)] if model.device else []
    if "voltage" in model.outputs:
        voltage = model.inline(model.outputs["voltage"])
        behind = [name for name in symbols_in(voltage) if name in variables]
        in_proportion = len(behind) == 1 and substitute(voltage, {behind[0]: ZERO}) is ZERO
        return [*found, voltage, *map(symbol, behind * in_proportion)]
    in_volts = [name for name in symbols_in(model.spike_margin()) if variables.get(name) == "V"]
    return [*found, *map(symbol, in_volts * (len(in_volts) == 1))]
