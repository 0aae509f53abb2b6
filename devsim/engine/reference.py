"""The reference backend: a plain PyTorch loop over the printed step, differentiated by autograd."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from devsim.compiler.printer import Printer, block
from devsim.compiler.program import Program
from devsim.engine.torch_roots import FUNCTIONS, solver_of
from devsim.physics.expression import Node, in_order

TorchFunction = Callable[..., list[Tensor]]


class _Override(torch.autograd.Function):
    """Takes a value, then operands and their slopes in turn. See `devsim.compiler.adjoint`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(value: Tensor, operand: Tensor, slope: Tensor) -> Tensor:
        return torch.broadcast_tensors(value, operand)[0].clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(inputs[2])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        return gradient, gradient * ctx.saved_tensors[0], None


def _override(value: Tensor, *pairs: Tensor) -> Tensor:
    value = value.detach()
    for i in range(0, len(pairs), 2):
        value = _Override.apply(value, pairs[i], pairs[i + 1].detach())
    return value


def _guard(value: Tensor, needed: Tensor) -> Tensor:
    return torch.where(needed, value, value.detach())


_NAMESPACE = FUNCTIONS | {"override": _override, "guard": _guard}


@functools.lru_cache(maxsize=512)
def torch_function(arguments: tuple[str, ...], results: tuple[Node, ...]) -> TorchFunction:
    """Return `f(like, *arguments)`, which computes `results` in the dtype and on the device of `like`."""
    printer = Printer("torch")
    names = [f"r{i}" for i in range(len(results))]
    body = printer.assign(list(zip(names, results, strict=True)))
    header = f"def compute({', '.join(['like', *arguments])}):"
    source = block(header, printer.constants("like.new_full((), {})"), body, f"return [{', '.join(names)}]")
    systems = {node.value.system for node in in_order(results) if node.op == "root"}
    namespace: dict[str, Any] = _NAMESPACE | {system.name: solver_of(system) for system in systems}
    exec("\n".join(source), namespace)
    return namespace["compute"]


def step_function(program: Program) -> TorchFunction:
    """Return `f(like, x, *states, *coefficients)`, which gives the new states and then the spike."""
    states = (f"s{i}" for i in range(len(program.states)))
    coefficients = (f"c{k}" for k in range(len(program.coefficients)))
    return torch_function(("x", *states, *coefficients), program.traced)


def scan(
    step: TorchFunction,
    program: Program,
    x: Sequence[Tensor],
    coefficients: Sequence[Tensor],
    states: Sequence[Tensor],
) -> tuple[Tensor, Tensor]:
    """Return spikes [T, ...] and the last states [S, ...], given one input per time step."""
    outputs = []
    for x_t in x:
        spikes = []
        for _ in range(program.substeps):
            *states, spike = step(x_t, x_t, *states, *coefficients)
            spikes.append(spike.expand_as(x_t))
        if program.substeps > 1 and not program.analogue:
            # The mean of the substeps' gradients keeps its size when their number changes.
            stacked = torch.stack(spikes)
            spikes = [_override(stacked.amax(0), stacked.mean(0), x_t.new_ones(()))]
        outputs.append(spikes[-1])
    return torch.stack(outputs), torch.stack([state.expand_as(x[0]) for state in states])
