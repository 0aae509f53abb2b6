"""A model's `require:` lines, as a wall that a search can feel."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from devsim.fitting.objectives.objective import Values
from devsim.fitting.parameter_space import Residuals
from devsim.physics.expression import Node, evaluator, symbols_in
from devsim.physics.model import Model
from devsim.physics.notation import as_text

GAP = 2e-3  # that a fit keeps between the two sides, as a share of their sum


def _inequalities(condition: Node) -> list[Node]:
    if condition.op == "and":
        return [found for part in condition.args for found in _inequalities(part)]
    return [condition] if condition.op in ("lt", "le", "gt", "ge") else []


class Requirements:
    def __init__(
        self, model: Model, moving: Collection[str], ignored: Collection[str] = (), gap: float = GAP
    ) -> None:
        """Keep the inequalities that name a `moving` parameter and no `ignored` one."""
        found = [part for line in model.requirements for part in _inequalities(model.inline(line))]
        self.kept = [
            n for n in found if set(symbols_in(n)) & set(moving) and not set(symbols_in(n)) & set(ignored)
        ]
        self.gap = gap
        self._sides = evaluator(
            [side for node in self.kept for side in node.args[:: 1 if node.op[0] == "g" else -1]]
        )

    def margins(self, values: Values) -> np.ndarray:
        """Return how far each holds, from -1 to 1. Values that are arrays add an axis."""
        sides = np.array(np.broadcast_arrays(*self._sides(values)))
        larger, smaller = sides[::2], sides[1::2]
        return (larger - smaller) / np.maximum(np.abs(larger) + np.abs(smaller), 1e-300)

    def added_to(self, residuals: Residuals, stiffness: float) -> Residuals:
        return lambda values: np.append(
            residuals(values), stiffness * np.minimum(self.margins(values) - self.gap, 0)
        )

    def pressed(self, values: Values) -> list[str]:
        return [
            as_text(node)
            for node, margin in zip(self.kept, self.margins(values), strict=True)
            if margin < 1.5 * GAP
        ]
