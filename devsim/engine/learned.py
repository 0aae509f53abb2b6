"""The coefficients of a layer that learns its physical values, as one node of autograd's graph.

Written out in tensor operations they take hundreds of small launches. Here they take one kernel forward and
one backward on a GPU, and NumPy, whose calls cost a fraction of torch's, on the CPU.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from devsim.compiler.coefficients import CoefficientProgram
from devsim.engine.operators import backend_module, untraced
from devsim.engine.reference import torch_function
from devsim.physics.expression import evaluator


class LearnedCoefficients:
    """Runs one program. It holds no tensors, so layers share it."""

    def __init__(self, program: CoefficientProgram, fixed: tuple[str, ...]) -> None:
        self.program = program
        self._names = (
            *(f"c{j}" for j in range(len(program.constants))),
            *(f"x{i}" for i in range(program.learned)),
        )
        self._constants = torch_function(fixed, program.constants)
        self._traced = torch_function(self._names, (*program.traced, program.valid))
        self._kernels: dict[torch.device, Any] = {torch.device("cpu"): _OnArrays(program, self._names)}

    def constants(self, fixed: Sequence[Tensor], like: Tensor) -> Tensor:
        """Return [J] or [J, *N], given a float64 tensor for each of the symbols that are not learned."""
        return torch.stack(torch.broadcast_tensors(*self._constants(like, *fixed)))

    def __call__(self, constants: Tensor, learned: Sequence[Tensor]) -> Tensor:
        """Return the coefficients, [K] or [K, *N] in float64. They are NaN for a neuron whose values are not valid."""
        if untraced(constants) and all(type(each) in (Tensor, nn.Parameter) for each in learned):
            if (device := constants.device) not in self._kernels:
                self._kernels[device] = _gpu_kernels(self.program, device)
            if self._kernels[device] is not None:
                return _Fused.apply(self, constants, *learned)
        return self.by_autograd(constants, learned)

    def by_autograd(self, constants: Tensor, learned: Sequence[Tensor]) -> Tensor:
        """The same in tensor operations, for tracers, second derivatives and devices without a kernel."""
        found = self._traced(constants, *constants.unbind(), *[each.double() for each in learned])
        *coefficients, valid = torch.broadcast_tensors(*found, constants[0], *learned)[: len(found)]
        return torch.where(valid, torch.stack(coefficients), torch.nan)


def _gpu_kernels(program: CoefficientProgram, device: torch.device) -> Any:
    """Return None if there are none. The layer's own kernel then warns of the cause, if it was wanted."""
    if device.type != "cuda":
        return None
    try:
        return backend_module("gpu").CoefficientKernels(program, device)
    except torch.OutOfMemoryError:
        raise
    except Exception:  # a broken install fails in many ways
        return None


class _OnArrays:
    def __init__(self, program: CoefficientProgram, names: Sequence[str]) -> None:
        self._program = program
        self._names = [*names, *(f"g{k}" for k in range(len(program.traced)))]
        self._forward = evaluator([*program.forward, program.valid])

    @functools.cached_property
    def _backward(self) -> Any:
        return evaluator([*self._program.gradients.values(), self._program.valid])

    def _run(self, function: Any, arrays: list[Any], shape: tuple[int, ...], invalid: float) -> Tensor:
        *rows, valid = function(dict(zip(self._names, arrays, strict=False)))
        table = np.empty((len(rows), *shape))
        for k, row in enumerate(rows):
            table[k] = row
        return torch.from_numpy(table if np.all(valid) else np.where(valid, table, invalid))

    def forward(self, constants: Tensor, learned: Sequence[Tensor], shape: tuple[int, ...]) -> Tensor:
        return self._run(self._forward, _arrays(constants, learned), shape, np.nan)

    def backward(self, constants: Tensor, learned: Sequence[Tensor], gradient: Tensor) -> Tensor:
        arrays = [*_arrays(constants, learned), *gradient.numpy(force=True)]
        return self._run(self._backward, arrays, gradient.shape[1:], 0.0)


def _arrays(constants: Tensor, learned: Sequence[Tensor]) -> list[Any]:
    return [*constants.numpy(), *(each.detach().double().numpy() for each in learned)]


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, owner: LearnedCoefficients, constants: Tensor, *learned: Tensor) -> Tensor:
        ctx.owner, ctx.kernels = owner, owner._kernels[constants.device]
        ctx.save_for_backward(constants, *learned)
        shapes = {constants.shape[1:], *(each.shape for each in learned)} - {()}
        shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
        return ctx.kernels.forward(constants, learned, shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        constants, *learned = ctx.saved_tensors
        places = ctx.owner.program.gradients
        if places and untraced(gradient) and not torch.is_grad_enabled():
            # Autograd sums each row to its value's shape, and rounds it to its type.
            rows = ctx.kernels.backward(constants, learned, gradient).unbind()
        elif places := [i for i in places if learned[i].requires_grad]:
            again = torch.is_grad_enabled()
            with torch.enable_grad():
                coefficients = ctx.owner.by_autograd(constants, learned)
            wanted = [learned[i] for i in places]
            rows = torch.autograd.grad(coefficients, wanted, gradient, create_graph=again, allow_unused=True)
        else:
            rows = ()
        found = dict(zip(places, rows, strict=True))
        return None, None, *(found.get(i) for i in range(len(learned)))
