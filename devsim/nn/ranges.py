"""Keep learned physical parameters in their valid range, by construction.

The optimiser moves a plain number that starts at 0. It maps to the whole open range between the
parameter's bounds, which include those from `require:` lines such as `V_reset < V_th`.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from devsim.physics.expression import Node, apply, number
from devsim.physics.model import Model

_REACH = 30.0  # beyond it, rounding would put a value on its bound

Bound = float | str  # a number in SI, or the name of another parameter


@dataclass(frozen=True)
class Range:
    lows: tuple[Bound, ...]
    highs: tuple[Bound, ...]
    span: float  # what one unit of the optimiser's number means without bounds

    def edges(self, values: Mapping[str, Node]) -> tuple[Node | None, Node | None]:
        def tightest(bounds: tuple[Bound, ...], op: str) -> Node | None:
            edges = [values[bound] if isinstance(bound, str) else number(bound) for bound in bounds]
            return functools.reduce(functools.partial(apply, op), edges) if edges else None

        return tightest(self.lows, "max"), tightest(self.highs, "min")

    def move(
        self, name: str, shift: Node, span: Node, start: Mapping[str, Node], now: Mapping[str, Node]
    ) -> Node:
        """Return the value in SI: `start[name]` at a shift of 0, and between the bounds `now` always."""
        value = start[name]
        (low_0, high_0), (low, high) = self.edges(start), self.edges(now)
        limited = apply("clip", shift, -_REACH, _REACH)
        if low and low_0 and high and high_0:
            odds = apply("log", (value - low_0) / (high_0 - value))
            return low + (high - low) * apply("sigmoid", odds + limited)
        if low and low_0:
            return low + (value - low_0) * apply("exp", limited)
        if high and high_0:
            return high - (high_0 - value) * apply("exp", -limited)
        return value + span * shift


def _orderings(requirement: Node) -> list[tuple[Bound, Bound]]:
    """Return the (smaller, larger) pairs that a requirement states between names and numbers."""
    if requirement.op == "and":
        return [pair for part in requirement.args for pair in _orderings(part)]
    if requirement.op not in ("lt", "le", "gt", "ge") or any(side.args for side in requirement.args):
        return []
    left, right = (side.value for side in requirement.args)
    return [(left, right) if requirement.op in ("lt", "le") else (right, left)]


def ranges_of(model: Model, learned: Sequence[str], values: Mapping[str, float]) -> dict[str, Range]:
    """Return each learned parameter's range, bounded by fixed parameters and by those before it."""
    pairs = [pair for requirement in model.requirements for pair in _orderings(model.inline(requirement))]
    for name, parameter in model.parameters.items():
        pairs += [
            (b, name) if word in ("above", "at_least") else (name, b) for word, b in parameter.bounds.items()
        ]

    def bounds(name: str, links: list[tuple[Bound, Bound]], unsettled: Sequence[str]) -> tuple[Bound, ...]:
        # A parameter that is settled later passes on its own bounds.
        reached: list[Bound] = [name]
        for item in reached:
            if item in unsettled:
                reached += [far for near, far in links if near == item and far not in reached]
        return tuple(item for item in reached if item not in unsettled)

    def span(name: str) -> float:
        unit = model.parameters[name].unit
        alike = (abs(value) for other, value in values.items() if model.parameters[other].unit == unit)
        return abs(values[name]) or max(alike) or 1.0

    downward = [(larger, smaller) for smaller, larger in pairs]
    return {
        name: Range(bounds(name, downward, learned[i:]), bounds(name, pairs, learned[i:]), span(name))
        for i, name in enumerate(learned)
    }
