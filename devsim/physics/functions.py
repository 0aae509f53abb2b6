"""The one table of functions. Checking, evaluating, differentiating and every printer read it.

Rules build expressions with `f(name, *operands)` and the arithmetic operators.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

# PyTorch, the CPU kernels, CUDA's libdevice, the C maths library, ngspice and Verilog-A.
Target = Literal["torch", "vector", "cuda", "c", "spice", "verilog"]
Rule = Callable[..., Any]


@dataclass(frozen=True)
class Function:
    """An entry has `numpy` and `pull`, unless it is only `short_for` other functions."""

    numpy: Callable[..., Any] | None = None
    pull: Rule | None = None  # (f, gradient of the result, result, operand) to the gradient of the operand
    arity: int = 1
    # "plain" takes and gives plain numbers, "same" one unit throughout, "root" halves its powers, "sign" drops it.
    units: Literal["plain", "same", "root", "sign"] = "plain"
    short_for: Rule | None = None  # (f, *operands) to what stands in its place everywhere but in print
    # Its name in each target where that differs; None where the target has none.
    names: Mapping[Target, str | None] = field(default_factory=dict)
    formula: Rule | None = None  # (f, *operands) to its value, for a target that has no name for it
    public: bool = True  # may a model call it?


def _exprel(x: Any) -> Any:
    half = np.expm1(np.multiply(x, 0.5))
    return np.where(np.abs(x) < 1e-20, 1.0, half / np.where(np.greater(x, 1e4), 1.0, x) * (half + 2))[()]


def _exprel_formula(f: Rule, x: Any) -> Any:
    half = f("expm1", 0.5 * x)  # of half, so that it overflows no sooner than the result
    return f("where", f("lt", f("abs", x), 1e-20), 1, half / f("where", f("gt", x, 1e4), 1, x) * (half + 2))


def _exprel_pull(f: Rule, g: Any, y: Any, x: Any) -> Any:
    terms = [(k + 1) / math.factorial(k + 2) for k in range(13, -1, -1)]
    series = functools.reduce(lambda total, term: total * x + term, terms)
    far = f("where", f("gt", x, 0), y * (1 - 1 / x) + 1 / x, (f("exp", x) - y) / x)
    return g * f("where", f("lt", f("abs", x), 0.4), series, far)


def _sinh_formula(f: Rule, x: Any) -> Any:
    half = f("expm1", 0.5 * f("abs", x))
    size = 0.5 * half * (1 + 1 / (half + 1)) * (half + 1 + 1 / (half + 1))
    return f("where", f("lt", x, 0), -size, size)


def _cosh_formula(f: Rule, x: Any) -> Any:
    half = f("exp", 0.5 * f("abs", x))
    return 0.5 * half * half + 0.5 / half / half


def _near_zero(f: Rule, x: Any, series: Any, otherwise: Any) -> Any:
    return f("where", f("lt", f("abs", x), 1e-4), series, otherwise)


def _sign(f: Rule, x: Any) -> Any:
    return f("where", f("gt", x, 0), 1, f("where", f("lt", x, 0), -1, x - x))  # NaN stays NaN


_NOWHERE: Mapping[Target, None] = {"vector": None, "cuda": None, "c": None, "spice": None, "verilog": None}

FUNCTIONS: Mapping[str, Function] = {
    "exp": Function(np.exp, lambda f, g, y, x: g * y),
    "expm1": Function(
        np.expm1,
        lambda f, g, y, x: g * f("exp", x),
        names={"spice": None, "verilog": None},
        formula=lambda f, x: _near_zero(f, x, x * (1 + x * (0.5 + x / 6)), f("exp", x) - 1),
    ),
    "exprel": Function(_exprel, _exprel_pull, names={**_NOWHERE, "torch": None}, formula=_exprel_formula),
    "log": Function(np.log, lambda f, g, y, x: g / x, names={"spice": "ln", "verilog": "ln"}),
    "log1p": Function(
        np.log1p,
        lambda f, g, y, x: g / (1 + x),
        names={"spice": None, "verilog": None},
        formula=lambda f, x: _near_zero(f, x, x * (1 - x * (0.5 - x / 3)), f("log", 1 + x)),
    ),
    "sqrt": Function(np.sqrt, lambda f, g, y, x: g / (2 * y), units="root", names={"cuda": "sqrt_rn"}),
    "sinh": Function(
        np.sinh, lambda f, g, y, x: g * f("cosh", x), names={"vector": None}, formula=_sinh_formula
    ),
    "cosh": Function(
        np.cosh, lambda f, g, y, x: g * f("sinh", x), names={"vector": None}, formula=_cosh_formula
    ),
    "tanh": Function(np.tanh, lambda f, g, y, x: g * (1 - y * y)),
    "atanh": Function(np.arctanh, lambda f, g, y, x: g / (1 - x * x)),
    "sigmoid": Function(
        lambda x: 1 / (1 + np.exp(-x)),
        lambda f, g, y, x: g * (y * (1 - y)),
        names=_NOWHERE,
        formula=lambda f, x: 1 / (1 + f("exp", -x)),
    ),
    "sin": Function(np.sin, lambda f, g, y, x: g * f("cos", x)),
    "cos": Function(np.cos, lambda f, g, y, x: -(g * f("sin", x))),
    "atan": Function(np.arctan, lambda f, g, y, x: g / (1 + x * x)),
    "abs": Function(
        np.abs,
        lambda f, g, y, x: f("where", f("gt", x, 0), g, f("where", f("lt", x, 0), -g, 0)),
        units="same",
        names={"c": "fabs"},
    ),
    "sign": Function(units="sign", short_for=_sign),
    "clip": Function(
        arity=3, units="same", short_for=lambda f, x, low, high: f("min", f("max", x, low), high)
    ),
    "round": Function(np.rint, names={"c": "rint", "cuda": "rint"}, public=False),
    # These three choose among their operands, and the compiler knows how.
    "min": Function(np.minimum, arity=2, units="same", names={"torch": "minimum", "c": "fmin"}),
    "max": Function(np.maximum, arity=2, units="same", names={"torch": "maximum", "c": "fmax"}),
    "where": Function(np.where, arity=3, units="same"),
}


def name_in(target: Target, function: str) -> str | None:
    """Return what `target` calls the function; None if it has to be written out."""
    entry = FUNCTIONS[function]
    return None if entry.short_for else entry.names.get(target, function)


def unary_names(target: Target) -> dict[str, str]:
    """Return the name in `target` of each function of one operand that it has."""
    names = {function: name_in(target, function) for function, entry in FUNCTIONS.items() if entry.arity == 1}
    return {function: name for function, name in names.items() if name}
