"""Newton's method on tensors, as one operator: tracers and `vmap` cannot follow a loop that its data ends."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from devsim.compiler.printer import calls
from devsim.compiler.roots import System

FUNCTIONS = {call: getattr(torch, name) for call, name in calls("torch").items()} | {
    "where": torch.where,
    "divide": torch.divide,
    "power": torch.pow,
}

_systems: dict[str, System] = {}  # operators take only plain values


@functools.cache
def _loop(name: str, bits: int) -> Any:
    system = _systems[name]
    source = system.function(system.statements("torch", bits, "u0.new_full((), {})"))
    namespace = FUNCTIONS | {"anywhere": torch.any, "override": lambda value, *_: value}
    exec("\n".join(source), namespace)
    return namespace[name]


def _solve(arguments: Tensor, name: str, unknowns: int) -> Tensor:
    found = _loop(name, arguments.dtype.itemsize * 8)(*arguments)
    return torch.stack(found if unknowns > 1 else [found])


def _batched(_: Any, axes: tuple[int, ...], arguments: Tensor, *rest: Any) -> tuple[Tensor, int]:
    return torch.ops.devsim.solve(arguments.movedim(axes[0], 1), *rest), 1


_library = torch.library.Library("devsim", "FRAGMENT")
_library.define(
    "solve(Tensor arguments, str name, int unknowns) -> Tensor", tags=[torch.Tag.pt2_compliant_tag]
)
_library.impl("solve", _solve, "CompositeExplicitAutograd")
torch.library.register_fake("devsim::solve", lambda x, _, n: x.new_empty((n, *x.shape[1:])), lib=_library)
torch.library.register_vmap("devsim::solve", _batched, lib=_library)


def solver_of(system: System) -> Callable[..., Any]:
    """Return the function that printed text calls. It gives values alone; an `override` adds the slopes."""
    name, unknowns = system.name, len(system.unknowns)
    _systems[name] = system

    def solve(*arguments: Tensor) -> Any:
        stacked = torch.stack(torch.broadcast_tensors(*[each.detach() for each in arguments]))
        found = torch.ops.devsim.solve(stacked, name, unknowns)
        return found.unbind() if unknowns > 1 else found[0]

    return solve
