"""A device wired straight to a source meter, without its bench."""

from __future__ import annotations

import functools
from dataclasses import replace

from devsim.errors import DevsimError
from devsim.physics.bench import SOURCES
from devsim.physics.expression import ZERO, Node, apply, symbol, symbols_in, total, where
from devsim.physics.model import Model, Parameter, State, Terminals

# No model can use these names. The source gives ORIGIN plus the input, so that a run can go on from any level.
ORIGIN, COMPLIANCE, CONDUCTANCE, CAPACITANCE = "#origin", "#compliance", "#conductance", "#capacitance"
REVERSE_COMPLIANCE = "#reverse_compliance"  # its size at negative levels
_LEAK = 1e-30  # siemens: an open device is at 0 V without a current
_INPUT, _CURRENT, _OUTSIDE = "#input", "#current", "#outside"


@functools.lru_cache(maxsize=64)
def device_in(model: Model) -> Model:
    """Return the two-terminal device: the one on the bench, or what lies between a whole model's outputs."""
    if model.device:
        return model.device
    if model.circuit:
        raise DevsimError(
            "this is a circuit, which has no two terminals. Give one of its devices, or simulate it on a slow ramp."
        )

    def refusal(reason: str) -> DevsimError:
        return DevsimError(
            f"model {model.name!r} has no I-V curve of its own, since {reason}. "
            "Write the device alone, with 'terminals', as in ideal_switch."
        )

    if not {"voltage", "current"} <= model.outputs.keys():
        raise refusal("it lacks the output 'voltage' or 'current'")
    across = model.inline(model.outputs["voltage"])
    if across.op != "symbol" or across.value not in (model.input, *model.derivatives):
        raise refusal("its voltage is neither its input nor a state that the circuit charges")
    rates = {name: rate for name, rate in model.derivatives.items() if name != across.value}
    inside = [model.outputs["current"], *rates.values(), *model.residuals]
    for name, event in model.events.items():
        if across.value in dict(event.actions):
            raise refusal(f"the event {name!r} sets its voltage")
        inside += [event.condition, event.gate, *(new for _, new in event.actions)]
    if across.value != model.input and model.input in symbols_in(*map(model.inline, inside)):
        raise refusal(f"the input {model.input} acts on more than its voltage")
    return replace(
        model,
        input=across.value,
        input_unit="V",
        states={name: state for name, state in model.states.items() if name != across.value},
        quantities={**model.quantities, _CURRENT: model.outputs["current"]},
        derivatives=rates,
        outputs={},
        terminals=Terminals(_CURRENT),
        bench=("none",),
    )


def behind_resistors(model: Model, names: tuple[str, ...]) -> Model:
    """Return a device's model as if these resistors of its bench were part of the device."""
    if not names:
        return model
    device = device_in(model)
    assert device.terminals
    dropped = total([symbol(name) for name in names]) * symbol(device.terminals.current)
    longer = replace(
        device,
        input=_OUTSIDE,
        parameters={**device.parameters, **{name: model.parameters[name] for name in names}},
        unknowns={device.input: State("V", ZERO), **device.unknowns},
        residuals=(symbol(device.input) + dropped - symbol(_OUTSIDE), *device.residuals),
        written={**device.written, _OUTSIDE: names},
    )
    return replace(model, device=longer, written=longer.written)


def on_meter(device: Model, source: str, limited: bool) -> Model:
    """Force the "voltage" or the "current". If `limited`, the other stays within the compliance."""
    assert device.terminals
    across, through = symbol(device.input), symbol(device.terminals.current)
    level = symbol(ORIGIN) + symbol(_INPUT)
    wired = _wired(device, source, "limited" if limited else "free")
    if source == "voltage" and not limited:
        return replace(wired, quantities={device.input: level, **wired.quantities})
    # Each term is a current that rises with the voltage, so their median has one root. The conductance only scales.
    slope, limit, reverse = symbol(CONDUCTANCE), symbol(COMPLIANCE), symbol(REVERSE_COMPLIANCE)
    residual: Node = through - level
    if limited and source == "voltage":
        residual = apply("max", through - limit, apply("min", slope * (across - level), through + reverse))
    elif limited:
        # A gentle slope on the side that is driven leads Newton's method to the limit, even if the device is open.
        up, down = (where(apply("gt", each, 0), each / (4 * limit), slope) for each in (level, -level))
        residual += _LEAK * across
        residual = apply("max", up * (across - limit), apply("min", residual, down * (across + reverse)))
    return replace(
        wired,
        unknowns={device.input: State("V", ZERO), **device.unknowns},
        residuals=(residual, *device.residuals),
    )


def on_cable(device: Model) -> Model:
    """Force a current into the device and the capacitance of its leads."""
    assert device.terminals
    wired, fed = _wired(device, "current", "cable"), symbol(_INPUT)
    return replace(
        wired,
        states={device.input: State("V", ZERO), **device.states},
        derivatives={
            device.input: (fed - symbol(device.terminals.current)) / symbol(CAPACITANCE),
            **device.derivatives,
        },
    )


def _wired(device: Model, source: str, variant: str) -> Model:
    assert device.terminals
    unit, other = SOURCES[source], "A" if source == "voltage" else "V"
    own = {ORIGIN: unit, COMPLIANCE: other, REVERSE_COMPLIANCE: other, CONDUCTANCE: "S", CAPACITANCE: "F"}
    return replace(
        device,
        input=_INPUT,
        input_unit=unit,
        parameters={**device.parameters, **{name: Parameter(unit) for name, unit in own.items()}},
        quantities={**({device.terminals.heat: ZERO} if device.terminals.heat else {}), **device.quantities},
        outputs={"voltage": symbol(device.input), "current": symbol(device.terminals.current)},
        terminals=None,
        bench=("meter", source, variant),
    )
