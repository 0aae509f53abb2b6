"""Which values a slider runs over."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from devsim.config.field import Field
from devsim.errors import DevsimError
from devsim.physics.expression import in_order
from devsim.physics.model import Model, Parameter
from devsim.physics.roles import PULSE_COUNT

_STEPS = 500
_FACTOR = 30.0  # that a logarithmic slider reaches each way
_KELVINS = 50.0  # that a temperature's reaches each way, at least
_LINEAR = ("V", "J")  # thresholds and barriers, of which a factor of two changes everything


@dataclass(frozen=True)
class Scale:
    """The ends are in SI. A logarithmic scale may lie wholly below zero."""

    low: float
    high: float
    logarithmic: bool = False
    whole: bool = False

    @property
    def steps(self) -> int:
        """From end to end."""
        counts = self.whole and not self.logarithmic
        return min(round(self.high - self.low), _STEPS) if counts else _STEPS

    def value_at(self, position: int) -> float:
        """Return the value after so many steps, with no more digits than a step needs."""
        low, high, share = self.low, self.high, position / self.steps
        if not 0 < share < 1:
            return low if share <= 0 else high
        value = low * (high / low) ** share if self.logarithmic else low + (high - low) * share
        step = abs(value * math.log(high / low) if self.logarithmic else high - low) / self.steps
        return min(max(round(value, 0 if self.whole else -math.floor(math.log10(step))), low), high)

    def position_of(self, value: float) -> int:
        low, high = self.low, self.high
        value = min(max(value, low), high)
        share = math.log(value / low, high / low) if self.logarithmic else (value - low) / (high - low)
        return round(share * self.steps)


def allows(spec: Parameter, value: float) -> bool:
    try:
        spec.check(value)
    except DevsimError:
        return False
    return True


def scale_around(spec: Parameter, value: float, size: float, whole: bool = False) -> Scale:
    """Return a range that suits the value's unit, within its bounds. A linear one reaches `size` at least."""
    least = max(spec.bounds.get(word, -math.inf) for word in ("above", "at_least"))
    most = min(spec.bounds.get(word, math.inf) for word in ("below", "at_most"))
    logarithmic = False
    if least < most < least + _FACTOR * (abs(value) or math.inf) and spec.unit != "K":
        low, high = least, most
    elif spec.unit == "K" and value > 0:
        reach = min(max(_KELVINS, 0.15 * value), value)
        low, high = value - reach, value + reach
    elif not value or spec.unit in _LINEAR or (spec.unit == "1" and least < 0 < most):
        reach = max(abs(value), size - abs(value), 2 * whole)
        low, high = value - reach, value + reach
    else:
        (low, high), logarithmic = sorted((value / _FACTOR, value * _FACTOR)), True
    if whole:
        low, high = math.ceil(low), math.floor(high)
    scale = Scale(max(low, least), min(high, most), logarithmic, whole)
    # A bound such as "above 0" is not itself allowed.
    low = scale.low if allows(spec, scale.low) else min(scale.value_at(1), value)
    high = scale.high if allows(spec, scale.high) else max(scale.value_at(scale.steps - 1), value)
    return Scale(low, high, logarithmic, whole)


def read_scale(spec: Parameter, given: Field, whole: bool = False) -> Scale:
    """Return the range that a user wrote. It is logarithmic if it spans over a decade."""
    ends = given.text().split(":") if isinstance(given.value, str) else [end.value for end in given.items()]
    if len(ends) != 2:
        raise given.wrong("LOW:HIGH, such as 1kohm:1Mohm")
    low, high = (Field(end, given.origin, given.key).quantity(spec.unit) for end in ends)
    if not low < high:
        raise given.wrong("the lower end first, and then a higher one")
    with given.blame():
        spec.check([low, high])
    logarithmic = spec.unit != "K" and np.sign(low) == np.sign(high) and not 0.1 <= high / low <= 10
    return Scale(low, high, bool(logarithmic), whole and low % 1 == high % 1 == 0)


def typical_size(model: Model, values: Mapping[str, float], unit: str) -> float:
    """Return how far a parameter might go from 0, by the others of its unit or of the inverse one."""
    sizes = [(model.parameters[name].unit, abs(value)) for name, value in values.items() if value]
    peers = [size for other, size in sizes if other == unit]
    peers = peers or [1 / size for other, size in sizes if {other, unit} == {"S", "ohm"}]
    if unit == "s" and not peers:
        peers = [r * c for first, r in sizes if first == "ohm" for second, c in sizes if second == "F"]
    if unit == "A" and not peers:
        peers = [v / r for first, v in sizes if first == "V" for second, r in sizes if second == "ohm"]
    return 1.0 if unit == "1" else min(peers, default=1.0)


def whole_numbers(model: Model) -> set[str]:
    """Return the parameters that count something, and those that the equations test for equality."""
    counts = {name for name, spec in model.parameters.items() if spec.role in (PULSE_COUNT, "levels")}
    nodes = [*model.quantities.values(), *model.derivatives.values(), *model.residuals]
    for event in model.events.values():
        nodes += [event.condition, event.gate, *(new for _, new in event.actions)]
    tested = {side.value for node in in_order(nodes) if node.op in ("eq", "ne") for side in node.args}
    return counts | {name for name, spec in model.parameters.items() if name in tested and spec.unit == "1"}
