"""A model's unknowns as functions of its states, input and parameters.

One operation, `root`, stands for an unknown's solution, so that a model with unknowns is evaluated,
differentiated and printed as any other is. Where Newton's method finds none, its value is NaN.
"""

from __future__ import annotations

import functools
import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from devsim.compiler.adjoint import gradient
from devsim.compiler.algebra import collect, expand_extrema, expand_powers, hoist, is_linear
from devsim.compiler.implicit import (
    MAX_ITERATIONS,
    coupled_groups,
    newton_iteration,
    slopes_of_unknowns,
    solve_linear,
)
from devsim.compiler.printer import Printer, block
from devsim.physics.expression import (
    TRUE,
    ZERO,
    Node,
    apply,
    evaluate,
    evaluator,
    in_order,
    rebuild,
    substitute,
    symbol,
    symbols_in,
    where,
)
from devsim.physics.functions import Target
from devsim.physics.model import Model


@dataclass(frozen=True)
class System:
    """Equations in the unknowns u0... and the operands c0.... Its arguments are their guesses and values."""

    residuals: tuple[Node, ...]
    operands: int

    @functools.cached_property
    def unknowns(self) -> list[str]:
        return [f"u{i}" for i in range(len(self.residuals))]

    @functools.cached_property
    def arguments(self) -> list[str]:
        return [*self.unknowns, *(f"c{k}" for k in range(self.operands))]

    @functools.cached_property
    def name(self) -> str:
        """Of the function that solves it, in generated code."""
        printer = Printer("torch")
        text = (printer.assign([("_", each) for each in self.residuals]), printer.constants(), self.operands)
        return f"solve_{hashlib.sha256(repr(text).encode()).hexdigest()[:16]}"

    @functools.cached_property
    def slopes(self) -> list[dict[str, Node]]:
        """Each unknown's derivatives by the operands, at a solution."""
        found = slopes_of_unknowns(self.residuals, self.unknowns, self.arguments[len(self.unknowns) :])
        return [found[name] for name in self.unknowns]

    @functools.cached_property
    def branches(self) -> bool:
        return any(node.op == "where" for node in in_order(self.residuals))

    def roots(self, arguments: Sequence[Node]) -> list[Node]:
        return [Node("root", arguments, Root(self, index)) for index in range(len(self.unknowns))]

    def at_solution(self, expression: Node, arguments: Sequence[Node]) -> Node:
        """Return an expression of the system's symbols in terms of `arguments`."""
        values = [*self.roots(arguments), *arguments[len(self.unknowns) :]]
        return substitute(expression, dict(zip(self.arguments, values, strict=True)))

    def _search(self, bits: int) -> tuple[dict[str, Node], dict[str, Node], list[Node]]:
        """Return what to set first, what to set while any device is "busy", and then the solutions.

        A device that is done stays as it is, so its result does not depend on its neighbours.
        """
        newton = newton_iteration(self.residuals, self.unknowns, float(np.finfo(f"float{bits}").eps))
        busy, unknowns = symbol("busy"), [symbol(name) for name in self.unknowns]
        guessed = functools.reduce(Node.__and__, (apply("eq", each, each) for each in unknowns), TRUE)
        kept = {name: where(busy, newton.following[name], symbol(name)) for name in self.unknowns}
        return (
            newton.first | {"busy": guessed},
            newton.following | kept | {"busy": busy & ~newton.done},
            [where(busy | ~guessed, math.nan, each) for each in unknowns],
        )

    def statements(self, target: Target, bits: int, constant: str) -> list[str]:
        """Return the lines that turn the guesses into solutions. The backend supplies `anywhere(mask)`."""
        printer, (first, following, solutions) = Printer(target), self._search(bits)
        lines = [
            *printer.assign(list(first.items())),
            "count = 0",
            *block(
                f"while anywhere(busy) & (count < {MAX_ITERATIONS}):",
                printer.assign(list(following.items())),
                "count += 1",
            ),
            *printer.assign(list(zip(self.unknowns, solutions, strict=True))),
        ]
        return [*printer.constants(constant), *lines]

    def function(self, *body: str | list[str]) -> list[str]:
        header = f"def {self.name}({', '.join(self.arguments)}):"
        return block(header, *body, f"return {', '.join(self.unknowns)}")

    @functools.cached_property
    def _on_arrays(self) -> list[Any]:
        first, following, solutions = self._search(64)
        stages = [first, following, dict(zip(self.unknowns, solutions, strict=True))]
        return [(list(stage), evaluator(list(stage.values()))) for stage in stages]

    def solve(self, *arguments: Any) -> list[Any]:
        """Return the solutions for floats or NumPy arrays."""
        values = {name: np.asarray(each, float) for name, each in zip(self.arguments, arguments, strict=True)}
        first, following, last = self._on_arrays
        values.update(zip(first[0], first[1](values), strict=True))
        for _ in range(MAX_ITERATIONS):
            values.update(zip(following[0], following[1](values), strict=True))
            if not values["busy"].any():
                break
        return [each[()] for each in last[1](values)]


@dataclass(frozen=True, repr=False)
class Root:
    """The `value` of a root node, whose operands are the system's arguments."""

    system: System
    index: int

    def __repr__(self) -> str:
        return f"{self.system.name}[{self.index}]"

    def slope(self, position: int) -> Node:
        """Return the derivative by one argument, in the system's own symbols."""
        return self.system.slopes[self.index].get(self.system.arguments[position], ZERO)


def _flat_at_zero(root: Node) -> Node:
    """Give a square root no slope at 0, where w exp(sqrt(|w| / d)) rests and 0 times infinity would be NaN."""

    def rule(node: Node, args: list[Node]) -> Node | None:
        steep = node.op == "sqrt" or (node.op == "pow" and args[1].is_constant and 0 < args[1].value < 1)
        return where(apply("eq", args[0], 0), 0, node.with_args(args)) if steep else None

    return rebuild([root], rule)[0]


def with_guesses(model: Model, guesses: Mapping[str, Node]) -> Model:
    """Return `model` with each unknown as a named quantity. Linear equations are solved in closed form."""
    if not model.unknowns:
        return model
    solved: dict[str, Node] = {}
    residuals = [_flat_at_zero(expand_powers(model.inline(each))) for each in model.residuals]
    residuals = [collect(each, model.unknowns) for each in residuals]
    for names, equations in coupled_groups(residuals, model.unknowns):
        if all(is_linear(each, names) for each in equations):
            zeros = dict.fromkeys(names, ZERO)
            rows = [gradient(each, names) | {"": substitute(each, zeros)} for each in equations]
            solved |= {name: row.get("", ZERO) for name, row in solve_linear(rows, names).items()}
        else:
            # What the unknowns do not touch is computed once, outside the loop.
            operands: dict[Node, int] = {}
            renamed = {name: f"u{i}" for i, name in enumerate(names)}
            hoisted = expand_extrema(hoist(equations, renamed, operands), list(renamed.values()))
            roots = System(tuple(hoisted), len(operands)).roots([*(guesses[n] for n in names), *operands])
            solved |= dict(zip(names, roots, strict=True))
    return replace(
        model,
        quantities=solved | {name: _flat_at_zero(each) for name, each in model.quantities.items()},
        derivatives={name: _flat_at_zero(each) for name, each in model.derivatives.items()},
        unknowns={},
        residuals=(),
        written={**model.written, "unknowns": {name: repr(guess) for name, guess in guesses.items()}},
    )


@functools.lru_cache(maxsize=64)
def _from_starts(model: Model) -> Model:
    return with_guesses(model, {name: model.inline(each.start) for name, each in model.unknowns.items()})


def explicit(model: Model) -> Model:
    """Return `model` without unknowns, for analysis: each is solved afresh from its `start`."""
    return _from_starts(model) if model.unknowns else model


def symbols_behind(*expressions: Node) -> set[str]:
    """Return the symbols that the values depend on. Those of a first guess are not among them."""

    def rule(node: Node, args: list[Node]) -> Node | None:
        guesses = len(node.value.system.unknowns) if node.op == "root" else 0
        return node.with_args([ZERO] * guesses + args[guesses:]) if guesses else None

    return set(symbols_in(*rebuild(expressions, rule)))


def unsolved_at_rest(model: Model, values: Mapping[str, Any]) -> list[str]:
    """Return the unknowns that have no solution at the starting states and zero drive."""
    at_rest = explicit(model).at_rest
    return [name for name in model.unknowns if not np.isfinite(evaluate(at_rest(symbol(name)), values)).all()]
