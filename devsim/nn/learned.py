"""A layer's learned values, and its coefficients, as functions of what the optimiser moves."""

from __future__ import annotations

import functools

from devsim.analysis.time_constants import decay_rates
from devsim.compiler.algebra import expand_extrema
from devsim.compiler.coefficients import compile_coefficients
from devsim.compiler.program import Program
from devsim.compiler.step import STEP
from devsim.engine.learned import LearnedCoefficients
from devsim.engine.reference import torch_function
from devsim.nn.ranges import Bound, Range
from devsim.physics.expression import TRUE, Node, apply, rebuild, symbol
from devsim.physics.model import Model

_Bounds = tuple[tuple[str, tuple[Bound, ...], tuple[Bound, ...]], ...]  # (name, lows, highs)


class Learned:
    """The fixed arguments are each parameter's starting value, each learned one's span, and the `settings`.

    `values(like, *starting values, *spans, *shifts)` returns the learned ones in SI.
    """

    def __init__(self, model: Model, program: Program, euler: bool, bounds: _Bounds) -> None:
        self.settings = [
            name for name in dict.fromkeys([*program.inputs, STEP]) if name not in model.parameters
        ]
        start = {name: symbol(f"p{i}") for i, name in enumerate(model.parameters)}
        settings = {name: symbol(f"q{i}") for i, name in enumerate(self.settings)}
        spans, shifts = ([f"{kind}{i}" for i in range(len(bounds))] for kind in ("span", "shift"))
        now = dict(start)
        for (name, lows, highs), span, shift in zip(bounds, spans, shifts, strict=True):
            moved = Range(lows, highs, 1.0).move(name, symbol(shift), symbol(span), start, now)
            [now[name]] = expand_extrema([moved], shifts)
        arguments = (*(node.value for node in start.values()), *spans)
        self.values = torch_function((*arguments, *shifts), tuple(now[name] for name, *_ in bounds))

        # What the ranges cannot promise: compound requirements, and a stable step.
        conditions = [model.inline(requirement) for requirement in model.requirements]
        conditions += [apply("le", rate * symbol(STEP), 2) for rate in (decay_rates(model) if euler else ())]
        known = now | settings
        [valid] = _substituted(expand_extrema([functools.reduce(Node.__and__, conditions, TRUE)], ()), known)
        inputs = {f"p{i}": known[name] for i, name in enumerate(program.inputs)}
        self.coefficients = LearnedCoefficients(
            compile_coefficients(_substituted(list(program.coefficients), inputs), valid, shifts),
            (*arguments, *(node.value for node in settings.values())),
        )


def _substituted(roots: list[Node], values: dict[str, Node]) -> list[Node]:
    return rebuild(roots, lambda node, _: values[node.value] if node.op == "symbol" else None)


learned_for = functools.lru_cache(maxsize=256)(Learned)
