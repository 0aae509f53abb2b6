"""The surrogate gradients, as formulas for the compiler. `devsim.surrogate` says what they are for."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from devsim.compiler.adjoint import derivative
from devsim.compiler.algebra import expand_extrema, expand_powers
from devsim.compiler.step import SpikeShape
from devsim.config.field import Field
from devsim.config.units import DIMENSIONLESS
from devsim.errors import DevsimError, quote
from devsim.physics.dimensions import check_kind
from devsim.physics.expression import Node, evaluate, substitute
from devsim.physics.parser import parse_expression


def _parse(text: str) -> Node:
    node = parse_expression(text)
    check_kind(node, {"x": DIMENSIONLESS}, DIMENSIONLESS)
    return expand_extrema([expand_powers(substitute(node, {}))], ["x"])[0]


@functools.lru_cache(maxsize=64)
def _shape(step: str | None, slope: str | None) -> SpikeShape:
    if slope is not None:
        return SpikeShape(None if step is None else _parse(step), _parse(slope))
    rise = _parse(str(step))
    return SpikeShape(rise, derivative(rise, "x"))


@dataclass(frozen=True)
class Surrogate:
    alpha: float = 2.0
    scale: float | str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "alpha", Field.of(self.alpha, type(self).__name__, "alpha").quantity("1", True)
        )

    def formulas(self) -> tuple[str | None, str | None]:
        """Return the smooth step and its slope, as text in x."""
        raise NotImplementedError

    def shape(self) -> SpikeShape:
        return _shape(*self.formulas())

    def to_dict(self) -> dict[str, Any]:
        name = next((name for name, kind in BY_NAME.items() if kind is type(self)), None)
        form = {"name": name} if name else dict(zip(("step", "slope"), self.formulas(), strict=True))
        return form | {"alpha": self.alpha, "scale": self.scale}


class Sigmoid(Surrogate):
    """The default surrogate: the logistic step 1 / (1 + exp(−x)), with x = `alpha` (v − V_th) / `scale`."""

    def formulas(self) -> tuple[str, str]:
        tail = "exp(-abs(x))"  # never overflows
        return f"where(x < 0, {tail}, 1) / (1 + {tail})", f"{tail} / (1 + {tail})**2"


class ATan(Surrogate):
    """The step 1/2 + atan(π x / 2) / π. The long tails of its slope keep silent neurons learning."""

    def formulas(self) -> tuple[str, str]:
        return "0.5 + atan(pi / 2 * x) / pi", "0.5 / (1 + (pi / 2 * x)**2)"


class FastSigmoid(Surrogate):
    """The step 1/2 + x / (2 (1 + |x|)), which needs no exponential."""

    def formulas(self) -> tuple[str, str]:
        return "0.5 + 0.5 * x / (1 + abs(x))", "0.5 / (1 + abs(x))**2"


class Triangle(Surrogate):
    """The step whose slope is max(1 − |x|, 0). A neuron further than that from its threshold gets no gradient."""

    def formulas(self) -> tuple[str, str]:
        foot = "max(1 - abs(x), 0)"
        return f"where(x < 0, {foot}**2 / 2, 1 - {foot}**2 / 2)", foot


@dataclass(frozen=True, init=False)
class Custom(Surrogate):
    """A surrogate of your own, written in the language of models. It runs in the compiled kernels too.

    Write `Custom("0.5 + 0.5 * tanh(x)")`, or `Custom(slope="exp(-x**2)")`.

    Args:
        step: A formula in x that rises from 0 to 1.
        alpha: The steepness, in x = `alpha` (v − V_th) / `scale`.
        scale: The width, in the unit of the spike condition. By default it is the distance from firing at rest.
        slope: A bell-shaped formula in x, in place of the step's derivative. `reset_grad="smooth"` needs a `step`.
    """

    step: str | None = None
    slope: str | None = None

    def __init__(
        self,
        step: str | None = None,
        alpha: float = 2.0,
        scale: float | str | None = None,
        *,
        slope: str | None = None,
    ) -> None:
        super().__init__(alpha, scale)
        object.__setattr__(self, "step", step)
        object.__setattr__(self, "slope", slope)
        given = [text for text in (step, slope) if text is not None]
        if not given or not all(isinstance(text, str) for text in given):
            raise DevsimError(
                f"Custom: got {quote(given)}. Write text, such as Custom('0.5 + 0.5 * tanh(x)')."
            )
        with Field(None, "Custom").blame():
            shape = self.shape()
        x = np.linspace(-20, 20, 401)
        slopes = np.broadcast_to(evaluate(shape.slope, {"x": x}), x.shape)
        if not np.isfinite(slopes).all() or slopes.max() <= 0 or (slope is None and slopes.min() < -1e-9):
            raise DevsimError(
                f"Custom: {quote(given[-1])} does not give a finite, rising step. Write a step from 0 to 1, "
                "or pass a bell-shaped function as slope=."
            )

    def formulas(self) -> tuple[str | None, str | None]:
        return self.step, self.slope


BY_NAME: dict[str, type[Surrogate]] = {
    "sigmoid": Sigmoid,
    "atan": ATan,
    "fast_sigmoid": FastSigmoid,
    "triangle": Triangle,
}


def from_dict(settings: dict[str, Any]) -> Surrogate:
    arguments = dict(settings)
    return BY_NAME.get(arguments.pop("name", ""), Custom)(**arguments)
