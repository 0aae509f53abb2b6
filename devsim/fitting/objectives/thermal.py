"""Resistance against temperature: the model's ambient is swept so slowly that the device keeps up."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.stats import linregress

from devsim.compiler.adjoint import derivative
from devsim.compiler.roots import explicit, symbols_behind
from devsim.errors import DevsimError, quote
from devsim.fitting.features.signal import smoothed
from devsim.fitting.measurement import Measurement
from devsim.fitting.objectives.objective import Axis, Feature, Objective, Series, Values
from devsim.fitting.objectives.response import Sampler
from devsim.physics.expression import ZERO, Node, evaluate, substitute, symbol
from devsim.physics.model import Model
from devsim.physics.roles import AMBIENT, roles_of
from devsim.solver.drive import waveform

_SLOWNESS = 1e4  # time constants from one point to the next


def _resistance_of(model: Model) -> Node | None:
    """A device that does not state it has that of its I-V curve at zero bias."""
    if "resistance" in model.outputs or not (model.device and model.device.terminals):
        return model.outputs.get("resistance")
    device = explicit(model.device)
    slope = derivative(device.inline(symbol(model.device.terminals.current)), device.input)
    return 1 / substitute(slope, {device.input: ZERO})


def _driven_by_ambient(model: Model, ambient: str, resistance: Node) -> Model:
    """Return the model without a drive, and with the ambient temperature as its input."""

    def moved(node: Node) -> Node:
        return substitute(model.inline(node), {model.input: ZERO, ambient: symbol(model.input)})

    # Named quantities keep their values from before an event, so they stay names there.
    events = {
        name: replace(event, condition=moved(event.condition), gate=moved(event.gate))
        for name, event in model.events.items()
    }
    return replace(
        model,
        input_unit="K",
        quantities={name: moved(node) for name, node in model.quantities.items()},
        derivatives={name: moved(node) for name, node in model.derivatives.items()},
        residuals=tuple(map(moved, model.residuals)),
        outputs={"resistance": moved(resistance)},
        events=events,
        written={**model.written, "input": ambient},
    )


class Thermal(Objective):
    kind = "temperature"
    advice = "Heat and cool through the whole transition, and turn round inside it as well."

    def __init__(self, model: Model, data: Measurement, values: Values) -> None:
        super().__init__(model, data)
        self.ambient = roles_of(model).get(AMBIENT, "")
        if (resistance := _resistance_of(model)) is None or not self.ambient:
            raise DevsimError(
                f"model {model.name!r} does not say how its resistance depends on the temperature. Fit 'vo2_thermal', "
                f"or give it the output 'resistance', and a parameter with 'role: {AMBIENT}'."
            )
        if (column := data.column("temperature")).unit is None:
            raise DevsimError(
                f"{quote(column.name)} has no unit. Write --columns 'temperature={column.name}:K', or :degC."
            )
        if data.has("resistance"):
            self.temperature, self.resistance = data.take("temperature", "resistance")
        else:
            self.temperature, voltage, current = data.take("temperature", "voltage", "current")
            self.resistance = np.divide(voltage, current, out=np.zeros_like(voltage), where=current != 0)
        if self.resistance.min() <= 0:
            raise DevsimError("got a resistance of 0 or less. Remove those rows.")
        self.driven = driven = _driven_by_ambient(model, self.ambient, resistance)
        solved = explicit(model)
        rates = [
            abs(evaluate(solved.at_rest(derivative(solved.inline(n), s)), values))
            for s, n in model.derivatives.items()
        ]
        times = (
            np.arange(len(self.temperature))
            * _SLOWNESS
            / min((rate for rate in rates if rate > 0), default=1.0)
        )
        # Noise on the thermometer would otherwise count as reversals.
        self.sampler = Sampler(
            driven, driven.outputs, waveform(times, smoothed(self.temperature, 2000)), times
        )
        self._lift_clamps(values)

    def _lift_clamps(self, values: Values) -> None:
        """Move a default temperature past which the model's resistance stands still, if the measured one does not."""
        temperature, specs = self.temperature, self.model.parameters
        low, high = float(np.floor(temperature.min())), float(np.ceil(temperature.max()))
        for name in sorted(self.parameters()):
            limit = values[name]
            if specs[name].unit != "K" or limit != specs[name].default or not low < limit < high:
                continue
            levels = np.log(self._resistance(values))
            for end, rows in ((low, temperature < limit - 0.5), (high, temperature > limit + 0.5)):
                if len(np.unique(temperature[rows])) > 2 and np.ptp(levels[rows]) < 0.005:
                    trend = linregress(temperature[rows], np.log(self.resistance[rows]))
                    if abs(trend.slope) > 3 * trend.stderr + 0.01 / abs(end - limit):
                        self.counted[name] = end
                        self.data.warnings.append(
                            f"The model's resistance stops changing at the default {name} of {limit:g} K, and the "
                            f"measured one does not. So {name} is moved to {end:g} K, unless you set it."
                        )

    def parameters(self) -> set[str]:
        """The time constants play no part at this pace."""
        driven = explicit(self.driven)
        nodes = [
            driven.inline(driven.outputs["resistance"]),
            *(n for e in driven.events.values() for n in driven.after_event(e).values()),
        ]
        return symbols_behind(*nodes) & set(self.model.parameters) - {self.ambient}

    def _resistance(self, values: Values) -> np.ndarray:
        return self.sampler({**values, self.ambient: self.temperature[0]})["resistance"]

    def first_guess(self, values: Values) -> dict[str, float]:
        """Move the model's transition onto the measured one, and scale its resistances."""
        order = np.argsort(self.temperature)
        levels = np.log(self.resistance)
        midway = np.abs(levels[order] - (levels.max() + levels.min()) / 2).argsort()[
            : max(2, len(order) // 20)
        ]
        units = {name: self.model.parameters[name] for name in self.parameters()}
        guess = {
            n: float(self.temperature[order][midway].mean())
            for n, p in units.items()
            if p.unit == "K" and p.default is None
        }
        guess = guess if len(guess) == 1 else {}
        ratio = np.exp(np.median(levels - np.log(self._resistance({**values, **guess}))))
        return guess | {
            name: values[name] * ratio for name, p in units.items() if p.unit == "ohm" and np.isfinite(ratio)
        }

    def compare(self, values: Values) -> tuple[list[Series], list[Feature]]:
        x, along = (
            Axis("temperature", "K", self.temperature),
            Axis("point", "1", np.arange(len(self.temperature))),
        )
        return [
            Series(
                "resistance", "ohm", x, self.resistance, self._resistance(values), along=along, relative=True
            )
        ], []

    def misfit_advice(self, series: Series) -> str:
        return "Check that the model's range of temperatures covers the measured one."
