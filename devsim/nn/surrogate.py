"""Surrogate gradients: the smooth step that stands in for a spike in the backward pass.

Each is a function of x = alpha * (v - V_th) / scale. `scale` has the unit of the spike condition
("1 V", or a number in SI), and defaults to that condition's distance from firing at rest.
"""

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
    """The logistic function."""

    def formulas(self) -> tuple[str, str]:
        tail = "exp(-abs(x))"  # never overflows
        return f"where(x < 0, {tail}, 1) / (1 + {tail})", f"{tail} / (1 + {tail})**2"


class ATan(Surrogate):
    """1/2 + atan(pi x / 2) / pi. Its long tails keep silent neurons learning."""

    def formulas(self) -> tuple[str, str]:
        return "0.5 + atan(pi / 2 * x) / pi", "0.5 / (1 + (pi / 2 * x)**2)"


class FastSigmoid(Surrogate):
    """1/2 + x / (2 (1 + |x|))."""

    def formulas(self) -> tuple[str, str]:
        return "0.5 + 0.5 * x / (1 + abs(x))", "0.5 / (1 + abs(x))**2"


class Triangle(Surrogate):
    """The step whose slope is max(1 - |x|, 0)."""

    def formulas(self) -> tuple[str, str]:
        foot = "max(1 - abs(x), 0)"
        return f"where(x < 0, {foot}**2 / 2, 1 - {foot}**2 / 2)", foot


@dataclass(frozen=True, init=False)
class Custom(Surrogate):
    """Your own, in the language of models: `Custom("0.5 + 0.5 * tanh(x)")` or `Custom(slope="exp(-x**2)")`."""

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
