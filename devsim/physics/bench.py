"""A device on the standard bench.

    source --[R_s]--+--[R_sense]--[device]-- ground
                    |
          C_m, C_probe and G_probe, to ground

A part whose parameter is not given, or is 0, is left out.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from devsim.physics.expression import ZERO, Node, apply, symbol
from devsim.physics.model import Model, Parameter, State

_ANY = {"at_least": 0.0}
PARAMETERS = {
    "R_s": Parameter("ohm", None, _ANY, "series load", role="load"),
    "C_m": Parameter("F", None, _ANY, "parallel capacitor"),
    "R_sense": Parameter("ohm", None, _ANY, "resistor in series with the device"),
    "G_probe": Parameter("S", None, _ANY, "conductance of a probe across the capacitor"),
    "C_probe": Parameter("F", None, _ANY, "capacitance of that probe and its cable"),
}
OSCILLATOR = ("R_s", "C_m")  # the parts that make one of a switch; the others belong to instruments
TYPICAL = {"R_s": 1e4, "C_m": 1e-9, "R_sense": 50.0, "G_probe": 1e-6, "C_probe": 1e-11}
SOURCES = {"voltage": "V", "current": "A"}


def _names(device: Model) -> set[str]:
    assert device.terminals
    own = (device.parameters, device.states, device.unknowns, device.quantities)
    return {device.input, device.terminals.heat}.union(*own)


def bench_parameters(device: Model) -> dict[str, Parameter]:
    """A name that the device uses itself stays the device's."""
    taken = _names(device)
    return {name: parameter for name, parameter in PARAMETERS.items() if name not in taken}


def default_source(bench: Mapping[str, float]) -> str:
    return "voltage" if "R_s" in bench else "current"


def on_bench(device: Model, bench: Mapping[str, float], source: str) -> Model:
    """`bench` has the values that are given. They only choose the parts, and become parameters."""
    assert device.terminals
    taken = _names(device)

    def unused(name: str) -> str:
        return unused(f"{name}_") if name in taken else name

    load, capacitor, sense, probe, cable = (symbol(name) if bench.get(name) else ZERO for name in PARAMETERS)
    drive = symbol(unused("v_in" if source == "voltage" else "i_in"))
    across, through, capacitance = symbol(device.input), symbol(device.terminals.current), capacitor + cable
    # Where a part is left out, the model holds for that value alone.
    requirements = [apply("eq", symbol(name), 0) for name, value in bench.items() if not value]
    quantities = {device.terminals.heat: ZERO} if device.terminals.heat else {}
    states: dict[str, State] = {}
    rates: dict[str, Node] = {}
    residuals: list[Node] = []
    top = across + sense * through
    if capacitance is not ZERO and (source == "current" or load is not ZERO):
        top = across if sense is ZERO else symbol(unused("v_C"))
        fed = drive if source == "current" else (drive - top) / load
        states, rates = (
            {top.value: State("V", ZERO)},
            {top.value: (fed - probe * top - through) / capacitance},
        )
        residuals = [top - across - sense * through] * (sense is not ZERO)
        requirements += [apply("gt", each, 0) for each in (capacitance, *[load] * (source == "voltage"))]
    elif source == "voltage" and load is ZERO and sense is ZERO:
        quantities[device.input], fed = drive, through + probe * top
    else:
        fed = through + probe * top
        residuals = [drive - fed if source == "current" else drive - load * fed - top]
    unknowns = {device.input: State("V", ZERO)} if residuals else {}
    outputs = {"voltage": top, "current": through, "power": drive * (fed if source == "voltage" else top)}
    return replace(
        device,
        input=drive.value,
        input_unit=SOURCES[source],
        parameters={**device.parameters, **{name: PARAMETERS[name] for name in PARAMETERS if name in bench}},
        states={**states, **device.states},
        quantities={**quantities, **device.quantities},
        derivatives={**rates, **device.derivatives},
        unknowns={**unknowns, **device.unknowns},
        residuals=(*residuals, *device.residuals),
        outputs=outputs | {name: node for name, node in device.outputs.items() if name not in outputs},
        requirements=(*device.requirements, *requirements),
        terminals=None,
        device=device,
        bench=(source, *(f"{name}{'' if bench[name] else '=0'}" for name in sorted(bench))),
    )
