"""Keep learned physical parameters in their valid range, by construction.

The optimiser moves a plain number that starts at 0. It maps to the whole open range between the
parameter's bounds, which include those from `require:` lines such as `V_reset < V_th`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from devsim.physics.expression import Node
from devsim.physics.model import Model

_REACH = 30.0  # beyond it, rounding would put a value on its bound

Bound = float | str  # a number in SI, or the name of another parameter


@dataclass(frozen=True)
class Range:
    lows: tuple[Bound, ...]
    highs: tuple[Bound, ...]
    span: float  # what one unit of the optimiser's number means without bounds

    def edges(self, values: Mapping[str, Tensor], like: Tensor) -> tuple[Tensor | None, Tensor | None]:
        found: list[Tensor | None] = []
        for bounds, tighter in ((self.lows, torch.maximum), (self.highs, torch.minimum)):
            edge = None
            for bound in bounds:
                value = values[bound] if isinstance(bound, str) else like.new_full((), bound)
                edge = value if edge is None else tighter(edge, value)
            found.append(edge)
        return found[0], found[1]

    def move(
        self, name: str, shift: Tensor, start: Mapping[str, Tensor], now: Mapping[str, Tensor]
    ) -> Tensor:
        """Return the value in SI: `start[name]` at a shift of 0, and between the bounds `now` always."""
        value = start[name]
        (low_0, high_0), (low, high) = self.edges(start, value), self.edges(now, value)
        limited = shift.clamp(-_REACH, _REACH)
        if low is not None and high is not None:
            return low + (high - low) * torch.sigmoid(torch.log((value - low_0) / (high_0 - value)) + limited)  # type: ignore[operator]
        if low is not None:
            return low + (value - low_0) * torch.exp(limited)  # type: ignore[operator]
        if high is not None:
            return high - (high_0 - value) * torch.exp(-limited)  # type: ignore[operator]
        return value + self.span * shift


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
