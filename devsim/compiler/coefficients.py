"""The way from learned values to a program's coefficients, with its adjoint."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from devsim.compiler.adjoint import adjoint, plain
from devsim.compiler.algebra import hoist
from devsim.physics.expression import ZERO, Node, symbol


@dataclass(frozen=True, eq=False)
class CoefficientProgram:
    """Over the symbols x0... (what is learned) and c0... (whatever does not depend on that).

    The adjoint also reads g0..., the gradients of the coefficients.
    """

    learned: int
    constants: tuple[Node, ...]  # c0..., over the symbols that are not learned
    traced: tuple[Node, ...]  # the coefficients, with overrides for autograd
    valid: Node  # may these values be used?

    @functools.cached_property
    def forward(self) -> list[Node]:
        return plain(self.traced)

    @functools.cached_property
    def gradients(self) -> dict[int, Node]:
        """The gradient of each learned value that has one, by its position."""
        found = adjoint([(node, symbol(f"g{k}")) for k, node in enumerate(self.traced)])
        return {i: found[f"x{i}"] for i in range(self.learned) if f"x{i}" in found}


def compile_coefficients(
    coefficients: Sequence[Node], valid: Node, learned: Sequence[str]
) -> CoefficientProgram:
    """`learned` names the symbols that change from call to call."""
    slots = {ZERO: 0}  # so that there always is one
    *traced, valid = hoist([*coefficients, valid], {name: f"x{i}" for i, name in enumerate(learned)}, slots)
    return CoefficientProgram(len(learned), tuple(plain(list(slots))), tuple(traced), plain([valid])[0])
